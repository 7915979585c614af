"""Owners of every sort, and retention, on a real API server."""

import time

import pytest

from policies.records.workflow import COMPLETED
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.crds import crd
from tests.support.kubelet import FAILED, SUCCEEDED, Kubelet
from tests.support.waiting import consistently, eventually

DONE = {"conditions": [{"type": "Succeeded", "status": "True"}]}
TEMPLATE = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app"}]}}


def teaching(group):
    return policy(
        EAGER, owners=[{"group": group, "kind": "Build", "doneWhen": {"conditions": [{"type": "Succeeded"}]}}]
    )


@pytest.fixture
def group(scene):
    name = f"{scene.ns}.example.com"
    yield name
    scene.admin.delete(crd(name, "Build"))


def test_an_unknown_owner_holds_its_pod_until_it_is_taught_or_gone(scene, group):
    scene.admin.install_crds([crd(group, "Build")])
    done, doomed = (scene.create(f"{group}/v1", "Build", name, status=DONE) for name in ("done", "doomed"))
    scene.pod("of-done", owner=done), scene.pod("of-doomed", owner=doomed)
    run = scene.start(policy(EAGER))
    eventually(lambda: run.metric("podsweep_pods_held", reason="owner-unknown") == 2)
    scene.admin.delete(doomed)
    scene.wait_for("of-done")
    run.set_policy(teaching(group))
    scene.wait_for()


def test_a_copied_or_made_up_reference_frees_no_pod_of_an_owner_that_the_cache_lacks(scene, proxy):
    other = scene.admin.create(objects.namespace(f"{scene.ns}-other"))["metadata"]["name"]
    scene.step(scene.workflow("earlier"), "earlier")
    run = scene.start(policy(EAGER), "-n", other, kubeconfig=proxy.kubeconfig())
    eventually(lambda: run.metric("podsweep_pods_held", reason="owner-not-done") == 1)
    with proxy.hold_events("/workflows"):
        reference = objects.owner_ref(scene.workflow("running"))
        scene.admin.create(objects.pod("copy", other, phase="Failed", owner=reference))
        scene.pod("made-up", owner=reference | {"name": "missing"})
        eventually(lambda: not scene.admin.pods(other))
        scene.wait_for("earlier")
        scene.pod("real", owner=reference)
        eventually(lambda: run.metric("podsweep_pods_held", reason="owner-not-done") == 2)
    assert scene.writes("real") == []


def test_a_daemon_set_keeps_its_backoff_beside_an_eager_rule(scene, plane):
    node = scene.admin.create(objects.node(scene.ns))
    spec = scene.replica_spec(None, {"app": "agent"})
    spec["template"]["spec"]["nodeName"] = scene.ns
    failed = set()

    def fail_each_pod():
        for pod in scene.admin.pods(scene.ns):
            if pod["metadata"]["uid"] not in failed:
                failed.add(pod["metadata"]["uid"])
                scene.admin.patch_status(pod, {"phase": "Failed", "reason": "Evicted"})
        return len(failed) >= 4

    with plane.controller_manager(["daemonset"]):
        scene.start(policy({"finished": {"after": 0, "keepAtMost": 0}}, labelOverdue=False))
        daemon_set = scene.create("apps/v1", "DaemonSet", "agent", spec=spec)
        eventually(fail_each_pod)
        scene.admin.delete(daemon_set)
    scene.admin.delete(node)
    assert set(scene.writes()) == {"mark"}


def test_a_crd_installed_upgraded_and_removed_while_running(scene, group):
    scene.pod(
        "early", owner={"apiVersion": f"{group}/v1", "kind": "Build", "name": "never-was", "uid": scene.ns}
    )
    run = scene.start(teaching(group))
    eventually(lambda: run.metric("podsweep_watches", state="absent") == 1)
    assert scene.entries() == []

    scene.admin.install_crds([crd(group, "Build")])
    build = scene.create(f"{group}/v1", "Build", "build")
    scene.pod("of-build", owner=build)
    scene.wait_for("of-build")

    (v1,), (v2,) = (crd(group, "Build", version)["spec"]["versions"] for version in ("v1", "v2"))
    scene.admin.patch(
        crd(group, "Build"), {"spec": {"versions": [v1 | {"served": False, "storage": False}, v2]}}
    )
    path = f"/apis/{group}/v2/namespaces/{scene.ns}/builds/build"
    eventually(lambda: scene.admin.find(path))
    assert scene.entries("of-build") == []
    scene.admin.patch_status(path, DONE)
    scene.wait_for()

    scene.admin.delete(crd(group, "Build"))
    eventually(lambda: run.metric("podsweep_watches", state="absent") == 1)
    scene.pod("late", owner=build | {"metadata": {"name": "other", "uid": "other"}}), scene.pod("plain")
    scene.wait_for("late")


