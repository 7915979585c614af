"""What the chart renders."""

import importlib
import pkgutil
import tomllib

import pytest
import yaml

import policies
from controller.install.permissions import Install, pod_permissions
from policies.decision.needs import needs
from policies.formats.errors import PolicyError
from policies.formats.policy.load import load_policy
from policies.owners.builtin import BUILT_IN
from policies.records.base import Source
from policies.spec.needs import Severity
from tests.deploy.chart import CHART, IMAGE, helm, one, policy_text, render
from tests.deploy.every_rule import every_rule
from tests.deploy.manifests import MANIFESTS, MODES, rendered
from tests.deploy.tools import ROOT, program, run

READ = {"get", "list", "watch"}
EAGER = {"finished": {"after": 0}}
OF_REPLICA_SETS = {"ownerKinds": {"include": ["ReplicaSet"]}}
POLICIES = {path.name: path.read_text() for path in sorted((ROOT / "examples").glob("*.yaml"))} | {
    rule["name"]: policy_text(rule) for rule in yaml.safe_load(every_rule("a"))["rules"]
}


def resource_of(group, kind):
    return f"{group}/{kind.lower()}{'es' if kind.endswith('s') else 's'}"


def granted(manifests, kind="ClusterRole", suffix=""):
    verbs = {}
    for rule in one(manifests, kind, suffix)["rules"]:
        for resource in rule["resources"]:
            verbs.setdefault(f"{rule['apiGroups'][0]}/{resource}", set()).update(rule["verbs"])
    return verbs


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
    manifests = render(policy=text)
    assert one(manifests, "ConfigMap")["data"]["policy.yaml"] == text
    assert granted(manifests).keys() == {"/pods", "argoproj.io/workflows"}


def test_a_blank_key_reaches_podsweep_blank_and_is_refused_there():
    text = one(render(policy=policy_text(EAGER) + "namespaces:\n"), "ConfigMap")["data"]["policy.yaml"]
    with pytest.raises(PolicyError, match="`namespaces` is empty"):
        load_policy(text.encode(), "policy")


def test_a_change_of_the_policy_leaves_the_deployment_as_it_is():
    gangs = policy_text({"gang": {"kinds": ["grove"]}})
    assert one(render(enforce=True), "Deployment") == one(render(enforce=True, policy=gangs), "Deployment")


def test_no_value_takes_away_the_label_by_which_podsweep_spares_its_own_pods():
    manifests = render("other", podLabels={"app.kubernetes.io/name": "mine", "team": "a"})
    labels = one(manifests, "Deployment")["spec"]["template"]["metadata"]["labels"]
    assert (labels["app.kubernetes.io/name"], labels["team"]) == ("podsweep", "a")


def test_the_platform_can_be_left_to_assign_the_user():
    spec = one(render(runAsUser=None, runAsGroup=None), "Deployment")["spec"]["template"]["spec"]
    assert spec["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}


def test_a_dry_run_may_write_nothing_where_the_pods_are_and_no_gang_record():
    manifests = render(rbac={"anyPolicy": True})
    assert set().union(*granted(manifests).values()) == READ
    assert granted(manifests, "Role", "-state")["/configmaps"] <= READ


WATCH = {"list", "watch"}
PATCHES = {"/pods": READ | {"patch"}}
DELETES = {"/pods": READ | {"patch", "delete"}, "/events": {"create"}}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"keep": {}}, PATCHES),
        (EAGER | OF_REPLICA_SETS | {"dryRun": True}, PATCHES),
        (EAGER | OF_REPLICA_SETS | {"live": None, "priorityThreshold": 1000}, DELETES),
        (EAGER | OF_REPLICA_SETS | {"nodeSelector": {}}, DELETES | {"/nodes": WATCH}),
        ({"argo": {}}, DELETES | {"argoproj.io/workflows": READ}),
        (
            {"live": {"nodeReady": False}} | OF_REPLICA_SETS,
            PATCHES
            | {
                "/events": {"create"},
                "/pods/eviction": {"create"},
                "/nodes": WATCH,
                "apps/replicasets": READ,
            },
        ),
    ],
)
def test_only_what_the_rules_need_is_granted(rule, expected):
    assert granted(render(enforce=True, policy=policy_text(rule))) == expected


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_is_granted_all_that_run_and_check_ask_for(name):
    verbs = granted(render(enforce=True, policy=POLICIES[name]))
    policy = load_policy(POLICIES[name].encode(), name)
    for needed in pod_permissions(policy, [], writes=True):
        assert needed.verb in verbs[f"{needed.group}/{needed.resource}"]
    for need in needs(Install(policy, None, (), "state", "podsweep", writes=True, leader_elect=False)):
        if need.namespace is None and need.level >= Severity.HOLDS:
            assert verbs[resource_of(*need.kind)] >= set(need.verbs)


