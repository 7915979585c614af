"""The chart on a real API server, with the controller under its ServiceAccount."""

import os
import shutil

import pytest
import yaml

from controller.sandbox.binaries import control_plane_program
from tests.deploy.chart import CHART, IMAGE, policy_text
from tests.deploy.every_rule import KEPT, READ_BATCHES, break_gang, every_rule, populate
from tests.deploy.manifests import MANIFESTS
from tests.deploy.tools import program, run
from tests.run.scene import EAGER
from tests.support import objects
from tests.support.admin import Admin, ApiError
from tests.support.waiting import eventually


def status_of(plane, token, method, path, body=None):
    with Admin(plane.url, plane.ca_file, token) as client:
        try:
            client.send(method, path, body)
        except ApiError as error:
            return error.code
    return 200


def may_write_its_policy(release):
    where = "configmaps", release.namespace, f"{release.name}-policy"
    return any(release.may(verb, *where) for verb in ("create", "update", "patch", "delete"))


def edit_policy(release, scene, text):
    scene.admin.patch(release.policy_path, {"data": {"policy.yaml": text}})


@pytest.mark.parametrize(("namespaced", "gang"), [(False, "grove"), (True, "volcano")])
def test_every_kind_of_rule_works_after_a_plain_edit_of_the_configmap(release, scene, namespaced, gang):
    rbac = {"extraRules": [READ_BATCHES]} | ({"clusterReads": True} if namespaced else {})
    keeps = policy_text({"keep": {}})
    release.install(enforce=True, policy=keeps, namespaces=[scene.ns] * namespaced, rbac=rbac)
    running = release.start()
    edit_policy(release, scene, every_rule(scene.ns))
    broken = break_gang(scene, running, gang)
    scene.admin.delete(broken.set if gang == "grove" else broken.definition)
    eventually(lambda: release.requests(verb="delete", resource="configmaps"))
    populate(scene)
    scene.wait_for(*KEPT)
    assert running.stop() == 0

    removers = {line["rule"] for line in running.logs() if line["msg"] in ("delete", "evict")}
    assert removers - {"trial"} == {"argo", "kubeflow", "finished", "live", "gangs"}
    assert [entry.uri for entry in release.requests(code=403)] == []
    done = {(e.verb, e.subresource or e.resource) for e in release.requests() if e.code and e.code < 300}
    assert done >= {
        *(("create", resource) for resource in ("eviction", "events", "configmaps", "leases")),
        *(("watch", r) for r in ("nodes", "namespaces", "priorityclasses", "persistentvolumeclaims")),
        *(("watch", resource) for resource in ("poddisruptionbudgets", "replicasets", "jobs")),
        *(("get", resource) for resource in ("pods", "workflows", "pytorchjobs", "taskruns", "batches")),
        ("delete", "services"),
        ("update", "configmaps"),
    }
    assert release.may("delete", "pods", "default") is not namespaced
    assert not may_write_its_policy(release)
    release.check()


def test_the_default_install_reports_and_cannot_delete_until_one_value_is_set(plane, release, scene):
    release.install()
    token, _ = release.issue_token()
    flow = scene.workflow(strategy="OnPodCompletion", nodes={"step": "Succeeded"})
    path = scene.admin.path(scene.step(flow, "step"))
    running = release.start()
    eventually(lambda: running.metric("podsweep_dry_run_pods_total", rule="argo"))
    assert running.stop() == 0
    assert not release.requests(code=403)
    release.check()

    eviction = objects.manifest("policy/v1", "Eviction", "step", scene.ns)
    for request in (("DELETE", path), ("PATCH", path, {}), ("POST", f"{path}/eviction", eviction)):
        assert status_of(plane, token, *request) == 403
    assert scene.names() == {"step"}

    release.install(enforce=True)
    eventually(lambda: release.may("delete", "pods"))
    release.start()
    scene.wait_for()
    release.check()


def test_a_rotated_token_is_taken_up_without_a_restart(plane, release, scene):
    release.install(enforce=True, namespaces=[scene.ns], policy=policy_text(EAGER))
    old, anchor = release.issue_token()
    running = release.start()
    scene.pod("before")
    scene.wait_for()

    release.issue_token()
    scene.admin.delete(anchor)
    eventually(lambda: status_of(plane, old, "GET", "/api") == 401)
    scene.pod("after")
    scene.wait_for()
    assert "no longer leading" not in running.output()


def test_an_upgrade_reloads_the_policy_and_keeps_a_pause(release, scene):
    def paused(value):
        scene.admin.patch(release.policy_path, {"metadata": {"annotations": {"podsweep.io/paused": value}}})

    values = {"enforce": True, "namespaces": [scene.ns]}
    release.install(**values)
    running, generation = release.start(), release.deployment()["metadata"]["generation"]
    paused("true")
    release.install(**values, policy=policy_text(EAGER))
    scene.pod("failed")
    eventually(lambda: running.metric("podsweep_dry_run_pods_total", rule="rule-0"))
    assert scene.names() == {"failed"}
    paused(None)
    scene.wait_for()
    assert release.deployment()["metadata"]["generation"] == generation


def test_a_typo_in_the_policy_revokes_nothing_that_the_last_good_one_needs(release, scene):
    values, good = {"enforce": True, "namespaces": [scene.ns]}, policy_text({"live": {"age": "1s"}})
    values["rbac"] = {"clusterReads": True}  # for the outage brake
    release.install(**values, policy=good)
    running = release.start()
    release.install(**values, policy=good.replace("live:", "lvie:"))
    eventually(lambda: running.metric("podsweep_policy_reloads_total", result="refused"))
    scene.pod("old", phase="Running", owner=scene.replicas(1))
    scene.wait_for()
    assert not release.requests(code=403)


