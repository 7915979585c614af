"""What was true when podsweep asked, and is no longer when it could act."""

import pytest

from policies.records.workflow import COMPLETED
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.waiting import consistently, eventually

EVICTING = policy({"live": {"states": ["CrashLoopBackOff"]}}, EAGER, labelOverdue=False)
LOOPING = {"phase": "Running", "waiting": "CrashLoopBackOff"}
RETRIED = {"metadata": {"labels": {COMPLETED: None}}, "status": {"phase": "Running", "finishedAt": None}}


@pytest.mark.parametrize(
    "change",
    [
        lambda admin, pod: admin.patch(pod, {"metadata": {"labels": {"podsweep.io/keep": "true"}}}),
        lambda admin, pod: admin.patch_status(pod, objects.pod_status()),
    ],
    ids=["kept", "recovered"],
)
def test_an_eviction_that_waits_for_the_state_record_is_called_off_when_the_pod_changes(scene, proxy, change):
    run = scene.start(EVICTING, kubeconfig=proxy.kubeconfig())
    eventually(lambda: any(write.code for write in proxy.seen("POST", "/configmaps")))
    with proxy.stall("PUT", "/configmaps") as stall:
        pod = scene.pod("looping", **LOOPING)
        eventually(lambda: stall.hits and proxy.seen("GET", "/pods/looping"))
        change(scene.admin, pod)
        scene.pod("after")  # once this has gone, the change has been seen too
        scene.wait_for("looping")
    eventually(lambda: not run.metric("workqueue_longest_running_processor_seconds", name="pods-writes"))
    consistently(lambda: not scene.entries("looping"))


def test_a_read_whose_answer_is_as_late_as_the_watch_is_made_again(scene, proxy):
    flow = scene.workflow(phase="Failed")
    scene.step(flow, "step", phase="Failed")
    pod = scene.pod("looping", **LOOPING)
    reads = "/pods/looping|/workflows/flow"
    with proxy.hold_events():
        with proxy.stall_reply("GET", reads):
            scene.start(EVICTING, kubeconfig=proxy.kubeconfig())
            eventually(lambda: [read.code for read in proxy.seen("GET", reads)] == [200, 200])
            scene.admin.patch(flow, RETRIED)
            scene.admin.patch_status(pod, objects.pod_status())
            consistently(lambda: not scene.entries(), 5.2)
        eventually(lambda: len(proxy.seen("GET", reads)) > 3 or scene.entries())
        consistently(lambda: not scene.entries())


def test_one_senseless_answer_about_an_owner_does_not_hold_its_pods_for_ever(scene, proxy):
    scene.step(scene.workflow(phase="Failed"), "step", labels={COMPLETED: "true"})
    senseless = proxy.answer(200, "GET", "/workflows/flow", times=1)
    scene.start(EVICTING, kubeconfig=proxy.kubeconfig())
    scene.wait_for()
    assert senseless.hits == 1