def test_any_policy_covers_every_kind_that_the_controller_can_read():
    modules = (importlib.import_module(m.name) for m in pkgutil.walk_packages(policies.__path__, "policies."))
    values = [value for module in modules for value in vars(module).values()]
    values += [each for value in values if isinstance(value, dict) for each in value.values()]
    sources = [value for value in values if isinstance(value, Source)]
    kinds = {tuple(source.kind) for source in sources if source.kind.name != "ConfigMap"}
    kinds |= {(entry.group, entry.kind) for entry in BUILT_IN if entry.kind}
    assert granted(render(rbac={"anyPolicy": True})).keys() == {resource_of(*kind) for kind in kinds}


def test_kinds_under_owners_are_readable_unless_they_are_always_done():
    asked = {"field": "status.phase", "values": ["Done"]}
    kinds = ("Build", "Batch", "Query", "Relay", "Octopus")
    owners = [{"group": "example.com", "kind": kind, "doneWhen": asked} for kind in kinds]
    owners.append({"group": "example.com", "kind": "Clone", "doneWhen": "always"})
    verbs = granted(render(policy=policy_text(EAGER, owners=owners), rbac={"plurals": {"Octopus": "octopi"}}))
    assert {key: verbs[key] for key in verbs if key.startswith("example.com")} == {
        f"example.com/{name}": READ for name in ("builds", "batches", "queries", "relays", "octopi")
    }


@pytest.mark.parametrize(("entry", "scope"), [("Octopus", "octopus"), ("octopus", "Octopus")])
def test_the_case_of_a_kind_changes_no_grant(entry, scope):
    owners = [{"group": "example.com", "kind": entry, "doneWhen": {"field": "status.phase", "values": [3]}}]
    for key, expected in (("include", READ), ("exclude", None)):
        text = policy_text(EAGER | {"ownerKinds": {key: [scope]}}, owners=owners)
        verbs = granted(render(policy=text, rbac={"plurals": {scope: "octopi"}}))
        assert verbs.get("example.com/octopi") == expected


def test_a_namespaced_release_has_a_cluster_role_only_for_kinds_without_a_namespace():
    manifests = render(enforce=True, namespaces=["a", "2024"], stateNamespace="state")
    assert {m["metadata"].get("namespace") for m in manifests} == {"podsweep", "state", "a", "2024"}
    manifests = render(enforce=True, namespaces=["a"], policy=policy_text(EAGER | {"nodeSelector": {}}))
    assert granted(manifests) == {"/nodes": WATCH}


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
        ({"policy": "rules: ["}, "podsweep validate"),
        ({"policy": "kind: DeschedulerPolicy"}, "must be one CleanupPolicy"),
        (
            {"policy": policy_text(EAGER, owners=[{"group": "*", "kind": "A", "doneWhen": {"field": "a"}}])},
            "not an API group",
        ),
        ({"enforce": True, "rbac": {"anyPolicy": True}, "stateNamespace": "podsweep"}, "its own policy"),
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
