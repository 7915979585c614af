"""A pod's wait starts again after a recovery, also one that podsweep could not write down or did not see."""

import time

import pytest

from policies.base.times import parse_time
from tests.run.scene import EAGER, policy
from tests.run.test_failover import leads, pair
from tests.run.test_live import LOOP, LOOPING
from tests.support import objects
from tests.support.waiting import consistently, eventually

MINUTE = 60
RULES = policy({"live": LOOP | {"after": "30m"}})
HEALTHY = objects.pod_status(restarts=20)


class Clock:
    """The wall clock of a podsweep that is started with `env`. Its timers do not notice a jump."""

    def __init__(self, podsweep, file):
        self._file = file
        self.set(0)
        self.env = podsweep.preloading(
            "import pathlib, time\n"
            f"time.time = lambda real=time.time: real() + float(pathlib.Path({str(file)!r}).read_text())"
        )

    def set(self, ahead):
        (draft := self._file.with_suffix(".draft")).write_text(str(ahead))
        draft.replace(self._file)


@pytest.fixture
def clock(podsweep, tmp_path):
    return Clock(podsweep, tmp_path / "ahead")


@pytest.fixture(params=["pause", "standby", "failing patches"])
def hindrance(request, scene, proxy):
    """Called with a podsweep, it stops that from writing, and returns what lets it write again."""

    def pause(run):
        run.set_policy(RULES | {"paused": True})
        eventually(lambda: run.metric("podsweep_paused"))
        return lambda: run.set_policy(RULES)

    def standby(run):
        def hand_to(holder):
            lease = f"/apis/coordination.k8s.io/v1/namespaces/{scene.ns}/leases/podsweep"
            scene.admin.patch(lease, {"spec": {"holderIdentity": holder, "leaseDurationSeconds": 600}})

        hand_to("another")
        eventually(lambda: not leads(run))
        return lambda: hand_to("")

    def failing_patches(_):
        return proxy.answer(500, "PATCH").release

    return {"pause": pause, "standby": standby, "failing patches": failing_patches}[request.param]


@pytest.mark.parametrize(("minutes", "evicted"), [(11, False), (9, True)], ids=["recovery", "flicker"])
def test_a_recovery_that_could_not_be_written_restarts_the_clock_and_a_flicker_does_not(
    scene, proxy, clock, hindrance, minutes, evicted
):
    pod = scene.pod("web", **LOOPING)
    flags = ("--leader-elect", "--state-namespace", scene.ns)
    run = scene.start(RULES, *flags, env=clock.env, kubeconfig=proxy.kubeconfig())
    since = eventually(lambda: scene.mark(pod))["since"]
    resume = hindrance(run)

    clock.set(25 * MINUTE)
    scene.admin.patch_status(pod, HEALTHY)
    eventually(lambda: run.metric("podsweep_pods", state="held"))
    clock.set((25 + minutes) * MINUTE)
    scene.admin.patch_status(pod, objects.pod_status(**LOOPING))
    eventually(lambda: not run.metric("podsweep_pods", state="held"))
    resume()

    eventually(lambda: len(scene.writes()) > 1)
    assert scene.writes() == ["mark", "evict" if evicted else "mark"]
    assert evicted or parse_time(scene.mark(pod)["since"]) > parse_time(since) + 30 * MINUTE


def test_a_keep_that_came_and_went_in_a_pause_restarts_the_notice(scene):
    pod, rules = scene.pod("old"), policy(EAGER | {"notice": "1h"})
    scene.once(rules)
    since = scene.mark(pod)["since"]
    run = scene.start(rules | {"paused": True})
    for keep, state in (("true", "held"), (None, "labelled")):
        scene.admin.patch(pod, {"metadata": {"labels": {"podsweep.io/keep": keep}}})
        eventually(lambda state=state: run.metric("podsweep_pods", state=state))
    run.set_policy(rules)
    eventually(lambda: scene.mark(pod)["since"] > since)


