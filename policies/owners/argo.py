"""Argo Workflows. A pod removed before its node's outcome is stored fails the step, or runs it twice."""

from collections.abc import Iterator

from policies.base.causes import Cause
from policies.records.base import OwnerRef
from policies.records.pod import Pod
from policies.records.workflow import (
    COMPLETED,
    COMPONENT,
    NODE_ID,
    NODE_NAME,
    STATUS_FINALIZER,
    WORKFLOW,
    WORKFLOWS,
    Workflow,
    digest,
)
from policies.spec.rule_kind import Case
from policies.spec.verdict import Hold, Wait
from policies.spec.writes import Write
from policies.store.topics import Part
from policies.store.view import View

# Argo may be reconciling a copy of the workflow that is older than the one podsweep saw, and would then
# create the pod again. Its own cleanup waits this long for the same reason.
RUNNING_NOTICE = 5.0
# The same holds just after completion. `finishedAt` is set before the write, which a busy server may take
# this long to store.
JUST_FINISHED = 60.0


COMPLETE = Write(
    "complete",
    "gives it Argo's `completed` label",
    unmarks=True,
    labels={COMPLETED: "true"},
    drops_finalizer=STATUS_FINALIZER,
)
RELEASE = Write("release", "takes Argo's finalizer off", drops_finalizer=STATUS_FINALIZER)


def release(pod: Pod) -> Write | None:
    """Safe only once the owner guard has let the pod go."""
    return RELEASE if STATUS_FINALIZER in pod.finalizers else None


def workflow_of(pod: Pod, ref: OwnerRef, view: View) -> Workflow | None:
    # `argo retry` sets a workflow running again, with the same UID, pod names and node IDs.
    return view.owner(WORKFLOWS, pod.namespace, ref, can_resume=True)


def fnv1a(text: str) -> int:
    value = 0x811C9DC5
    for byte in text.encode():
        value = ((value ^ byte) * 0x01000193) & 0xFFFFFFFF
    return value


def node_id(pod: Pod, workflow_name: str) -> str:
    """Empty, which is no node's ID, for a pod that is no step."""
    if NODE_ID in pod.annotations:
        return pod.annotations[NODE_ID]
    name = pod.annotations.get(NODE_NAME, "")
    return name if name in ("", workflow_name) else f"{workflow_name}-{fnv1a(name)}"


def still_reads(pod: Pod, ref: OwnerRef, view: View) -> str | None:
    workflow = workflow_of(pod, ref, view)
    if workflow is None:
        return None
    component = pod.labels.get(COMPONENT)
    if component not in (None, "agent"):
        return f"it is the {component} pod of {ref}, which only Argo may remove"
    if workflow.complete:
        return None
    if component:
        return f"it is the agent of {ref}, which is not complete"
    if workflow.nodes_problem:
        return f"{ref} is not complete, and {workflow.nodes_problem}"
    node = digest(node_id(pod, workflow.name))
    view.reads.append(Part(workflow.uid, node))
    return None if workflow.has_fulfilled(node) else f"{ref} has not stored this step's outcome yet"


def still_runs(pod: Pod, ref: OwnerRef, view: View) -> str | None:
    workflow = workflow_of(pod, ref, view)
    return f"{ref} is not complete" if workflow and not workflow.complete else None


def has_argos_label(pod: Pod) -> bool:
    return pod.labels.get(COMPLETED) == "true"


def _workflows(pod: Pod, view: View) -> Iterator[Workflow]:
    for ref in pod.owners:
        if ref.kind == WORKFLOW and (workflow := workflow_of(pod, ref, view)):
            yield workflow


def _by_pod_gc(case: Case[Pod]) -> bool:
    return WORKFLOW in case.rule.body.traits.owners


def still_watched(case: Case[Pod]) -> Hold | None:
    """Argo may run a step again whose pod goes against its `podGC`."""
    pod = case.record
    if _by_pod_gc(case) or has_argos_label(pod) or all(each.complete for each in _workflows(pod, case.view)):
        return None
    return Hold(Cause.OWNER_NOT_DONE, "its workflow is not complete, and Argo still watches it")


def margins(case: Case[Pod], labelled: float) -> Iterator[Wait]:
    """Under podGC, a complete workflow's own delay is the margin, as it is for Argo."""
    pod = case.record
    for workflow in _workflows(pod, case.view):
        by_pod_gc = _by_pod_gc(case)
        settled = Wait.after(pod, workflow.finished_at, JUST_FINISHED, "the workflow's end")
        recent = not by_pod_gc and labelled < settled.until(labelled)
        if recent or not workflow.complete:
            yield Wait(RUNNING_NOTICE)
        if workflow.complete and not (by_pod_gc or has_argos_label(pod)):
            yield settled