def test_an_owner_kind_that_may_not_be_read_holds_its_pods_and_names_the_permission(scene, plane):
    scene.grant(("", "pods", "get list watch patch delete"))
    scene.step(scene.workflow(phase="Succeeded"), "step", labels={COMPLETED: "true"}), scene.pod("plain")
    result = scene.once(policy(EAGER), kubeconfig=plane.kubeconfig("limited"), status=1)
    assert f"list workflows.argoproj.io in namespace {scene.ns}" in result.stderr.splitlines()[-1]
    assert scene.names() == {"step"}

    run = scene.start(policy(EAGER), kubeconfig=plane.kubeconfig("limited"))
    eventually(lambda: run.metric("podsweep_pods_held", reason="unreadable") == 1)
    scene.grant(("argoproj.io", "workflows", "get list watch"))
    scene.wait_for()


def test_a_pod_owned_by_a_pod_waits_for_it(scene):
    driver = scene.pod("driver", phase="Running", owner=None)
    scene.pod("executor", owner=driver)
    run = scene.start(policy(EAGER))
    eventually(lambda: run.metric("podsweep_pods_held", reason="owner-not-done") == 1)
    scene.admin.patch_status(driver, objects.pod_status("Succeeded"))
    scene.wait_for("driver")


def created_pods(scene):
    return [
        e
        for e in scene.audit.writes("operator", namespace=scene.ns, resource="pods", verb="create")
        if e.code == 201
    ]


def test_an_eager_rule_reruns_no_job_and_changes_no_count(scene, plane):
    def script(pod):
        return [FAILED if pod["metadata"]["name"].startswith("failing") else SUCCEEDED]

    specs = {
        "plain": {"completions": 6, "parallelism": 2},
        "indexed": {"completions": 6, "parallelism": 3, "completionMode": "Indexed"},
        "failing": {"backoffLimit": 2, "parallelism": 3},
    }
    with (
        plane.controller_manager(["job", "cronjob"]),
        Kubelet(scene.admin, scene.ns, bind="node-1", script=script),
    ):
        scene.start(policy(EAGER, labelOverdue=False))
        jobs = [
            scene.create("batch/v1", "Job", name, spec=spec | {"template": TEMPLATE})
            for name, spec in specs.items()
        ]
        # As Kubeflow Trainer makes them: nothing above the Job is ever read.
        job_set = {
            "apiVersion": "jobset.x-k8s.io/v1alpha2",
            "kind": "JobSet",
            "name": "train",
            "uid": scene.ns,
        }
        jobs.append(scene.create("batch/v1", "Job", "train", owner=job_set, spec={"template": TEMPLATE}))
        # A run that is overdue starts at once; the next is a year away.
        minute = time.gmtime(time.time() - 120)
        schedule = f"{minute.tm_min} {minute.tm_hour} {minute.tm_mday} {minute.tm_mon} *"
        spec = {
            "schedule": schedule,
            "timeZone": "UTC",
            "jobTemplate": {"spec": {"completions": 2, "template": TEMPLATE}},
        }
        cron = scene.create(
            "batch/v1",
            "CronJob",
            "cron",
            spec=spec,
            status={"lastScheduleTime": objects.timestamp(time.time() - 600)},
        )

        def ended(job):
            conditions = (status := scene.admin.get(job)["status"]).get("conditions", ())
            over = any(condition["type"] in ("Complete", "Failed") for condition in conditions)
            return over and (status.get("succeeded", 0), status.get("failed", 0))

        counts = [eventually(lambda job=job: ended(job)) for job in jobs]
        eventually(lambda: scene.admin.get(cron)["status"].get("lastSuccessfulTime"))
        scene.wait_for()
    assert counts == [(6, 0), (6, 0), (0, 3), (1, 0)]
    assert len(created_pods(scene)) == len(scene.writes()) == 6 + 6 + 3 + 1 + 2


def test_keep_at_most_leaves_the_newest_and_follows_new_pods(scene):
    def evicted(numbers):
        scene.admin.create_all(
            scene.manifest(f"pod-{n:03}", reason="Evicted", ended=time.time() - 900 + n) for n in numbers
        )

    evicted(range(190))
    time.sleep(1)  # creation times are whole seconds
    evicted(range(190, 200))
    run = scene.start(policy({"finished": {"after": "1d", "keepAtMost": 10}}), "--qps", 0)
    scene.wait_for(*(f"pod-{n}" for n in range(190, 200)))
    assert run.metric("podsweep_decisions_total") < 10 * 200
    before = scene.names()
    evicted([200])
    eventually(lambda: "pod-200" in (names := scene.names()) and len(names & before) == 9)


def test_a_cron_jobs_pods_are_retained_together(scene):
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "cron", "uid": scene.ns, "controller": True}
    for n in range(4):
        scene.pod(
            f"run-{n}",
            owner=scene.create("batch/v1", "Job", f"run-{n}", owner=cron, spec={"template": TEMPLATE}),
        )
    scene.start(policy({"finished": {"after": 0, "keepLast": 2}}))
    scene.wait_for("run-2", "run-3")
    consistently(lambda: len(scene.names()) == 2)
