import base64
import gzip
import tracemalloc

import brotli
import orjson
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.base.causes import Cause
from policies.owners.argo import COMPLETE, RELEASE, fnv1a
from policies.records.compression import LARGEST
from policies.records.workflow import (
    COMPLETED,
    COMPONENT,
    INSTANCE_ID,
    NODE_ID,
    NODE_NAME,
    POD_GC_STRATEGY,
    WORKFLOWS,
)
from policies.records.workflow import STATUS_FINALIZER as FINALIZER
from policies.spec.verdict import Action
from policies.spec.writes import DELETE, MARK, UNMARK
from tests.decisions.argo_cases import CASES
from tests.decisions.world import DAY, HOUR, NOW, World, marked, policy, stored, verdict
from tests.support import objects

ARGO = policy({"argo": {}})
EAGER = {"finished": {"after": 0}}


def workflow(**keys):
    defaults = {"strategy": "OnPodCompletion", "nodes": {"step": "Succeeded"}, "ended": NOW - 1}
    return stored(objects.workflow("flow", **defaults | keys))


def step(flow, **keys):
    return stored(objects.workflow_pod(flow, "step", ended=NOW - HOUR, **keys))


def judge(flow, rules=ARGO, **keys):
    return verdict(step(flow, **keys), rules, flow)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_pod_gc_does_what_argo_would(case):
    flow = stored(case.workflow("flow", "default"))
    found = verdict(stored(case.pod(flow)), ARGO, flow)
    outcomes = {
        (Action.DELETE, MARK): "delete",
        (Action.LABEL, COMPLETE): "label",
        (Action.KEEP, RELEASE): "release",
        (Action.KEEP, None): "nothing",
    }
    assert outcomes[found.action, found.write] == case.outcome


@pytest.mark.parametrize("rules", [ARGO, policy(EAGER), policy(EAGER, labelOverdue=False)])
@pytest.mark.parametrize(
    "status",
    [
        {"nodes": {}},
        {"nodes": {"step": {"phase": "Pending"}}},
        {"nodes": {"step": {"phase": "Running", "daemoned": True}}},
        {"nodes": {"step": {"phase": "Succeeded", "taskResultSynced": False}}},
        {"taskResultsCompletionStatus": {"step": False}},
        {"nodes": None, "offloadNodeStatusVersion": "fnv:1"},
        {"nodes": None, "compressedNodes": "not base64!"},
        {"nodes": None, "compressedNodes": base64.b64encode(gzip.compress(b'{"step":')[:-9]).decode()},
        {"nodes": ["step"]},
        {"phase": "Failed", "nodes": {"step": {"phase": "Running"}}},
    ],
)
def test_no_rule_writes_before_the_outcome_is_stored(rules, status):
    found = judge(workflow(status=status), rules, finalizers=[FINALIZER])
    assert (found.action, found.cause, found.write) == (Action.KEEP, Cause.OWNER_NOT_DONE, None)


@pytest.mark.parametrize("phase", ["Succeeded", "Failed", "Error", "Skipped", "Omitted"])
def test_each_fulfilled_node_phase_frees_its_pod(phase):
    assert judge(workflow(nodes={"step": phase})).action is Action.DELETE


@pytest.mark.parametrize(
    "status", [{"nodes": {}}, {"offloadNodeStatusVersion": "fnv:1"}, {"compressedNodes": "!"}]
)
def test_a_complete_workflow_needs_no_node(status):
    assert judge(workflow(phase="Error", status=status)).action is Action.DELETE


@pytest.mark.parametrize("phase", ["Pending", "Running"])
def test_a_finished_node_does_not_free_a_pod_that_still_runs(phase):
    found = judge(workflow(phase="Succeeded"), phase=phase)
    assert (found.action, found.write) == (Action.KEEP, None)


PACKERS = {
    "gzip": gzip.compress,
    "zstd": zstandard.compress,
    "brotli": lambda data: brotli.compress(data, quality=1),
}


