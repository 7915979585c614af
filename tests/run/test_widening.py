"""The widening brake: an edit that removes much more removes nothing until it is approved."""

import re

import orjson
import pytest

from policies.base.times import parse_time
from tests.gangs.live import gang_policy
from tests.run.scene import EAGER, policy
from tests.run.test_failover import leads, pair
from tests.run.test_live import LOOP, LOOPING
from tests.support import objects
from tests.support.waiting import consistently, eventually

BRAKES = {"brakes": {"widening": 5}}
NARROW = policy(EAGER | {"selector": {"matchLabels": {"junk": "yes"}}}, **BRAKES)
WIDE = policy(EAGER, **BRAKES)


@pytest.fixture
def kept(scene):
    return {
        pod["metadata"]["name"]
        for pod in scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(6))
    }


def junk_goes(scene, kept):
    scene.pod("junk", labels={"junk": "yes"})
    scene.wait_for(*kept)


def braked(run):
    eventually(lambda: run.metric("podsweep_brake", brake="widening") == 1)


def approved(text, rules=WIDE):
    return rules | {"approve": re.search(r'approve: \\?"?([0-9a-f]{12})', text)[1]}


def untouched(scene, kept):
    consistently(lambda: scene.names() == kept, 1)
    assert [entry.name for entry in scene.entries() if entry.name != "junk"] == []


def test_a_reload_of_300_more_pods_waits_for_approval_and_a_revert_resumes(scene):
    kept = {
        pod["metadata"]["name"]
        for pod in scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(300))
    }
    narrow, wide = ({"rules": rules["rules"]} for rules in (NARROW, WIDE))
    run = scene.start(narrow, "--qps", 0)
    run.set_policy(wide)
    braked(run)
    eventually(lambda: run.metric("podsweep_pods_held", reason="widening") == 300)
    untouched(scene, kept)
    assert run.metric("podsweep_mode", mode="braked") == 1

    run.set_policy(narrow)
    junk_goes(scene, kept)
    assert run.metric("podsweep_brake", brake="widening") == 0

    old, new = map(scene.podsweep.policy_file, (narrow, wide))
    line = scene.podsweep.call("plan", "--policy", new, "--against", old, "-n", scene.ns).stdout
    run.set_policy(approved(line, wide) | {"labelOverdue": False})
    braked(run)
    untouched(scene, kept)  # an approval serves for one policy
    run.set_policy(approved(line, wide))
    scene.wait_for()
    events = scene.admin.list("/api/v1/namespaces/default/events", fieldSelector="reason=WideningBrake")
    assert any("removes 300 objects" in event["message"] for event in events)


def test_an_edit_within_the_limit_or_with_the_brake_off_needs_no_approval(scene, kept):
    run = scene.start(NARROW)
    scene.admin.patch(scene.manifest("pod-0"), {"metadata": {"labels": {"stay": "yes"}}})
    unlabelled = {"matchExpressions": [{"key": "stay", "operator": "DoesNotExist"}]}
    run.set_policy(policy(EAGER | {"selector": unlabelled}, **BRAKES))
    scene.wait_for("pod-0")
    scene.admin.create_all(scene.manifest(f"more-{n}", labels={"stay": "yes"}) for n in range(6))
    run.set_policy(WIDE | {"brakes": {"widening": False}})
    scene.wait_for()


def test_single_runs_compare_with_the_last_policy_that_was_accepted(scene, kept):
    scene.once(NARROW)
    for _ in range(2):
        message = scene.once(WIDE, status=1).stderr.splitlines()[-1]
    untouched(scene, kept)

    def ask(*command):
        return scene.podsweep.call(*command, "--policy", scene.podsweep.policy_file(WIDE), "-n", scene.ns)

    plan = orjson.loads(ask("plan", "-o", "json").stdout)
    assert plan["brakes"] == {"outage": None, "widened": 6, "approve": approved(message)["approve"]}
    assert {pod["cause"] for pod in plan["pods"]} == {"widening"}
    assert approved(ask("explain", "pod-0").stdout) == approved(ask("check").stdout) == approved(message)
    scene.once(approved(message))
    assert scene.names() == set()


def test_the_brake_outlasts_a_change_of_leader_and_a_restart(scene, kept):
    leader, standby = pair(scene, NARROW)
    junk_goes(scene, kept)
    leader.set_policy(WIDE), standby.set_policy(WIDE)
    braked(leader)
    leader.stop()
    eventually(lambda: leads(standby))
    untouched(scene, kept)
    standby.kill()
    run = scene.start(WIDE, "--state-namespace", scene.ns)
    braked(run)
    untouched(scene, kept)
    run.set_policy(approved(run.output()))
    scene.wait_for()


