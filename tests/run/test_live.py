"""Evictions, with the real ReplicaSet and disruption controllers."""

import time

import pytest

from tests.run.scene import policy
from tests.support import objects
from tests.support.kubelet import CRASH_LOOPING, Kubelet, Step
from tests.support.waiting import consistently, eventually

LOOP = {"states": ["CrashLoopBackOff"], "restarts": 20}
LOOPING = {"phase": "Running", "waiting": "CrashLoopBackOff", "restarts": 20}


@pytest.fixture
def controllers(plane):
    with plane.controller_manager(["replicaset", "disruption"]):
        yield


def evictions(scene, code=201):
    found = (entry for entry in scene.entries() if entry.subresource == "eviction" and entry.code == code)
    return [entry for entry in found if code != 201 or "dryRun" not in entry.uri]


def test_a_crash_loop_is_evicted_and_a_pod_that_recovered_stays(scene):
    scene.pod("recovered", phase="Running", restarts=20)
    main = scene.pod("main", **LOOPING)
    init = scene.manifest(
        "init", phase="Pending", spec={"initContainers": [{"name": "main-init", "image": "app"}]}
    )
    (status,) = objects.pod_status(**LOOPING)["containerStatuses"]
    init["status"]["initContainerStatuses"] = [status | {"name": "main-init"}]
    scene.admin.create(init)
    scene.once(policy({"live": LOOP | {"gracePeriod": "7s"}}))

    assert (scene.names(), scene.writes("main")) == ({"recovered"}, ["mark", "evict"])
    options = scene.entries("main")[-1].body["deleteOptions"]
    assert (options["preconditions"], options["gracePeriodSeconds"]) == ({"uid": main["metadata"]["uid"]}, 7)
    assert sorted((e["involvedObject"]["name"], e["reason"]) for e in scene.events("Pod")) == [
        ("init", "Evicted"),
        ("main", "Evicted"),
    ]


def test_a_grace_period_of_zero_forces_nothing(scene):
    pod = scene.pod("on-a-lost-node", **LOOPING)
    scene.once(policy({"live": LOOP | {"gracePeriod": "0s"}}))
    assert scene.admin.get(pod)["metadata"]["deletionGracePeriodSeconds"] == 1


def test_the_groups_of_a_leader_worker_set_lose_one_ready_pod_at_a_time(scene, plane):
    labels = {"leaderworkerset.sigs.k8s.io/name": "llm"}
    with (
        plane.controller_manager(["statefulset"]),
        Kubelet(scene.admin, scene.ns, bind="node-1", script=lambda _: [Step(after=1)]),
    ):
        for group in "abc":
            spec = scene.replica_spec(1, labels | {"group": group})
            scene.create("apps/v1", "StatefulSet", f"llm-{group}", spec=spec | {"serviceName": "llm"})
        old = mark_as_old(scene)
        scene.start(OVER_AGE)

        def replaced():
            ready = ready_pods(scene)
            assert len(ready) >= 2
            return len(ready) == 3 and not any("old" in pod["metadata"]["labels"] for pod in ready)

        eventually(replaced)
    assert len(evictions(scene)) == len(old)


def test_the_clock_survives_a_flicker_and_a_restart(scene):
    pod, rules = scene.pod("flickers", **LOOPING), policy({"live": LOOP | {"after": "5s"}})
    scene.once(rules)
    since = scene.mark(pod)["since"]
    scene.admin.patch_status(pod, objects.pod_status(restarts=21))
    first = scene.start(rules)
    eventually(lambda: "lapsed" in scene.mark(pod))
    consistently(lambda: scene.names() == {"flickers"}, 5)
    first.kill()

    assert scene.mark(pod)["since"] == since
    scene.admin.patch_status(pod, objects.pod_status(**LOOPING))
    scene.once(rules)
    assert scene.writes() == ["mark", "mark", "evict"]


def test_an_eviction_follows_a_fresh_read(scene, proxy):
    pod = scene.pod("recovers", **LOOPING)
    with proxy.hold_events("/pods"):
        with proxy.stall("GET", "/pods/recovers") as read:
            scene.start(policy({"live": LOOP}, labelOverdue=False), kubeconfig=proxy.kubeconfig())
            eventually(lambda: read.hits)
            scene.admin.patch_status(pod, objects.pod_status(restarts=21))
        consistently(lambda: not scene.entries())
    consistently(lambda: not scene.entries())