def packed(packer, data):
    return workflow(
        status={"nodes": None, "compressedNodes": base64.b64encode(PACKERS[packer](data)).decode()}
    )


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize(("phase", "action"), [("Succeeded", Action.DELETE), ("Running", Action.KEEP)])
def test_compressed_nodes_are_read(packer, phase, action):
    nodes = objects.workflow_nodes({f"other-{n}": "Running" for n in range(5000)} | {"step": phase})
    assert judge(packed(packer, orjson.dumps(nodes))).action is action


def nodes_of(count, size):
    padding = b"x" * size
    return b"{%b}" % b",".join(b'"%d":{"id":"%d","name":"%b"}' % (n, n, padding) for n in range(count))


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize(
    ("count", "size", "why"),
    [
        (70, 1 << 20, "expand past 64 MiB"),
        (1, LARGEST, "larger than 4 MiB"),
        (200_001, 0, "more than 200,000"),
    ],
)
def test_nodes_past_a_limit_are_unreadable_within_bounded_memory(packer, count, size, why):
    flow = packed(packer, nodes_of(count, size))
    tracemalloc.start()
    found = judge(flow)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.write, why in found.reason) == (None, True)
    assert peak < 0.75 * LARGEST


@given(st.randoms(use_true_random=True), st.sampled_from(list(PACKERS)))
@settings(max_examples=30)
def test_compressed_nodes_read_in_pieces_are_the_nodes_read_whole(random, packer):
    decoys = ['},"x":{"id":"', {"a": {}, "b": {"id": "b", "phase": "Succeeded"}}, "\\", "x" * 100_000]
    nodes = {
        f"node-{n}": {"id": f"node-{n}", "inputs": random.choices(decoys, k=3), "phase": phase}
        for n, phase in enumerate(random.choices(["Succeeded", "Running"], k=40))
    }
    whole, pieces = (
        WORKFLOWS.decode(orjson.dumps(flow))
        for flow in (workflow(status={"nodes": nodes}), packed(packer, orjson.dumps(nodes)))
    )
    assert (pieces.nodes_problem, pieces.fulfilled) == (None, whole.fulfilled)


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("agent", 1340600742),
        ("loops-sequence-xldf9[0].sequence-count(30:30)", 3697300632),
        ("artifact-gc-test-9kj8h(0)", 707275507),
    ],
)
def test_node_ids_hash_as_argos_do(name, digest):
    assert fnv1a(name) == digest


@pytest.mark.parametrize("name", ["flow", "flow[0].step", "flow" + ".nested" * 60])
def test_without_a_node_id_it_follows_from_the_node_name(name):
    flow = workflow(nodes={"flow" if name == "flow" else f"flow-{fnv1a(name)}": "Succeeded"})
    manifest = step(flow, annotations={NODE_NAME: name})
    del manifest["metadata"]["annotations"][NODE_ID]
    assert verdict(manifest, ARGO, flow).action is Action.DELETE


@pytest.mark.parametrize(
    ("asked", "annotated", "delay"),
    [
        (None, None, 5),
        ("", "OnPodCompletion/2m", 120),
        ("0", "OnPodCompletion/2m", 0),
        ("30", None, 30),
        (30, None, 30),
        ("1h30m", None, 5400),
        ("1.5h", None, 5400),
        ("500ms", None, 0.5),
        ("-5s", "OnPodCompletion/9s", 9),
        ("-1", None, 5),
        ("1d", None, 5),
        ("1.5", None, 5),
        ("{{workflow.parameters.delay}}", "OnPodCompletion/1h0m0s", 3600),
        (None, "OnPodCompletion", 5),
        (None, "OnPodCompletion/5m/extra", 5),
    ],
)
def test_the_delay_counts_from_the_workflows_end(asked, annotated, delay):
    flow = workflow(phase="Succeeded", pod_gc={"deleteDelayDuration": asked})
    assert judge(flow, annotations={POD_GC_STRATEGY: annotated} if annotated else {}).due == NOW - 1 + delay


