"""The values that most charts take, and the commands in the notes."""

import json
import shutil

import pytest
import yaml

from tests.deploy.chart import CHART, IMAGE, one, policy_text, render
from tests.deploy.tools import ROOT, program, run
from tests.run.scene import EAGER
from tests.support import objects
from tests.support.waiting import eventually

ON = {"enabled": True}
EVERY_OBJECT = {"serviceMonitor": ON, "prometheusRule": ON, "dashboard": ON, "enforce": True}


def pod_of(manifests):
    return one(manifests, "Deployment")["spec"]["template"]


def test_only_enabled_false_takes_everything_away():
    assert render(enabled=False, image={}, **EVERY_OBJECT) == []
    assert render(enabled=None) == render() != []


@pytest.mark.parametrize(
    ("release", "values", "name"),
    [
        ("ci", {}, "podsweep-ci"),
        ("ci", {"nameOverride": "sweeper"}, "sweeper-ci"),
        ("my-sweeper", {"nameOverride": "sweeper"}, "my-sweeper"),
        ("ci", {"nameOverride": "sweeper", "fullnameOverride": "janitor"}, "janitor"),
    ],
)
def test_one_name_starts_that_of_every_object_and_podsweep_still_knows_its_pods(release, values, name):
    manifests = render(release, **values, **EVERY_OBJECT)
    assert {m["metadata"]["name"].removeprefix(name) for m in manifests} == {
        *("", "-policy", "-state", "-dashboard")
    }
    assert pod_of(manifests)["metadata"]["labels"]["app.kubernetes.io/name"] == "podsweep"


@pytest.mark.parametrize("values", [{}, {"fullnameOverride": "podsweep-ci"}, {"nameOverride": "podsweep"}])
def test_common_labels_are_on_everything_and_the_selector_is_that_of_the_first_chart(values):
    selector = {"app.kubernetes.io/name": "podsweep", "app.kubernetes.io/instance": "ci"}
    labels = dict.fromkeys([*selector, "team"], "a")
    manifests = render("ci", commonLabels=labels, **values, **EVERY_OBJECT)
    for each in (*manifests, pod_of(manifests)):
        assert each["metadata"]["labels"].items() >= (labels | selector).items()
    for kind in ("Deployment", "PodDisruptionBudget", "ServiceMonitor"):
        assert one(manifests, kind)["spec"]["selector"] == {"matchLabels": selector}
    assert one(manifests, "Service")["spec"]["selector"] == selector


def test_extra_variables_and_volumes_stand_beside_the_charts_own():
    variable, source = {"name": "NO_PROXY", "value": "1"}, {"configMapRef": {"name": "proxy"}}
    volume, mount = {"name": "ca", "configMap": {"name": "ca"}}, {"name": "ca", "mountPath": "/ca"}
    archive = {"url": "/archive", "claimName": "pods", "secretName": "keys"}
    extras = {"extraEnv": [variable], "extraEnvFrom": [source], "extraVolumeMounts": [mount]}
    own = pod_of(render(archive=archive))["spec"]
    spec = pod_of(render(archive=archive, extraVolumes=[volume], **extras))["spec"]
    (before,), (after,) = own["containers"], spec["containers"]
    assert spec["volumes"] == [volume, *own["volumes"]]
    assert after["volumeMounts"] == [mount, *before["volumeMounts"]]
    assert (after["env"], after["envFrom"]) == ([*before["env"], variable], [source, *before["envFrom"]])


def test_the_pods_have_a_token_even_if_their_account_mounts_none():
    manifests = render(serviceAccount={"name": "123", "automount": False, "labels": {"team": "a"}})
    account, spec = one(manifests, "ServiceAccount", "123"), pod_of(manifests)["spec"]
    assert (account["automountServiceAccountToken"], account["metadata"]["labels"]["team"]) == (False, "a")
    assert (spec["automountServiceAccountToken"], spec["serviceAccountName"]) == (True, "123")


