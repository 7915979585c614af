"""No pod goes with its job, or is forced out, before the archive has it."""

import time

import pytest

from tests.run.scene import EAGER, policy
from tests.support import jobs
from tests.support.waiting import consistently, eventually

JOBS = {"jobs": {"after": 0}}


def written(scene):
    return [each.verb for each in scene.audit.writes(namespace=scene.ns, resource="jobs")]


@pytest.fixture(autouse=True)
def _no_jobs_left(scene):
    yield
    scene.admin.delete(scene.admin.collection("batch/v1", "Job", scene.ns), propagationPolicy="Background")


@pytest.mark.parametrize(
    "rules",
    [[JOBS | {"archive": True}], [JOBS, EAGER | {"archive": True}]],
    ids=["its rule", "the pods' rule"],
)
def test_a_job_stays_until_its_pods_are_stored(scene, rules):
    job = scene.admin.create(jobs.job("job", scene.ns))
    pods = [scene.pod(name, owner=job) for name in ("job", "other")]
    mend = scene.break_store()
    run = scene.start(policy(*rules))
    eventually(lambda: run.metric("podsweep_jobs_held", reason="archive"))
    consistently(lambda: "delete" not in written(scene), 0.5)
    mend()
    eventually(lambda: "delete" in written(scene))
    assert all(scene.record(pod)["complete"] for pod in pods)
    eventually(lambda: [bool(each["removed"]) for each in scene.history()] == [True, True])


def test_a_job_is_failed_only_once_all_its_pods_are_stored_and_one_at_work_has_none_stored(scene):
    stuck = {"phase": "Pending", "waiting": "ImagePullBackOff"}
    whole, partly = (
        scene.admin.create(jobs.job(name, scene.ns, outcome=None)) for name in ("whole", "partly")
    )
    pods, spared = (
        [scene.pod(name, owner=whole, **stuck) for name in "abc"],
        scene.pod("d", owner=partly, **stuck),
    )
    scene.pod("e", owner=partly, phase="Running")
    mend = scene.break_store()
    run = scene.start(policy({"live": {"states": ["ImagePullBackOff"], "failJob": True}}, archive=True))
    eventually(lambda: run.metric("podsweep_pods_held", reason="archive"))
    consistently(lambda: written(scene) == [], 0.5)
    assert run.metric("podsweep_errors_total", queue="archive") < 50
    mend()
    eventually(lambda: written(scene) == ["patch"])
    assert (all(map(scene.record, pods)), scene.record(spared)) == (True, None)


def test_a_pod_is_stored_before_it_is_forced_out(scene):
    status = jobs.lost_node(scene.node, time.time() - 3600)["status"]
    scene.admin.patch_status(scene.nodes[0], {"conditions": status["conditions"]})
    scene.admin.delete(pod := scene.pod("web", phase="Running"), grace=1)
    scene.start(policy({"terminating": {"after": 0}}, archive=True, brakes={"outage": False}))
    eventually(lambda: not scene.admin.pods(scene.ns))
    assert (scene.record(pod)["complete"], scene.record(pod)["pod"]["status"]["phase"]) == (True, "Running")