def test_nothing_goes_while_the_count_is_not_known(scene, kept, proxy):
    scene.once(NARROW)
    with proxy.stall("GET", "/configmaps/podsweep-state"):
        run = scene.podsweep.start(WIDE, "-n", scene.ns, kubeconfig=proxy.kubeconfig())
        eventually(lambda: "widening brake" in run.get("/readyz")[1])
        untouched(scene, kept)
    braked(run)


def test_pods_that_cannot_be_counted_yet_wait_for_their_count_and_stop_no_other(scene, proxy):
    flow = scene.workflow(phase="Succeeded")
    done = {"workflows.argoproj.io/completed": "true"}
    steps = {scene.step(flow, f"step-{n}", labels=done)["metadata"]["name"] for n in range(6)}
    run = scene.start(NARROW, kubeconfig=proxy.kubeconfig())
    with proxy.stall("GET", "/workflows"):
        run.set_policy(WIDE)
        eventually(lambda: run.metric("podsweep_pods_held", reason="syncing") == 6)
        junk_goes(scene, steps)
    braked(run)
    assert scene.names() == steps


def test_a_labelled_pod_gets_its_notice_again_when_an_edit_brings_it_forward(scene):
    pod = scene.pod("promised")
    run = scene.start(policy({"notice": "2s", "finished": {"after": "7d"}}))
    first = eventually(lambda: scene.mark(pod))
    consistently(lambda: scene.mark(pod) == first, 2.5)
    run.set_policy(policy({"notice": "2s", "finished": {"after": "1s"}}))
    scene.wait_for()
    _, renewal, deletion = scene.entries()
    promise = parse_time(renewal.body["metadata"]["annotations"]["podsweep.io/delete-after"])
    assert renewal.received + 1.9 < promise <= deletion.received


def gangs(after):
    body = {"kinds": ["label"], "label": "gang", "minAvailable": 2, "startupGrace": 0, "after": after}
    return gang_policy(body, **BRAKES)


@pytest.mark.parametrize("by", ["reload", "restart"])
def test_an_edit_that_brings_broken_gangs_forward_is_counted(scene, by):
    pods = [scene.pod(f"pod-{n}", phase="Running", labels={"gang": f"gang-{n // 2}"}) for n in range(6)]
    kept, flags = scene.names(), ("--state-namespace", scene.ns)
    run = scene.start(gangs("1h"), *flags)
    eventually(lambda: run.metric("podsweep_gangs", state="Armed") == 3)
    for pod in pods[::2]:
        scene.admin.patch_status(pod, objects.pod_status(ready=False))
    eventually(lambda: all(map(scene.mark, pods)))
    old, new = (scene.podsweep.policy_file(gangs(after)) for after in ("1h", "1s"))
    if by == "reload":
        run.set_policy(gangs("1s"))
    else:
        run.stop()
        run = scene.start(gangs("1s"), *flags)
    braked(run)
    consistently(lambda: scene.names() == kept, 1)
    plan = scene.podsweep.call("plan", "--policy", new, "--against", old, "-n", scene.ns, *flags).stdout
    assert all(name in plan for name in kept)
    run.set_policy(approved(plan, gangs("1s")))
    scene.wait_for()


def test_the_count_waits_for_pods_that_may_not_be_listed_for_now(scene, plane):
    kept = {scene.pod(f"pod-{n}", **LOOPING)["metadata"]["name"] for n in range(6)}
    rights = ("", "pods/eviction", "create"), ("", "pods", "get list watch patch delete")
    scene.grant(*rights)
    limited = plane.kubeconfig("limited")
    run = scene.start(NARROW, kubeconfig=limited)
    for role in scene.admin.list(scene.admin.collection("rbac.authorization.k8s.io/v1", "Role", scene.ns)):
        scene.admin.delete(role)
    plan = ("plan", "--policy", run.policy_file, "-n", scene.ns)
    eventually(lambda: scene.podsweep.call(*plan, kubeconfig=limited).returncode)
    run.set_policy(policy({"live": LOOP}, brakes={"widening": 5, "outage": False}))
    eventually(lambda: run.metric("podsweep_watches", state="forbidden"))
    untouched(scene, kept)
    scene.grant(*rights)
    eventually(lambda: run.metric("podsweep_brake", brake="widening") == 1 or scene.names() != kept)
    assert scene.names() == kept