def test_a_parent_chart_can_switch_on_a_second_alias_with_pods_of_its_own(plane, admin, release, tmp_path):
    parent = tmp_path / "parent"
    shutil.copytree(CHART, parent / "charts" / "podsweep")
    aliases = [{"name": "podsweep", "version": "*", "alias": a, "condition": f"{a}.enabled"} for a in "ab"]
    header = {"apiVersion": "v2", "name": "parent", "version": "1.0.0"}
    (parent / "Chart.yaml").write_text(yaml.safe_dump(header | {"dependencies": aliases}))
    values = {a: {"nameOverride": f"alias{a}", "image": {"repository": IMAGE}} for a in "ab"}
    target = f"--kubeconfig={plane.kubeconfig()}", f"--namespace={release.namespace}"
    for second in (False, True):
        values["b"]["enabled"] = second
        given = json.dumps(values | {"global": {"team": "a"}})
        run(program("helm"), "upgrade", "--install", *target, release.name, parent, "--values=-", stdin=given)
        found = admin.get(f"/apis/apps/v1/namespaces/{release.namespace}/deployments")["items"]
        assert len({json.dumps(each["spec"]["selector"]) for each in found}) == 1 + second


def test_another_name_and_account_work_from_install_to_unmark(plane, admin, release, scene):
    release.name, release.account = release.name.replace("podsweep", "janitor"), "given"
    account = admin.create(objects.manifest("v1", "ServiceAccount", "given", release.namespace))
    release.install(
        enforce=True,
        namespaces=[scene.ns],
        fullnameOverride=release.name,
        serviceAccount={"create": False, "name": "given"},
    )
    pod, running = scene.pod("failed"), release.start()
    eventually(lambda: scene.mark(pod))
    release.check()
    assert running.stop() == 0
    assert not release.requests(code=403)
    unmark = release.noted("podsweep unmark")
    release.uninstall()
    assert release.call(*unmark, f"--kubeconfig={plane.kubeconfig()}").returncode == 0
    assert scene.mark(pod) is None
    assert admin.get(admin.path(account))


@pytest.mark.parametrize("overridden", [False, True])
def test_an_upgrade_may_not_rename_a_release(release, overridden):
    release.name += "-first" * overridden
    release.account = release.name
    release.install(fullnameOverride=release.name * overridden)
    for other in ["second", *[""] * overridden]:
        with pytest.raises(AssertionError, match=f"set fullnameOverride={release.name},"):
            release.helm_upgrade(fullnameOverride=other)
    release.helm_upgrade(fullnameOverride=release.name, commonLabels={"team": "a"})


def test_the_command_in_the_notes_prints_the_roles_of_this_release(release, scene, tmp_path):
    release.name = release.account = release.name.replace("podsweep", "janitor")
    policy = policy_text(EAGER)
    release.helm_upgrade(
        fullnameOverride=release.name, rbac={"create": False}, namespaces=[scene.ns], policy=policy
    )
    (tmp_path / "policy.yaml").write_text(policy)
    args = [str(tmp_path / arg) if arg == "policy.yaml" else arg for arg in release.noted("podsweep rbac")]
    scene.admin.create_all(yaml.safe_load_all(release.call(*args).stdout))
    eventually(lambda: release.may("list", "pods", scene.ns))
    release.check()
    assert not release.may("list", "pods")
    assert not release.may("delete", "pods", scene.ns)


def test_the_command_in_the_notes_enforces_and_keeps_the_other_values(plane, release, scene):
    release.install(namespaces=[scene.ns], policy=policy_text(EAGER))
    before = release.arguments()
    run(program("helm"), *release.noted("helm upgrade"), f"--kubeconfig={plane.kubeconfig()}", cwd=ROOT)
    assert [arg for arg in before if arg not in release.arguments()] == ["--dry-run"]
    eventually(lambda: release.may("delete", "pods", scene.ns))
