"""`terminating`, beside Kubernetes' real node, Job and StatefulSet controllers."""

import threading
import time
from contextlib import contextmanager

import orjson
import pytest

from tests.run.scene import EAGER, policy
from tests.run.test_outage import report
from tests.support import jobs, objects
from tests.support.kubelet import Kubelet
from tests.support.waiting import consistently, eventually

RULE = {"terminating": {"after": "1s"}}
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
NODES = "lost", "unready", "up-1", "up-2", "up-3"
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


@pytest.fixture(autouse=True)
def nodes(admin):
    def clear():
        admin.delete("/api/v1/nodes")
        admin.delete(LEASES)

    clear()
    admin.create_all(objects.node(name) for name in NODES)
    yield
    clear()


@pytest.fixture
def quick(podsweep):
    return podsweep.preloading(
        "import policies.decision.outage as outage, controller.run.stuck as stuck\n"
        "outage._NEXT_FAILURE_WITHIN = stuck._SURVEY_EVERY = 1"
    )


def renew(admin, node):
    lease = jobs.lease(node, time.time())
    return admin.patch(f"{LEASES}/{node}", lease) if admin.find(f"{LEASES}/{node}") else admin.create(lease)


def lose(admin, *names):
    """As the node controller did an hour ago."""
    for name in names:
        admin.patch_status(f"/api/v1/nodes/{name}", jobs.lost_node(name, time.time() - 3600)["status"])


def stick(scene, name, node="lost", **keys):
    scene.admin.delete(scene.pod(name, phase="Running", node=node, **keys), grace=1)


def present(scene):
    return {pod["metadata"]["name"] for pod in scene.admin.pods(scene.ns)}


def forced(scene):
    """The pods that podsweep wrote more than a label to."""
    writes = (each for each in scene.entries() if each.subresource or each.verb == "delete")
    return {each.name for each in writes if "dryRun" not in each.uri}


@contextmanager
def leases_renewed(admin, heard):
    stopping = threading.Event()

    def beat():
        while not stopping.wait(0.3):
            for node in list(heard):
                renew(admin, node)

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@pytest.mark.usefixtures("controllers")
def test_a_jobs_pod_on_a_lost_node_is_replaced_and_what_must_have_no_twin_stays(scene, plane, quick):
    admin, heard = scene.admin, set(NODES)
    with Kubelet(admin, scene.ns, bind="lost"):
        for name in ("Failed", "TerminatingOrFailed"):
            spec = {"podReplacementPolicy": name}
            admin.create(jobs.job(name.lower(), scene.ns, outcome=None, spec=spec))
        scene.create("apps/v1", "StatefulSet", "db", spec=scene.replica_spec(1, {"app": "db"}))
        eventually(lambda: [pod["status"]["phase"] for pod in admin.pods(scene.ns)] == ["Running"] * 3)
    of_jobs = present(scene) - {"db-0"}
    flags = "--node-monitor-period=500ms", "--node-monitor-grace-period=3s"
    with leases_renewed(admin, heard), plane.controller_manager(["node-lifecycle-controller"], *flags):
        run = scene.start(policy(RULE | {"unprotect": ["activeOwner"]}), env=quick)
        report(admin, "unready", "False")
        heard.remove("lost")
        for pod in admin.pods(scene.ns):
            admin.delete(pod, grace=1)
        stick(scene, "with-claim", spec=CLAIM)
        stick(scene, "on-unready", "unready")
        staying = {"db-0", "with-claim", "on-unready"}

        eventually(lambda: not of_jobs & present(scene))
        eventually(
            lambda: {name.split("-")[0] for name in scene.names()} == {"failed", "terminatingorfailed"}
        )
    assert (forced(scene), staying <= present(scene)) == (of_jobs, True)
    assert run.metric("podsweep_pods_removed_total", action="force-delete") == 2
    assert run.metric("podsweep_pods_stuck_terminating", reason="lost-node") == 2
    eventually(lambda: sum(event["reason"] == "ForceDeleted" for event in scene.events()) == 2)


def test_it_is_labelled_failed_and_deleted_by_uid_within_the_limit_on_evictions(scene):
    lose(scene.admin, "lost")
    for name in "abc":
        stick(scene, name, finalizers=["example.com/own"])
    time.sleep(2)
    rules = policy(RULE, limits={"evictions": {"total": 2}})
    scene.once(rules, "--dry-run")
    assert scene.entries() == []
    for _ in range(2):  # the second run gets no fresh allowance
        scene.once(rules)
    one, _ = forced(scene)
    assert [pod["metadata"]["finalizers"] for pod in scene.admin.pods(scene.ns)] == [["example.com/own"]] * 3
    _, failing, deleting = scene.entries(one)[:3]
    assert (failing.subresource, deleting.body["gracePeriodSeconds"]) == ("status", 0)
    assert deleting.body["preconditions"].keys() == {"uid", "resourceVersion"}
    assert scene.audit.requests(resource="leases", verb="watch", namespace="kube-node-lease") == []