def crashed(at, ran, state="lastState"):
    status = objects.pod_status(**LOOPING, ended=at)
    times = {"startedAt": objects.timestamp(at - ran), "finishedAt": objects.timestamp(at)}
    status["containerStatuses"][0][state] = {"terminated": {"exitCode": 1, "reason": "Error", **times}}
    return status


UNREADY = {"conditions": [{"type": "Ready", "status": "False"}]}


@pytest.mark.parametrize(
    ("live", "status", "evicted"),
    [
        (LOOP, lambda at: crashed(at, 5), True),
        (LOOP, lambda at: crashed(at, 11 * MINUTE), False),
        (UNREADY, lambda at: crashed(at, 5), True),
        (UNREADY, lambda at: crashed(at, 11 * MINUTE), False),
        (UNREADY, lambda at: objects.pod_status(ready=False, ended=at), False),
        (UNREADY, lambda at: objects.pod_status(ready=False, ended=time.time() - 40), True),
        ({"exitCodes": [1]}, lambda at: crashed(at, 5, "state"), True),
        ({"exitCodes": [1]}, lambda at: crashed(at, 11 * MINUTE, "state"), False),
        ({"restarts": 20}, lambda at: crashed(at, 11 * MINUTE), True),
    ],
)
def test_between_single_runs_the_pods_own_times_tell_of_a_recovery(scene, clock, live, status, evicted):
    pod, rules = scene.pod("web", phase="Running"), policy({"live": live | {"after": "30m"}})
    now = time.time()
    scene.admin.patch_status(pod, status(now - 40 * MINUTE))
    scene.once(rules)
    scene.admin.patch_status(pod, status(now + 30 * MINUTE))
    clock.set(31 * MINUTE)
    scene.once(rules, env=clock.env)
    assert scene.writes() == ["mark", "evict" if evicted else "mark"]


def test_a_node_that_was_ready_between_single_runs_restarts_the_clock(scene, clock):
    node = scene.admin.create(objects.node(scene.ns, ready=False))
    scene.pod("web", phase="Running", ready=False, node=scene.ns)
    rules = policy({"live": {"nodeReady": False, "after": "30m"}}, brakes={"outage": False})
    scene.once(rules)
    lost_again = objects.timestamp(time.time() + 30 * MINUTE)
    ready = {"type": "Ready", "status": "False", "lastTransitionTime": lost_again}
    scene.admin.patch_status(node, {"conditions": [ready]})
    for minutes in (31, 62):
        clock.set(minutes * MINUTE)
        scene.once(rules, env=clock.env)
    scene.admin.delete(node)
    assert scene.writes() == ["mark", "mark", "evict"]


def test_a_flicker_of_a_condition_that_was_watched_keeps_the_clock(scene, clock):
    pod = scene.pod("web", phase="Running", ready=False)
    scene.start(policy({"live": UNREADY | {"after": "5m"}}), env=clock.env)
    eventually(lambda: scene.mark(pod))
    scene.admin.patch_status(pod, objects.pod_status())
    eventually(lambda: "lapsed" in scene.mark(pod))
    clock.set(6 * MINUTE)
    scene.admin.patch_status(pod, objects.pod_status(ready=False, ended=time.time() + MINUTE))
    scene.wait_for()


def test_a_new_leader_counts_the_notice_from_when_the_label_could_be_seen(scene, proxy):
    leader, _ = pair(scene, policy(EAGER | {"notice": "6s"}), kubeconfig=proxy.kubeconfig())
    with proxy.stall("PATCH", "/pods/") as stall:
        pod = scene.pod("old")
        eventually(lambda: stall.hits)
        consistently(lambda: not scene.mark(pod), 3)
    eventually(lambda: scene.mark(pod))
    leader.stop()
    scene.wait_for()
    mark, delete = scene.entries()
    assert delete.received - mark.received >= 6
