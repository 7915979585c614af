"""Workflow pods on a real API server, judged by its audit log."""

import base64
import gzip
import time

import orjson
import pytest

from policies.base.times import parse_time
from policies.records.workflow import COMPLETED, POD_GC_STRATEGY, STATUS_FINALIZER
from tests.decisions.argo_cases import CASES
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.waiting import consistently, eventually

ARGO = policy({"argo": {}})
NO_DELAY = policy({"argo": {"delay": 0}})
POD_GC = {"strategy": "OnPodCompletion"}


def store_node(scene, flow, name="step"):
    scene.admin.patch_status(flow, {"nodes": objects.workflow_nodes({name: "Succeeded"})})


def test_nothing_is_written_until_the_node_is_stored_then_the_label_then_the_delete(scene):
    flow = scene.workflow(pod_gc=POD_GC, nodes={"step": "Running"})
    pod = scene.step(flow, "step")
    run = scene.start(ARGO)
    eventually(lambda: run.metric("podsweep_pods_held", reason="owner-not-done") == 1)
    consistently(lambda: not scene.entries())

    store_node(scene, flow)
    eventually(lambda: scene.mark(pod))
    labelled = scene.admin.get(pod)["metadata"]
    assert labelled["labels"][COMPLETED] == "false"
    scene.wait_for()

    stored = scene.audit.writes("admin", namespace=scene.ns, resource="workflows")[-1]
    mark, delete = scene.entries()
    assert (mark.verb, delete.verb) == ("patch", "delete")
    assert stored.received < mark.received <= delete.received - 5
    assert (
        mark.body["metadata"].items()
        >= {key: pod["metadata"][key] for key in ("uid", "resourceVersion")}.items()
    )
    assert delete.body["preconditions"] == {key: labelled[key] for key in ("uid", "resourceVersion")}


def test_kill_9_between_any_two_steps_changes_nothing(scene, proxy):
    def killed_at(rule):
        with rule:
            run = scene.start(ARGO, kubeconfig=proxy.kubeconfig())
            eventually(lambda: rule.hits and (rule.action == "stall" or proxy.seen(rule.method)[-1].code))
            run.kill()
            time.sleep(0.2)  # the proxy drops what it holds for a client that has gone

    flow = scene.workflow(pod_gc=POD_GC, nodes={"step": "Running"})
    scene.step(flow, "step", finalizers=[STATUS_FINALIZER])
    killed_at(proxy.stall_reply("GET", "/workflows"))
    assert scene.writes() == []
    store_node(scene, flow)
    killed_at(proxy.stall("PATCH"))
    assert scene.writes() == []
    killed_at(proxy.stall_reply("PATCH"))
    assert scene.writes() == ["mark"]
    killed_at(proxy.stall_reply("PATCH"))
    assert scene.writes() == ["mark", "release"]
    killed_at(proxy.stall("DELETE"))
    assert scene.names() == {"step"}
    scene.once(ARGO)

    mark, release, delete = scene.entries()
    assert (delete.verb, delete.code, scene.names()) == ("delete", 200, set())
    assert release.received >= parse_time(mark.body["metadata"]["annotations"]["podsweep.io/since"]) + 5


def test_every_case_of_argos_own_tests(scene):
    flows = scene.admin.create_all(case.workflow(f"case-{n}", scene.ns) for n, case in enumerate(CASES))
    scene.admin.create_all(case.pod(flow) for case, flow in zip(CASES, flows, strict=True))
    scene.start(ARGO)
    scene.wait_for(*(f"case-{n}" for n, case in enumerate(CASES) if case.outcome != "delete"))

    left = {pod["metadata"]["name"]: pod["metadata"] for pod in scene.admin.pods(scene.ns)}
    for n, case in enumerate(CASES):
        expected = {
            "delete": ["mark", *["release"] * case.finalizer, "delete"],
            "label": ["complete"],
            "release": ["release"],
            "nothing": [],
        }
        assert scene.writes(f"case-{n}") == expected[case.outcome], case
        if pod := left.get(f"case-{n}"):
            assert (pod["labels"][COMPLETED] == "true", pod.get("finalizers")) == (
                case.outcome == "label",
                None,
            )