@pytest.mark.parametrize("sign", ["lease", "status"])
def test_a_node_that_returns_at_the_last_moment_keeps_its_pods(scene, proxy, sign):
    """The pod is due and waits only for its label. The watch of nodes says nothing."""
    lose(scene.admin, "lost")
    stick(scene, "web")
    time.sleep(4)
    with proxy.stall_reply("PATCH", "/pods/web") as label, proxy.hold_events("/pods"):
        scene.start(policy({"terminating": {"after": "3s"}}), kubeconfig=proxy.kubeconfig())
        eventually(lambda: label.hits)
        proxy.hold_events("/nodes")
        renew(scene.admin, "lost") if sign == "lease" else report(scene.admin, "lost")
    with leases_renewed(scene.admin, ["lost"] * (sign == "lease")):
        consistently(lambda: forced(scene) == set(), 2)
        proxy.clear()
        eventually(lambda: scene.writes() == ["mark", "unmark"])


def test_nothing_is_forced_in_an_outage(scene):
    lose(scene.admin, *NODES[:3])
    stick(scene, "web")
    run = scene.start(policy(RULE))
    eventually(lambda: run.metric("podsweep_pods_held", reason="outage"))
    consistently(lambda: scene.entries() == [], 2.5)


def test_with_no_rule_a_metric_plan_and_explain_say_what_holds_each_pod(scene, quick):
    lose(scene.admin, "lost")
    stick(scene, "web")
    scene.admin.delete(scene.pod("done", node="up-1", finalizers=["example.com/report"]))
    run = scene.start(policy(EAGER), env=quick)
    eventually(lambda: run.metric("podsweep_pods_stuck_terminating", reason="lost-node") == 1)

    later = "-n", scene.ns, "--at", "+2m"
    plan = orjson.loads(scene.podsweep.call("plan", "-o", "json", *later).stdout)
    assert {pod["name"]: pod["stuck"] for pod in plan["pods"]} == {
        "done": {"reason": "finalizer", "finalizers": ["example.com/report"]},
        "web": {"reason": "lost-node", "finalizers": []},
    }
    assert "1 pod is stuck Terminating on the lost node lost." in plan["notes"]
    explained = scene.podsweep.call("explain", "web", *later).stdout
    assert ("terminating: {after: 15m}" in explained, "kubelet of lost has" in explained) == (True, False)
    assert scene.entries() == []


def test_check_tries_both_writes_and_plan_reads_the_lease(scene):
    lose(scene.admin, "lost")
    stick(scene, "web")
    time.sleep(1)
    given = "--policy", scene.podsweep.policy_file(policy({"terminating": {}})), "-n", scene.ns
    checked = scene.podsweep.call("check", *given).stdout
    assert all(f"rule rule-0 can {write}," in checked for write in ("label", "set-failed", "force-delete"))
    assert "will be force-deleted in 1" in scene.podsweep.call("explain", "web", *given).stdout
    renew(scene.admin, "lost")
    assert "still renews its Lease" in scene.podsweep.call("explain", "web", *given).stdout
    assert (present(scene), scene.admin.pods(scene.ns)[0]["status"]["phase"]) == ({"web"}, "Running")


def test_explain_advises_no_further_rule_for_a_pod_that_a_keep_rule_holds(scene):
    lose(scene.admin, "lost")
    stick(scene, "web")
    given = "--policy", scene.podsweep.policy_file(policy({"keep": {}}, RULE)), "-n", scene.ns, "--at", "+2m"
    explained = scene.podsweep.call("explain", "web", *given).stdout
    assert ("No kubelet will stop it" in explained, "add a rule" in explained) == (True, False)


def test_a_pause_between_the_two_writes_holds_the_second(scene, proxy):
    lose(scene.admin, "lost")
    stick(scene, "web")
    with proxy.stall_reply("PATCH", "/pods/web/status") as failing:
        run = scene.start(policy(RULE), kubeconfig=proxy.kubeconfig())
        eventually(lambda: failing.hits)
        run.set_policy(policy(RULE, paused=True))
        eventually(lambda: '"mode":"paused"' in run.output())
    consistently(lambda: present(scene) == {"web"}, 1.5)
    run.set_policy(policy(RULE))
    eventually(lambda: not present(scene))
