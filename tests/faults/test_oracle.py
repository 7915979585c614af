"""The oracle can fail: here the test writes as podsweep, and makes each kind of mistake on a real server."""

import time
from datetime import UTC, datetime

from tests.faults import policy
from tests.faults.history import History
from tests.faults.oracle import COMPLETED, KEEP, MARKED, SINCE, Oracle
from tests.support import objects
from tests.support.admin import Admin
from tests.support.waiting import eventually

NS = policy.NAMESPACE
PLAIN = {"sweep": "plain"}


def ref(kind, uid="1"):
    return {"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": uid}


def mark():
    now = datetime.now(UTC).isoformat()
    return {"metadata": {"labels": {MARKED: "podsweep"}, "annotations": {SINCE: now}}}


def test_each_wrong_write_and_each_leftover_is_named_and_nothing_else(plane):
    admin, long_ago = plane.admin, time.time() - 600

    def pod(name, **keys):
        usual = {"phase": "Failed", "owner": ref("ReplicaSet"), "labels": PLAIN, "ended": long_ago}
        return admin.create(objects.pod(name, NS, **usual | keys))

    def flow(name, **keys):
        return admin.create(objects.workflow(name, NS, ended=long_ago, **keys))

    def step(name, workflow):
        return admin.create(objects.workflow_pod(workflow, name))

    kept_late = pod("kept-late")
    admin.patch(kept_late, {"metadata": {"annotations": {KEEP: "true"}}})
    admin.delete(pod("namesake"))
    retried = flow("retried", phase="Failed", strategy="OnPodCompletion")
    admin.patch(retried, {"metadata": {"labels": {COMPLETED: "false"}}, "status": {"phase": "Running"}})
    stored = flow("stored", strategy="OnPodCompletion", nodes={"unannounced": "Succeeded"})
    running = admin.create(objects.manifest("kubeflow.org/v1", "PyTorchJob", "training", NS))
    newest = [pod(f"newest-{n}", owner=ref("ReplicaSet", "2"), labels={"sweep": "newest"}) for n in range(3)]
    looping = {"phase": "Running", "waiting": "CrashLoopBackOff"}
    deleted = [
        kept_late,
        pod("namesake", phase="Running"),
        pod("bare", owner=None),
        pod("spared", labels=PLAIN | {"spare": "yes"}),
        pod("early", ended=time.time() + 600),
        pod("no-notice", labels={"sweep": "notice"}),
        pod("uncounted", owner=ref("Job"), finalizers=["batch.kubernetes.io/job-tracking"]),
        pod("worker", owner=running),
        pod("not-evicted", **looping),
        newest[0],
        step("after-retry", retried),
        step("unannounced", stored),
        step("kept-by-podgc", flow("keeps", phase="Failed", strategy="OnWorkflowSuccess")),
    ]
    ended = flow("ended", phase="Succeeded", strategy="OnWorkflowSuccess")
    pod("due")
    pod("still-looping", **looping)

    with Admin(plane.url, plane.ca_file, plane.tokens["podsweep"]) as podsweep:
        for each in (*deleted, pod("right"), step("right-step", ended)):
            podsweep.delete(podsweep.patch(each, mark()))
        podsweep.delete(pod("unlabelled"))
        podsweep.patch(step("unstored", stored), mark())
        podsweep.patch(step("hidden", ended), {"metadata": {"labels": {COMPLETED: "true"}}})
        eviction = objects.manifest("policy/v1", "Eviction", "healthy", NS)
        podsweep.send("POST", f"{admin.path(pod('healthy', phase='Running'))}/eviction", eviction)

    history = History(plane.audit_log)
    eventually(lambda: sum(write.accepted for write in history.catch_up().writes) == 2 * len(deleted) + 8)
    oracle = Oracle(history, admin.pods(), lag=60)
    names = {each["metadata"]["name"] for each in deleted}
    rightly_labelled = {"early", "no-notice", "unannounced", "not-evicted"}
    assert {(kind, name) for kind, name, _ in oracle.wrong_writes()} == {
        *(("delete", name) for name in (*names, "unlabelled")),
        *(("mark", name) for name in names - rightly_labelled),
        ("mark", "unstored"),
        ("complete", "hidden"),
        ("evict", "healthy"),
    }
    left = {("delete", "due"), ("delete", "hidden"), ("evict", "still-looping"), ("unmark", "unstored")}
    assert set(oracle.leftovers()) == left
