"""`argo` does with a workflow's pods what its `podGC` says, also where Argo itself has lost track.

Argo cannot see a pod labelled `completed=true`, so that label goes only on pods that stay.
"""

from typing import get_args

from policies.durations import parse_go_duration
from policies.file.schema import Argo, Strategy
from policies.owners.argo import has_argos_label, workflow_of
from policies.owners.guard import owner_hold
from policies.records.pod import Pod
from policies.records.workflow import (
    COMPLETED,
    COMPONENT,
    ENDED_PHASES,
    INSTANCE_ID,
    POD_GC_STRATEGY,
    STATUS_FINALIZER,
    WORKFLOW,
    WORKFLOW_LABEL,
    PodGC,
    Workflow,
)
from policies.rules.base import Case
from policies.verdict import Action, Answer, Cause, Hold, Pass, Removal, Wait, Write

_NOT_ARGOS = Pass("it is not a Workflow's pod")
_STRATEGIES = get_args(Strategy)


def passes(body: Argo, pod: Pod, now: float) -> Pass | None:
    if not pod.owners or pod.owners[0].kind != WORKFLOW or WORKFLOW_LABEL not in pod.labels:
        return _NOT_ARGOS
    if body.instance_id is not None and pod.labels.get(INSTANCE_ID, "") != body.instance_id:
        return Pass("it belongs to another Argo instance")
    if not pod.finished and has_argos_label(pod):
        return Pass("it still runs, and Argo is finished with it")
    return None


def deletes(strategy: str, workflow_phase: str, pod_phase: str) -> bool | None:
    """Whether a strategy deletes a finished pod. None while that is open."""
    ended = workflow_phase in ENDED_PHASES
    match strategy:
        case "OnPodCompletion":
            return True
        case "OnPodSuccess":
            return pod_phase == "Succeeded"
        case "OnWorkflowCompletion":
            return True if ended else None
        case "OnWorkflowSuccess":
            return workflow_phase == "Succeeded" if ended else None
        case _:
            return False


def _kept(pod: Pod, why: str) -> Answer:
    if has_argos_label(pod) and STATUS_FINALIZER not in pod.finalizers:
        return Pass(why)
    return Hold(Cause.RETAINED, why, write=Write.COMPLETE)


def _annotated(pod: Pod) -> tuple[str, str]:
    """The strategy and the delay, Argo's global one included, as they were when the pod was made."""
    strategy, _, delay = pod.annotations.get(POD_GC_STRATEGY, "").partition("/")
    return strategy, delay


def _delay(body: Argo, pod: Pod, pod_gc: PodGC) -> float:
    asked = (str(pod_gc.delete_delay_duration), _annotated(pod)[1])
    return next((delay for delay in map(parse_go_duration, asked) if delay is not None), body.delay)


def _orphan(body: Argo, pod: Pod) -> Answer:
    """The annotation omits the selector, but a pod that the selector spared has Argo's label by now."""
    strategy = _annotated(pod)[0]
    if not has_argos_label(pod) and deletes(strategy, "Error", pod.phase):
        reason = f"its workflow is gone, and had podGC {strategy}"
        return Removal(Action.DELETE, reason, Wait(_delay(body, pod, PodGC())))
    return _kept(pod, "its workflow is gone, and no podGC is known to delete it")


def _removal(pod: Pod, reason: str, delay: float, workflow: Workflow) -> Removal:
    return Removal(Action.DELETE, reason, Wait.after(pod, workflow.finished_at, delay, "the workflow's end"))


def _by_pod_gc(body: Argo, pod: Pod, workflow: Workflow) -> Answer:
    pod_gc = workflow.pod_gc or PodGC()
    strategy = pod_gc.strategy or body.default_strategy or ""
    unknown = f"the strategy {strategy!r} is unknown" if strategy and strategy not in _STRATEGIES else None
    if problem := workflow.pod_gc_problem or unknown:
        why = f"its workflow's podGC is malformed: {problem}"
        return Pass(why) if has_argos_label(pod) else Hold(Cause.MALFORMED, why)
    if not strategy:
        return _kept(pod, "its workflow has no podGC strategy")
    # Argo puts the selector to pods that it has not labelled yet.
    if pod_gc.label_selector and not pod_gc.label_selector.matches({**pod.labels, COMPLETED: "false"}):
        return _kept(pod, "podGC's selector does not match it")
    match deletes(strategy, workflow.phase, pod.phase):
        case True:
            return _removal(pod, f"{pod.phase}, podGC {strategy}", _delay(body, pod, pod_gc), workflow)
        case False:
            return _kept(pod, f"podGC {strategy} keeps it")
        case None:
            release = Write.RELEASE if STATUS_FINALIZER in pod.finalizers else None
            return Hold(
                Cause.OWNER_NOT_DONE, f"podGC {strategy} waits for the workflow to end", write=release
            )


def answer(body: Argo, case: Case) -> Answer:
    pod = case.pod
    if not pod.finished:
        return Hold(Cause.OWNER_NOT_DONE, "it is a workflow's pod, and has not finished")
    if hold := owner_hold(pod, case.view, case.policy):
        return hold
    if pod.terminating:
        return Hold(Cause.TERMINATING, "Argo's finalizer holds up its deletion", write=Write.RELEASE)
    workflow = workflow_of(pod, pod.owners[0], case.view)
    if workflow is None:
        return _orphan(body, pod)
    if COMPONENT in pod.labels:
        return _removal(pod, "the agent of a complete workflow", body.delay, workflow)
    return _by_pod_gc(body, pod, workflow)
