"""What the chart renders."""

import importlib
import pkgutil
import shutil
import tomllib
from typing import get_args

import msgspec
import pytest
import yaml

import policies
from controller.install.permissions import Install, permissions
from policies.formats.errors import PolicyError
from policies.formats.policy.load import load_policy
from policies.gangs.kinds import ADAPTERS
from policies.gangs.settings import settings_of
from policies.owners.builtin import BUILT_IN
from policies.records.base import Source
from policies.rules.conditions.table import Conditions
from policies.rules.overrides import PARENTS
from policies.rules.registry import RULE_KINDS
from policies.spec.policy import Protection, RuleKeys
from tests.deploy.chart import CHART, IMAGE, helm, one, policy_text, render
from tests.deploy.every_rule import BATCH, READ_BATCHES
from tests.deploy.manifests import GRANTED, MANIFESTS, MODES, RULES, chart_rules, read_policy, rendered
from tests.deploy.tools import ROOT, program, run
from tests.run.scene import EAGER
from tests.support.roles import READ, WATCH, verbs_of


def resource_of(group, kind):
    return f"{group}/{kind.lower()}{'es' if kind.endswith('s') else 's'}"


def granted(manifests, kind="ClusterRole", suffix=""):
    return verbs_of(one(manifests, kind, suffix))


def roles_in(manifests):
    return [each for each in manifests if "Role" in each["kind"]]


def test_helm_finds_nothing_to_warn_of():
    on = {"enabled": True}
    helm("lint", "--strict", serviceMonitor=on, prometheusRule=on, dashboard=on)


def test_the_default_policy_is_the_recommended_one():
    text = one(render(), "ConfigMap")["data"]["policy.yaml"]
    assert text == (ROOT / "examples" / "recommended.yaml").read_text()