def test_unschedulable_pods_and_pods_on_a_lost_node_can_be_claimed(scene):
    up, down = (scene.admin.create(objects.node(f"{scene.ns}-{n}", ready=True)) for n in "ab")
    stuck = scene.manifest("unschedulable", phase="Pending", node=None)
    since = objects.timestamp(time.time() - 30)
    stuck["status"]["conditions"] = [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since}
    ]
    scene.admin.create(stuck)
    scene.pod("new", phase="Pending", node=None)
    scene.pod("fine", phase="Running", node=up["metadata"]["name"])
    scene.pod("stranded", phase="Running", ready=False, node=down["metadata"]["name"])
    unschedulable = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "for": "20s"}]}
    scene.start(policy({"live": unschedulable}, {"live": {"nodeReady": False}}))
    scene.wait_for("new", "fine", "stranded")
    scene.admin.patch_status(down, {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    scene.wait_for("new", "fine")
    scene.admin.delete(up), scene.admin.delete(down)


def test_evictions_keep_within_their_limits(scene):
    for n in range(5):
        scene.pod(f"pod-{n}", node=f"node-{n % 2}", **LOOPING)
    scene.once(policy({"live": LOOP}, limits={"evictions": {"perNode": 1}}))
    assert len(evictions(scene)) == 2
    scene.once(policy({"live": LOOP}, limits={"evictions": {"total": 3}}))
    assert len(evictions(scene)) == 3


def budget(scene, name="web", **spec):
    return scene.create(
        "policy/v1", "PodDisruptionBudget", name, spec={"selector": {"matchLabels": {"app": "web"}}, **spec}
    )


def ready_pods(scene):
    pods = (p for p in scene.admin.pods(scene.ns) if "deletionTimestamp" not in p["metadata"])
    return [
        p
        for p in pods
        if any(c["type"] == "Ready" and c["status"] == "True" for c in p["status"].get("conditions", ()))
    ]


def mark_as_old(scene):
    """Age cannot be forged on a real server, so a label tells the first replicas from their replacements."""
    old = eventually(lambda: len(pods := ready_pods(scene)) == 3 and pods)
    for pod in old:
        scene.admin.patch(pod, {"metadata": {"labels": {"old": "yes"}}})
    return {pod["metadata"]["name"] for pod in old}


OVER_AGE = policy({"selector": {"matchLabels": {"old": "yes"}}, "live": {"age": "1s"}})


@pytest.mark.usefixtures("controllers")
@pytest.mark.parametrize("with_budget", [False, True])
def test_over_age_replicas_go_one_at_a_time(scene, with_budget):
    with Kubelet(scene.admin, scene.ns, bind="node-1", script=lambda _: [Step(after=1)]):
        scene.replicas(3)
        old = mark_as_old(scene)
        if with_budget:
            pdb = budget(scene, maxUnavailable=1)
            eventually(lambda: scene.admin.get(pdb)["status"].get("disruptionsAllowed") == 1)
        scene.start(OVER_AGE)

        def replaced():
            ready = {pod["metadata"]["name"] for pod in ready_pods(scene)}
            assert len(ready) >= 2
            return len(ready) == 3 and ready.isdisjoint(old)

        eventually(replaced)
    times = [entry.received for entry in evictions(scene)]
    assert (len(times), times[1] - times[0] > 1, times[2] - times[1] > 1) == (3, True, True)
    assert evictions(scene, 409) == [], "a conflict would spend the budget for nothing"
    if with_budget:
        eventually(lambda: scene.admin.get(pdb)["status"]["disruptionsAllowed"] == 1, 20)


@pytest.mark.usefixtures("controllers")
@pytest.mark.parametrize("budgets", [1, 2])
def test_a_budgets_refusal_is_reported_and_retried_while_other_work_goes_on(scene, budgets):
    with Kubelet(scene.admin, scene.ns, bind="node-1"):
        scene.replicas(3)
        old = mark_as_old(scene)
        made = [budget(scene, f"budget-{n}", minAvailable=3 if budgets == 1 else 1) for n in range(budgets)]
        eventually(lambda: all(scene.admin.get(pdb)["status"].get("currentHealthy") == 3 for pdb in made))
        run = scene.start({"rules": [*OVER_AGE["rules"], {"name": "done", "finished": {"after": 0}}]})
        eventually(lambda: run.metric("podsweep_pods_held", reason="disruption-budget") == 3)
        scene.pod("finished")
        scene.wait_for(*old)
        eventually(lambda: {event["reason"] for event in scene.events()} >= {"EvictionRefused"})
        assert run.metric("podsweep_errors_total") == run.metric("workqueue_retries_total") == 0
        assert [entry.name for entry in scene.entries() if entry.verb == "delete"] == ["finished"]
        assert len(scene.entries()) < 30

        for pdb in made:
            scene.admin.delete(pdb)
        eventually(lambda: scene.names().isdisjoint(old), 120)


@pytest.mark.usefixtures("controllers")
def test_replacements_that_crash_again_cause_no_eviction_loop(scene):
    with Kubelet(scene.admin, scene.ns, bind="node-1", script=lambda _: [CRASH_LOOPING]):
        scene.replicas(3)
        eventually(lambda: sum(p["status"]["phase"] == "Running" for p in scene.admin.pods(scene.ns)) == 3)
        run = scene.start(policy({"live": {"states": ["CrashLoopBackOff"]}}))
        eventually(lambda: run.metric("podsweep_pods_held", reason="evicting-does-not-help") == 3)
        consistently(lambda: len(evictions(scene)) == 3, 2)