@pytest.mark.parametrize(("delay", "due"), [("0s", NOW + 5), ("1m", NOW + 60)])
def test_in_a_running_workflow_the_delay_counts_from_the_label_and_is_at_least_five_seconds(delay, due):
    assert judge(workflow(pod_gc={"deleteDelayDuration": delay})).due == due


def test_other_rules_leave_a_running_workflows_pod_until_argo_has_labelled_it():
    rules = policy(EAGER, labelOverdue=False)
    found = judge(workflow(), rules)
    assert (found.write, found.cause) == (None, Cause.OWNER_NOT_DONE)
    found = judge(workflow(), rules, labels={COMPLETED: "true"})
    assert (found.write, found.due) == (MARK, NOW + 5)


@pytest.mark.parametrize(
    ("ended", "labelled", "completed", "goes"),
    [
        (1, None, "false", False),
        (59, None, "false", False),
        (59, 58, "false", False),
        (60, 59, "false", True),
        (61, None, "false", True),
        (62, 4, "false", False),
        (-HOUR, 59, "false", False),
        (1, None, "true", False),
        (61, None, "true", True),
        (4, 4, "true", False),
        (5, 5, "true", True),
    ],
)
def test_other_rules_wait_a_minute_from_completion_for_a_pod_that_argo_watches(
    ended, labelled, completed, goes
):
    flow, rules = workflow(phase="Succeeded", ended=NOW - ended), policy(EAGER, labelOverdue=False)
    manifest = step(flow, labels={COMPLETED: completed})
    manifest = manifest if labelled is None else marked(manifest, NOW - labelled)
    assert (verdict(manifest, rules, flow).write is DELETE) == goes


@pytest.mark.parametrize(("rules", "wait"), [(ARGO, 5), (policy(EAGER), 60)])
def test_a_workflows_end_before_its_pods_creation_is_not_believed(rules, wait):
    assert judge(workflow(phase="Succeeded", ended=NOW - 900 * DAY), rules).due == NOW + wait


@pytest.mark.parametrize("rules", [ARGO, policy(EAGER)])
def test_the_finalizer_comes_off_just_before_the_delete(rules):
    flow = workflow(phase="Succeeded", ended=NOW - HOUR)
    assert verdict(step(flow, finalizers=[FINALIZER]), rules, flow).write is MARK
    assert verdict(marked(step(flow, finalizers=[FINALIZER]), NOW), rules, flow).write is RELEASE
    assert verdict(marked(step(flow, finalizers=["example.com/other"]), NOW), rules, flow).write is DELETE


@pytest.mark.parametrize(("node", "write"), [("Succeeded", RELEASE), ("Running", None)])
def test_a_terminating_pod_loses_a_stuck_finalizer_once_its_outcome_is_stored(node, write):
    flow = workflow(nodes={"step": node})
    going = stored(step(flow, finalizers=[FINALIZER]), deletionTimestamp=objects.timestamp(NOW))
    assert verdict(going, ARGO, flow).write is write
    assert verdict(going, policy(EAGER), flow).write is None


def test_only_a_kept_pod_with_argos_label_falls_through():
    rules = policy({"argo": {}}, EAGER)
    assert judge(workflow(strategy=None), rules).write is COMPLETE
    assert judge(workflow(strategy=None), rules, labels={COMPLETED: "true"}).rule == "rule-1"
    still_open = judge(workflow(strategy="OnWorkflowSuccess"), rules, labels={COMPLETED: "true"})
    assert (still_open.rule, still_open.write) == ("rule-0", None)


def test_a_pod_labelled_in_a_failed_run_goes_when_the_retry_succeeds():
    flow = workflow(strategy="OnWorkflowSuccess", phase="Succeeded")
    assert judge(flow, labels={COMPLETED: "true"}).action is Action.DELETE