def test_an_upgrade_takes_over_a_policy_that_was_edited_by_hand(release, scene):
    values = {"enforce": True, "namespaces": [scene.ns]}
    release.install(**values)
    edit_policy(release, scene, policy_text({"keep": {}}))
    release.start()
    scene.pod("failed")
    # Helm 4 applies on the server, where the edit has made the field somebody else's.
    flags = [] if run(program("helm"), "version", "--short").startswith("v3") else ["--force-conflicts"]
    release.install(*flags, **values, policy=policy_text(EAGER))
    scene.wait_for()


def test_with_its_state_beside_its_policy_it_works_but_for_gangs_and_cannot_write_the_policy(release, scene):
    release.install(
        enforce=True, namespaces=[scene.ns], stateNamespace=release.namespace, policy=policy_text(EAGER)
    )
    release.start()
    scene.pod("failed")
    scene.wait_for()
    assert not may_write_its_policy(release)
    release.check()
    edit_policy(release, scene, policy_text({"gang": {"kinds": ["grove"]}}))
    assert "no gang is terminated" in release.check(status=1)


def test_reused_values_of_an_older_chart_are_refused_or_keep_the_roles(release, scene, tmp_path):
    """--reuse-values brings the older chart's defaults, and none of this one's."""
    older = shutil.copytree(CHART, tmp_path / "older", ignore=shutil.ignore_patterns("values.schema.json"))
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    (older / "values.yaml").write_text(
        yaml.safe_dump(defaults | {"rbac": {"anyPolicy": False, "plurals": {}}})
    )
    for flags in (["--reset-then-reuse-values"], ["--reuse-values", "--set=rbac=null"]):
        release.install("--reset-values", chart=older, enforce=True, namespaces=[scene.ns])
        with pytest.raises(AssertionError, match="anyPolicy"):
            release.helm_upgrade("--reuse-values")
        release.helm_upgrade(*flags)
        assert release.may("delete", "pods", scene.ns)
        assert not release.may("delete", "pods")
        release.check()


def test_the_pods_are_admitted_at_the_restricted_level_and_never_block_a_drain(plane, admin, release):
    release.install()
    template = release.deployment()["spec"]["template"]
    pod = objects.manifest("v1", "Pod", "trial", release.namespace, spec=template["spec"])
    trial = f"/api/v1/namespaces/{release.namespace}/pods?dryRun=All"
    admin.request("POST", trial, pod)
    del pod["spec"]["securityContext"]
    with pytest.raises(ApiError, match="violates PodSecurity"):
        admin.request("POST", trial, pod)

    budget = f"/apis/policy/v1/namespaces/{release.namespace}/poddisruptionbudgets/{release.name}"
    with plane.controller_manager(["deployment", "replicaset", "disruption"]):
        eventually(lambda: len(admin.pods(release.namespace)) == 2)
        pods = [admin.patch_status(each, objects.pod_status()) for each in admin.pods(release.namespace)]
        eventually(lambda: admin.get(budget)["status"]["disruptionsAllowed"] == 2)
    # No replacement is ready, as when the cluster has nowhere to put one.
    for each in pods:
        eviction = objects.manifest("policy/v1", "Eviction", each["metadata"]["name"], release.namespace)
        admin.request("POST", f"{admin.path(each)}/eviction", eviction)
    assert not admin.pods(release.namespace)


def test_unmark_and_uninstall_leave_nothing_behind(plane, admin, release, scene):
    on = {"enabled": True}
    release.install(enforce=True, serviceMonitor=on, prometheusRule=on, dashboard=on)
    pod, running = scene.pod("failed"), release.start()
    eventually(lambda: scene.mark(pod))
    running.stop()
    release.uninstall()
    as_admin = f"--kubeconfig={plane.kubeconfig()}"
    result = release.call(
        "unmark", as_admin, f"--name={release.name}", f"--state-namespace={release.name}-state"
    )
    assert result.returncode == 0, result.stderr
    assert scene.mark(pod) is None
    eventually(lambda: not release.may("list", "pods"))
    assert admin.get(f"/api/v1/namespaces/{release.name}-state")["status"]["phase"] == "Terminating"


def test_an_overlay_names_the_image_and_switches_enforcement_on_and_off(plane, admin, tmp_path):
    def kubectl(*args):
        flags = (f"--kubeconfig={plane.kubeconfig()}", f"--cache-dir={tmp_path / 'cache'}")
        return run(control_plane_program("kubectl"), *flags, *args)

    for mode in ("dry-run", "enforce", "dry-run"):
        (tmp_path / "kustomization.yaml").write_text(
            f"resources: [{os.path.relpath(MANIFESTS / mode, tmp_path)}]\n"
            f"images: [{{name: {IMAGE}, newName: registry.example.com/podsweep}}]\n"
        )
        kubectl("apply", "--warnings-as-errors", "-k", tmp_path)
        deployment = admin.get("/apis/apps/v1/namespaces/podsweep/deployments/podsweep")
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        role = admin.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/podsweep")
        assert container["image"].startswith("registry.example.com/podsweep:")
        assert ("--dry-run" in container["args"]) == (mode == "dry-run")
        assert any("delete" in rule["verbs"] for rule in role["rules"]) == (mode == "enforce")
    kubectl("delete", "--wait=false", "-k", tmp_path)