def test_the_image_tag_is_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    (container,) = one(render(), "Deployment")["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"{IMAGE}:{version}"


def test_the_policy_reaches_the_cluster_as_it_was_typed():
    text = (
        "\ufeff---\r\napiVersion: podsweep.io/v1\r\nkind: CleanupPolicy\r\n# {{ .Release.Name }} \r\n"
        "rules:\r\n- name: a\r\n  selector: {matchLabels: {country: no, version: 1.10}}\r\n  argo:\r\n"
    )
    assert one(render(policy=text), "ConfigMap")["data"]["policy.yaml"] == text


def test_a_blank_key_reaches_podsweep_blank_and_is_refused_there():
    text = one(render(policy=policy_text(EAGER) + "namespaces:\n"), "ConfigMap")["data"]["policy.yaml"]
    with pytest.raises(PolicyError, match="`namespaces` is empty"):
        load_policy(text.encode(), "policy")


@pytest.mark.parametrize("text", [policy_text({"gang": {"kinds": ["grove"]}}), "rules: ["])
def test_a_change_of_the_policy_changes_its_configmap_alone(text):
    before = render(enforce=True)
    after = render(enforce=True, policy=text)
    assert [old["kind"] for old, new in zip(before, after, strict=True) if old != new] == ["ConfigMap"]


def test_no_value_takes_away_the_label_by_which_podsweep_spares_its_own_pods():
    manifests = render("other", podLabels={"app.kubernetes.io/name": "mine", "team": "a"})
    labels = one(manifests, "Deployment")["spec"]["template"]["metadata"]["labels"]
    assert (labels["app.kubernetes.io/name"], labels["team"]) == ("podsweep", "a")


def test_the_platform_can_be_left_to_assign_the_user():
    spec = one(render(runAsUser=None, runAsGroup=None), "Deployment")["spec"]["template"]["spec"]
    assert spec["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}


def test_a_dry_run_may_write_nothing_where_the_pods_are_and_no_gang_record():
    manifests = render()
    assert set().union(*granted(manifests).values()) == READ
    assert granted(manifests, "Role", "-state")["/configmaps"] <= READ


def test_the_charts_rules_are_those_that_the_source_declares():
    assert RULES.read_text() == chart_rules(), "run `make manifests`"


def test_the_charts_rules_come_from_policies_that_use_everything():
    rules = [rule for path in GRANTED.values() for rule in read_policy(path).rules]
    assert {rule.body.traits.key for rule in rules if not rule.dry_run} == RULE_KINDS.keys()
    assert {name for rule in rules for name in rule.protections} == set(get_args(Protection))
    assert {kind for rule in rules if (gang := settings_of(rule)) for kind in gang.kinds} == ADAPTERS.keys()
    keys = (field.name for field in msgspec.structs.fields(RuleKeys))
    assert [key for key in keys if not any(getattr(rule, key) for rule in rules)] == []
    conditions = {
        field.encode_name
        for field in msgspec.structs.fields(Conditions)
        if any("condition" in meta.extra for meta in get_args(field.type)[1:])
    }
    assert {
        key for rule in rules if isinstance(rule.body, Conditions) for key in rule.body.asked
    } == conditions


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.name)
def test_an_example_lacks_nothing_but_the_kinds_under_its_owners(path):
    verbs, policy = granted(render(enforce=True)), read_policy(path)
    needed = permissions(Install(policy, None, (), "state", "podsweep", writes=True, leader_elect=False))
    lacking = {
        each.group
        for each in needed
        if not each.namespace and each.verb not in verbs.get(f"{each.group}/{each.resource}", ())
    }
    assert lacking == {entry.group for entry in policy.owners}


def test_a_further_group_of_rules_is_granted_only_with_its_value(tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    (tmp_path / "more.yaml").write_text(policy_text(EAGER, owners=[BATCH]))
    more = GRANTED | {"dashboard.enabled": tmp_path / "more.yaml"}
    (chart / RULES.relative_to(CHART)).write_text(chart_rules(more))
    off, on = (granted(render(chart=chart, dashboard={"enabled": value})) for value in (False, True))
    assert off == granted(render())
    assert on == off | {"example.com/batches": READ}


def test_logs_may_be_read_only_with_an_archive_and_when_enforcing():
    archive = {"url": "s3://pods/prod"}
    off, on = granted(render(enforce=True)), granted(render(enforce=True, archive=archive))
    assert "/pods/log" not in off
    assert on == off | {"/pods/log": {"get"}, "/events": {"create", "list"}}
    assert granted(render(archive=archive)) == granted(render()) == granted(render(archive=None))


def test_the_archive_gets_its_credentials_from_a_secret_or_the_service_account():
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/podsweep"}
    manifests = render(
        archive={"url": "s3://pods", "secretName": "keys"}, serviceAccount={"annotations": role}
    )
    (container,) = one(manifests, "Deployment")["spec"]["template"]["spec"]["containers"]
    assert (container["args"][-1], container["envFrom"]) == (
        "--archive=s3://pods",
        [{"secretRef": {"name": "keys"}}],
    )
    assert one(manifests, "ServiceAccount")["metadata"]["annotations"] == role


def test_an_archive_in_a_folder_is_on_its_claim():
    spec = one(render(archive={"url": "/archive", "claimName": "pods"}), "Deployment")["spec"]["template"][
        "spec"
    ]
    assert spec["volumes"] == [{"name": "archive", "persistentVolumeClaim": {"claimName": "pods"}}]
    assert spec["containers"][0]["volumeMounts"] == [{"name": "archive", "mountPath": "/archive"}]


def test_the_chart_covers_every_built_in_kind_that_the_controller_can_read():
    modules = (importlib.import_module(m.name) for m in pkgutil.walk_packages(policies.__path__, "policies."))
    values = [value for module in modules for value in vars(module).values()]
    values += [each for value in values if isinstance(value, dict) for each in value.values()]
    sources = [value for value in values if isinstance(value, Source)]
    kinds = {tuple(source.kind) for source in sources if source.kind.name != "ConfigMap"}
    kinds |= {(entry.group, entry.kind) for entry in BUILT_IN if entry.kind} | {*map(tuple, PARENTS)}
    assert granted(render(rbac={"jobs": True})).keys() == {resource_of(*kind) for kind in kinds}


def test_a_namespaced_release_has_a_cluster_role_only_with_cluster_reads():
    values = {"enforce": True, "namespaces": ["a", "2024"], "stateNamespace": "state"}
    assert {m["metadata"].get("namespace") for m in render(**values)} == {"podsweep", "state", "a", "2024"}
    manifests = render(**values, rbac={"clusterReads": True, "extraRules": [READ_BATCHES]})
    kinds = ("/nodes", "/namespaces", "scheduling.k8s.io/priorityclasses")
    assert granted(manifests) == dict.fromkeys(kinds, WATCH)


def test_only_create_false_takes_the_roles_away():
    manifests = render(rbac={"create": False})
    assert roles_in(manifests) == []
    assert one(manifests, "ServiceAccount")
    for absent in (None, {"create": None}):
        assert roles_in(render(rbac=absent)) == roles_in(render()) != []


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "no image is published"),
        ({"enforce": "false"}, "enforce"),
        ({"namespace": ["a"]}, "namespace"),
        ({"namespaces": ["team-*"]}, "namespaces"),
        ({"namespaces": None}, "namespaces"),
        ({"policy": {"rules": []}}, "policy"),
        ({"policy": yaml.safe_load(policy_text(EAGER | {"namespaces": None}))}, "policy"),
        ({"policy": None}, "policy"),
        ({"policy": ""}, "policy"),
        ({"rbac": {"create": "false"}}, "create"),
        ({"rbac": {"anyPolicy": True}}, "anyPolicy"),
        ({"rbac": {"extraRules": [READ_BATCHES | {"verbs": ["update"]}]}}, "verbs"),
        ({"archive": {"url": "/archive"}}, "claimName"),
        ({"archive": {"url": "s3://key:secret@pods"}}, "url"),
        ({"release": "a.b"}, "no dot"),
    ],
)
def test_a_doubtful_value_is_refused(values, message):
    with pytest.raises(AssertionError, match=f"(?s)Error: .*{message}"):
        render(**values)


def test_the_rules_of_a_release_are_the_alerts_for_its_own_job():
    spec = one(render("team-a", prometheusRule={"enabled": True}), "PrometheusRule")["spec"]
    text = (CHART / "files" / "alerts.yaml").read_text()
    assert spec == yaml.safe_load(text.replace('job=~".*podsweep.*"', 'job="podsweep-team-a"'))
    assert all('job="podsweep-team-a"' in rule["expr"] for rule in spec["groups"][0]["rules"])


@pytest.mark.parametrize("mode", MODES)
def test_the_plain_manifests_are_the_charts_output(mode):
    def documents(text):
        return {(m["kind"], m["metadata"]["name"]): m for m in yaml.safe_load_all(text) if m}

    built = documents(run(program("kustomize"), "build", MANIFESTS / mode))
    del built["Namespace", "podsweep"]
    assert built == documents(rendered(mode)), "run `make manifests`"
