"""`finished` deletes Succeeded and Failed pods some time after they ended."""

from policies.conditions import describe, unmet_by_node, unmet_by_pod
from policies.durations import parse_duration
from policies.file.schema import Finished
from policies.names import TTL
from policies.records.pod import Pod
from policies.retention import among_newest
from policies.rules.base import Case
from policies.verdict import Action, Answer, Cause, Hold, Pass, Removal, Wait

_NOT_FINISHED = Pass("it has not finished")


def passes(body: Finished, pod: Pod, now: float) -> Pass | None:
    return unmet_by_pod(body, pod, now) if pod.finished else _NOT_FINISHED


def answer(body: Finished, case: Case) -> Answer:
    pod = case.pod
    if unmet := unmet_by_node(body, pod, case.view):
        return unmet
    try:
        wait = parse_duration(pod.annotations[TTL]) if TTL in pod.annotations else body.after
    except ValueError as error:
        return Hold(Cause.MALFORMED, f"its {TTL} annotation is malformed: {error}")
    if among_newest(body.keep_last, body, case):
        return Hold(Cause.RETAINED, f"it is one of its owner's newest {body.keep_last} (`keepLast`)")
    reason = describe(body, pod)
    if among_newest(body.keep_at_most, body, case) is False:
        reason += f", not one of its owner's newest {body.keep_at_most} (`keepAtMost`)"
        return Removal(Action.DELETE, reason, Wait(0.0))
    if TTL in pod.annotations:
        reason += f", with a {TTL} annotation"
    return Removal(Action.DELETE, reason, Wait.after(pod, pod.ended, wait, "the pod's end"))