def test_pods_of_workflows_that_completed_while_nothing_ran_are_deleted(scene):
    long_ago = {"phase": "Succeeded", "strategy": "OnWorkflowCompletion", "ended": time.time() - 3600}
    scene.step(scene.workflow("plain", **long_ago), "plain")
    scene.step(scene.workflow("offloaded", status={"offloadNodeStatusVersion": "1"}, **long_ago), "offloaded")
    scene.start(ARGO)
    scene.wait_for()


def test_compressed_nodes_free_their_pods_alone(scene):
    nodes = orjson.dumps(objects.workflow_nodes({"done": "Succeeded", "open": "Running"}))
    flow = scene.workflow(
        pod_gc=POD_GC, status={"compressedNodes": base64.b64encode(gzip.compress(nodes)).decode()}
    )
    scene.step(flow, "done"), scene.step(flow, "open")
    scene.once(ARGO)
    assert (scene.writes("done"), scene.writes("open")) == (["mark"], [])


def test_only_argos_finalizer_is_taken_off(scene):
    flow = scene.workflow(phase="Succeeded", pod_gc=POD_GC)
    pod = scene.step(flow, "step", finalizers=["example.com/logs", STATUS_FINALIZER])
    scene.once(NO_DELAY)
    assert scene.admin.get(pod)["metadata"]["finalizers"] == ["example.com/logs"]
    scene.once(NO_DELAY)
    assert scene.writes() == ["mark", "release", "delete"]


@pytest.mark.parametrize("rules", [NO_DELAY, policy(EAGER, labelOverdue=False)], ids=["argo", "finished"])
def test_the_new_pod_after_a_retry_survives_a_stale_cache(scene, proxy, rules):
    flow = scene.workflow(phase="Failed", pod_gc=POD_GC, nodes={"step": "Failed"})
    scene.step(flow, "step", phase="Failed", labels={COMPLETED: "true"})
    run = scene.start(rules, kubeconfig=proxy.kubeconfig())
    scene.wait_for()
    before = len(scene.entries())

    with proxy.hold_events("/workflows"):
        retried = {"phase": "Running", "finishedAt": None, "nodes": {"step": {"phase": "Pending"}}}
        scene.admin.patch(flow, {"metadata": {"labels": {COMPLETED: None}}, "status": retried})
        scene.step(flow, "step")
        eventually(lambda: run.metric("podsweep_pods_held", reason="syncing") == 1)
        consistently(lambda: len(scene.entries()) == before, 2.5)
    eventually(lambda: run.metric("podsweep_pods", state="waiting") == 1)
    assert len(scene.entries()) == before


def test_a_workflow_that_the_cache_has_not_seen_is_not_taken_for_gone(scene, proxy):
    orphaned = {"annotations": {POD_GC_STRATEGY: "OnPodCompletion/0s"}}
    gone = scene.workflow("gone")
    scene.admin.delete(gone)
    scene.step(gone, "orphan", **orphaned)
    run = scene.start(ARGO, kubeconfig=proxy.kubeconfig())
    scene.wait_for()

    with proxy.hold_events("/workflows"):
        scene.step(scene.workflow(pod_gc=POD_GC), "step", **orphaned)
        eventually(lambda: run.metric("podsweep_pods_held", reason="owner-not-done") == 1)
    consistently(lambda: not scene.entries("step"))


def test_a_workflows_updates_wake_only_their_own_pods_and_share_owner_reads(scene):
    count = 60
    names = [f"step-{n}" for n in range(count)]
    flow = scene.workflow(strategy="OnWorkflowCompletion", nodes=dict.fromkeys(names, "Running"))
    scene.admin.create_all(objects.workflow_pod(flow, name) for name in names)
    run = scene.start(NO_DELAY)
    eventually(lambda: run.metric("podsweep_pods", state="waiting") == count)
    for name in names:
        store_node(scene, flow, name)
    scene.admin.patch(flow, objects.workflow("flow", scene.ns, phase="Succeeded"))
    scene.wait_for()

    assert run.metric("podsweep_decisions_total") < 15 * count
    assert len(scene.audit.requests(namespace=scene.ns, resource="workflows", verb="get")) < count / 6
