"""`live` evicts pods that have not finished, once they have matched for long enough."""

from functools import partial

from policies.conditions import describe, unmet_by_node, unmet_by_pod
from policies.file.schema import Live
from policies.pacing import pace
from policies.records.pod import Pod
from policies.recovery import last_recovery
from policies.rules.base import Case
from policies.verdict import Action, Answer, Pass, Removal, Wait

_FINISHED = Pass("it has finished")
_GATED = Pass("it waits behind a scheduling gate")


def passes(body: Live, pod: Pod, now: float) -> Pass | None:
    if pod.finished:
        return _FINISHED
    return _GATED if pod.spec.gated else unmet_by_pod(body, pod, now)


def answer(body: Live, case: Case) -> Answer:
    pod = case.pod
    if unmet := unmet_by_node(body, pod, case.view):
        return unmet
    return Removal(
        Action.EVICT,
        describe(body, pod),
        Wait(body.after, clock="it was first seen to match"),
        restart_before=last_recovery(body, pod, case.view),
        gate=partial(pace, pod, case.view, case.now),
        grace=body.grace_period,
    )
