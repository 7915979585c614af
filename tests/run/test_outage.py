"""The outage brake, beside Kubernetes' real node controller."""

import threading
import time
from contextlib import contextmanager

import pytest

from tests.gangs.live import gang_policy
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.waiting import consistently, eventually

LOST = {"live": {"nodeReady": False}, "selector": {"matchLabels": {"app": "web"}}}
GANGS = gang_policy({"kinds": ["label"], "label": "gang", "minAvailable": 2, "startupGrace": 0})["rules"][0]
RULES = policy(GANGS, LOST, EAGER)
NODES = [f"outage-{number}" for number in range(6)]
SETTLING = 4


@pytest.fixture
def quick(podsweep):
    """The brake's own waits, cut down as the node controller's are here."""
    return podsweep.preloading(
        f"import policies.decision.outage as outage\noutage.SETTLING = {SETTLING}\n"
        "outage._NEXT_FAILURE_WITHIN = 3"
    )


@pytest.fixture
def nodes(admin):
    def clear():
        for node in admin.list("/api/v1/nodes"):
            admin.delete(f"/api/v1/nodes/{node['metadata']['name']}")

    clear()
    admin.create_all(objects.node(name) for name in NODES)
    yield
    clear()


def report(admin, node, status="True"):
    ready = {"type": "Ready", "status": status, "lastHeartbeatTime": objects.timestamp()}
    admin.patch_status(
        f"/api/v1/nodes/{node}", {"conditions": [ready | {"lastTransitionTime": objects.timestamp()}]}
    )


def is_ready(node):
    return any(each["type"] == "Ready" and each["status"] == "True" for each in node["status"]["conditions"])


@contextmanager
def kubelets(scene, plane):
    """Gives the set of nodes that are heard from. Those also report their pods Ready."""
    heard, stopping = set(NODES), threading.Event()

    def beat():
        while not stopping.wait(0.5):
            for node in list(heard):
                report(scene.admin, node)
            for pod in scene.admin.pods(scene.ns):
                unready = any(
                    c["type"] == "Ready" and c["status"] != "True" for c in pod["status"]["conditions"]
                )
                if unready and pod["spec"]["nodeName"] in heard and pod["status"]["phase"] == "Running":
                    scene.admin.patch_status(pod, objects.pod_status())

    thread = threading.Thread(target=beat)
    thread.start()
    flags = ("--node-monitor-period=500ms", "--node-monitor-grace-period=4s")
    try:
        with plane.controller_manager(["node-lifecycle-controller"], *flags):
            yield heard
    finally:
        stopping.set()
        thread.join()


@pytest.mark.usefixtures("nodes")
def test_no_running_pod_goes_while_every_kubelet_is_silent_nor_as_they_return(scene, plane, quick):
    for number, node in enumerate(NODES):
        scene.pod(f"web-{number}", phase="Running", node=node, labels={"app": "web"})
        scene.pod(f"member-{number}", phase="Running", node=node, labels={"gang": f"gang-{number // 2}"})
    running = scene.names()
    with kubelets(scene, plane) as heard:
        run = scene.start(RULES, "--state-namespace", scene.ns, env=quick)
        eventually(lambda: run.metric("podsweep_gangs", state="Armed") == 3)
        for node in NODES:  # as real ones, they are not all missed in one instant
            heard.remove(node)
            time.sleep(0.7)
        eventually(lambda: not any(map(is_ready, scene.admin.list("/api/v1/nodes"))))
        eventually(lambda: run.metric("podsweep_pods_held", reason="outage") == len(NODES))
        assert run.metric("podsweep_brake", brake="outage") == 1
        scene.pod("dead")
        scene.wait_for(*running)
        plan = scene.podsweep.call("plan", "--policy", run.policy_file, "-n", scene.ns).stdout
        assert "The outage brake holds every rule that goes by health: 6 of 6 nodes not Ready" in plan

        for node in NODES:
            heard.add(node)
            time.sleep(0.5)
        eventually(lambda: run.metric("podsweep_brake", brake="outage") == 0)
        consistently(lambda: scene.names() == running, 2)

        heard -= set(NODES[:2])  # one zone of three
        scene.wait_for(*(running - {"web-0", "web-1", "member-0", "member-1"}))
    assert sum(line["msg"] == "outage brake engaged" for line in run.logs()) == 1


@pytest.mark.usefixtures("nodes")
def test_the_next_single_run_knows_that_an_outage_has_only_just_ended(scene):
    scene.pod("web", phase="Running", ready=False, node=NODES[0], labels={"app": "web"})
    rules = policy({"live": {"conditions": [{"type": "Ready", "status": "False"}]}})
    for status in ("Unknown", "True"):
        for node in NODES:
            report(scene.admin, node, status)
        scene.once(rules)
        explained = scene.podsweep.call(
            "explain", "web", "-n", scene.ns, "--policy", scene.podsweep.policy_file(rules)
        )
        assert "The outage brake holds" in explained.stdout
    assert scene.writes() == []


def test_without_sight_of_nodes_run_holds_and_plan_assumes_no_outage(scene, plane):
    scene.pod("web", phase="Running", ready=False), scene.pod("dead")
    scene.grant(("", "pods/eviction", "create"), ("", "pods", "get list watch patch delete"))
    rules, limited = policy({"live": {"phases": ["Running"]}}, EAGER), plane.kubeconfig("limited")
    assert (
        "no permission to list nodes"
        in scene.once(rules, status=1, kubeconfig=limited).stderr.splitlines()[-1]
    )
    assert scene.names() == {"web"}
    file = scene.podsweep.policy_file(rules)
    plan = scene.podsweep.call("plan", "--policy", file, "-n", scene.ns, kubeconfig=limited).stdout
    assert ("No outage is assumed" in plan, "evict now" in plan) == (True, True)
