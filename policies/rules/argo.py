"""`argo` does with a workflow's pods what its `podGC` says, also where Argo itself has lost track.

Argo cannot see a pod labelled `completed=true`, so that label goes only on pods that stay.
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args

import msgspec

from policies.base.causes import Cause
from policies.base.durations import parse_go_duration
from policies.base.syntax import is_label_value
from policies.owners.argo import COMPLETE, has_argos_label, release, workflow_of
from policies.owners.guard import owner_hold
from policies.records.pod import Pod
from policies.records.workflow import (
    COMPLETED,
    COMPONENT,
    ENDED_PHASES,
    INSTANCE_ID,
    POD_GC_STRATEGY,
    WORKFLOW,
    WORKFLOW_LABEL,
    PodGC,
    Workflow,
)
from policies.spec.advice import Advice
from policies.spec.keys import Duration, Section, doc
from policies.spec.policy import Rule
from policies.spec.problems import LABEL_VALUE, Problems
from policies.spec.rule_kind import Case, Pods, RuleKind, Traits
from policies.spec.verdict import Answer, Hold, Removal, Skip, Verdict, Wait
from policies.spec.writes import DELETE

_NOT_ARGOS = Skip("it is not a Workflow's pod")
Strategy = Literal["OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess"]


def _deletes(strategy: str, workflow_phase: str, pod_phase: str) -> bool | None:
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


def _kept(case: Case[Pod], why: str) -> Answer:
    """Holds a pod that podGC keeps until it has Argo's `completed` label, or admission has refused that."""
    pod = case.record
    if (has_argos_label(pod) or pod.uid in case.view.cluster.marks.refuses_labels) and not release(pod):
        return Skip(why)
    return Hold(Cause.RETAINED, why, write=COMPLETE)


def _annotated(pod: Pod) -> tuple[str, str]:
    """The strategy and the delay, Argo's global one included, as they were when the pod was made."""
    strategy, _, delay = pod.annotations.get(POD_GC_STRATEGY, "").partition("/")
    return strategy, delay


def _delay(body: "Argo", pod: Pod, pod_gc: PodGC) -> float:
    asked = (str(pod_gc.delete_delay_duration), _annotated(pod)[1])
    return next((delay for delay in map(parse_go_duration, asked) if delay is not None), body.delay)


def _orphan(body: "Argo", case: Case[Pod]) -> Answer:
    """The annotation omits the selector, but a pod that the selector spared has Argo's label by now."""
    pod = case.record
    strategy = _annotated(pod)[0]
    if not has_argos_label(pod) and _deletes(strategy, "Error", pod.phase):
        reason = f"its workflow is gone, and had podGC {strategy}"
        return Removal(DELETE, reason, Wait(_delay(body, pod, PodGC())))
    return _kept(case, "its workflow is gone, and no podGC is known to delete it")


def _removal(pod: Pod, reason: str, delay: float, workflow: Workflow) -> Removal:
    return Removal(DELETE, reason, Wait.after(pod, workflow.finished_at, delay, "the workflow's end"))


def _by_pod_gc(body: "Argo", case: Case[Pod], workflow: Workflow) -> Answer:
    pod, pod_gc = case.record, workflow.pod_gc or PodGC()
    strategy = pod_gc.strategy or body.default_strategy or ""
    unknown = (
        f"the strategy {strategy!r} is unknown" if strategy and strategy not in get_args(Strategy) else None
    )
    if problem := workflow.pod_gc_problem or unknown:
        why = f"its workflow's podGC is malformed: {problem}"
        return Skip(why) if has_argos_label(pod) else Hold(Cause.MALFORMED, why)
    if not strategy:
        return _kept(case, "its workflow has no podGC strategy")
    # Argo matches the selector while the pod still has `completed=false`.
    if pod_gc.label_selector and not pod_gc.label_selector.matches({**pod.labels, COMPLETED: "false"}):
        return _kept(case, "podGC's selector does not match it")
    match _deletes(strategy, workflow.phase, pod.phase):
        case True:
            return _removal(pod, f"{pod.phase}, podGC {strategy}", _delay(body, pod, pod_gc), workflow)
        case False:
            return _kept(case, f"podGC {strategy} keeps it")
        case None:
            reason = f"podGC {strategy} waits for the workflow to end"
            return Hold(Cause.OWNER_NOT_DONE, reason, write=release(pod))


class Argo(RuleKind[Pod], Section, frozen=True, kw_only=True):
    traits = Traits(
        key="argo",
        doc="Cleans up as each workflow's podGC says.",
        removal=DELETE,
        removes=Pods.FINISHED,
        owners=(WORKFLOW,),
        setting="podGC",
    )

    delay: Annotated[Duration, doc("The wait, where the workflow names none.")] = 5.0
    default_strategy: Annotated[
        Strategy | None, doc("For workflows with no podGC strategy.", may_be_blank=True)
    ] = None
    # None takes every instance's pods; "" those of the controller that has no ID.
    instance_id: Annotated[str | None, doc("Only this Argo instance's pods.")] = msgspec.field(
        default=None, name="instanceID"
    )

    def skips(self, record: Pod, now: float) -> Skip | None:
        if not record.owners or record.owners[0].kind != WORKFLOW or WORKFLOW_LABEL not in record.labels:
            return _NOT_ARGOS
        if self.instance_id is not None and record.labels.get(INSTANCE_ID, "") != self.instance_id:
            return Skip("it belongs to another Argo instance")
        if not record.finished and has_argos_label(record):
            return Skip("it still runs, and Argo is finished with it")
        return None

    def answer(self, case: Case[Pod]) -> Answer:
        pod = case.record
        if not pod.finished:
            return Hold(Cause.OWNER_NOT_DONE, "it is a workflow's pod, and has not finished")
        if hold := owner_hold(case):
            return hold
        if pod.terminating:
            return Hold(Cause.TERMINATING, "Argo's finalizer holds up its deletion", write=release(pod))
        workflow = workflow_of(pod, pod.owners[0], case.view)
        if workflow is None:
            return _orphan(self, case)
        if COMPONENT in pod.labels:
            return _removal(pod, "the agent of a complete workflow", self.delay, workflow)
        return _by_pod_gc(self, case, workflow)

    def frees(self, record: Pod) -> bool:
        return release(record) is not None

    def always_claims(self, record: Pod) -> bool:
        return not (self.skips(record, record.created) or has_argos_label(record))

    def problems(self) -> Problems:
        if not is_label_value(self.instance_id or ""):
            yield ("instanceID",), f"`instanceID` must be {LABEL_VALUE}"

    def shadowed_by(self, earlier: RuleKind[Any]) -> bool:
        if not isinstance(earlier, Argo):
            return super().shadowed_by(earlier)
        return (
            earlier.instance_id in (None, self.instance_id)
            and earlier.default_strategy == self.default_strategy
        )

    def advice(self, rule: Rule, record: Pod, verdict: Verdict) -> Iterable[Advice]:
        if verdict.cause is Cause.RETAINED:
            yield Advice(
                "Its workflow's `podGC` keeps it. "
                "Once it has Argo's label, a later `finished` rule can claim it."
            )