@pytest.mark.parametrize(("wanted", "action"), [("true", Action.KEEP), ("false", Action.DELETE)])
def test_argos_own_label_does_not_change_the_selectors_answer(wanted, action):
    flow = workflow(pod_gc={"labelSelector": {"matchLabels": {COMPLETED: wanted}}})
    assert judge(flow, labels={COMPLETED: "true"}).action is action


@pytest.mark.parametrize(
    "pod_gc",
    [
        {"strategy": "onpodcompletion"},
        {"strategy": 3},
        {"labelSelector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}},
        {"labelSelector": {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["{{x}}"]}]}},
    ],
)
def test_a_malformed_pod_gc_deletes_nothing(pod_gc):
    found = judge(workflow(phase="Succeeded", pod_gc=pod_gc))
    assert (found.cause, found.write) == (Cause.MALFORMED, None)


def test_the_default_strategy_is_for_workflows_without_one():
    rules = policy({"argo": {"defaultStrategy": "OnPodCompletion"}})
    assert judge(workflow(strategy=None), rules, labels={COMPLETED: "true"}).action is Action.DELETE
    assert judge(workflow(strategy="OnPodSuccess"), rules, phase="Failed").action is Action.LABEL


@pytest.mark.parametrize("rules", [ARGO, policy(EAGER)])
@pytest.mark.parametrize(
    ("component", "phase", "action"),
    [
        ("agent", "Running", Action.KEEP),
        ("agent", "Failed", Action.DELETE),
        ("artifact-gc", "Failed", Action.KEEP),
        ("", "Failed", Action.KEEP),
    ],
)
def test_component_pods(rules, component, phase, action):
    assert judge(workflow(strategy=None, phase=phase), rules, labels={COMPONENT: component}).action is action


@pytest.mark.parametrize(
    ("wanted", "label", "claims"),
    [
        (None, None, True),
        (None, "a", True),
        ("a", "a", True),
        ("a", "b", False),
        ("a", None, False),
        ("", None, True),
        ("", "a", False),
    ],
)
def test_instance_ids(wanted, label, claims):
    rules = policy({"argo": {} if wanted is None else {"instanceID": wanted}})
    assert (judge(workflow(), rules, labels={INSTANCE_ID: label} if label else {}).rule is not None) == claims


@pytest.mark.parametrize(
    ("annotation", "phase", "completed", "action"),
    [
        ("OnPodCompletion/5s", "Failed", "false", Action.DELETE),
        ("OnWorkflowCompletion/5s", "Failed", "false", Action.DELETE),
        ("OnPodSuccess/5s", "Succeeded", "false", Action.DELETE),
        ("OnPodSuccess/5s", "Failed", "false", Action.LABEL),
        ("OnWorkflowSuccess/5s", "Succeeded", "false", Action.LABEL),
        ("", "Succeeded", "false", Action.LABEL),
        ("OnPodCompletion/5s", "Succeeded", "true", Action.KEEP),
        ("OnPodCompletion/5s", "Running", "false", Action.KEEP),
    ],
)
def test_orphans_follow_their_annotation(annotation, phase, completed, action):
    orphan = step(
        workflow(), phase=phase, annotations={POD_GC_STRATEGY: annotation}, labels={COMPLETED: completed}
    )
    assert verdict(orphan, ARGO).action is action


def test_a_namesake_workflow_is_not_the_owner():
    assert verdict(step(workflow(strategy=None)), ARGO, workflow(phase="Succeeded")).action is Action.LABEL


def test_a_retry_takes_the_label_off():
    flow = workflow(strategy="OnWorkflowCompletion", phase="")
    assert verdict(marked(step(flow), NOW - DAY), ARGO, flow).write is UNMARK


def test_the_workflow_is_to_be_confirmed_before_a_write():
    flow = workflow()
    world = World(flow)
    world.decide(step(flow), policy(EAGER))
    assert {record.uid for _, record in world.view.to_confirm} == {flow["metadata"]["uid"]}
