"""What a change of policy means for an object, for `plan --against` and the widening brake."""

from enum import StrEnum

from policies.base.words import counted
from policies.decision.decide import Trace, decide
from policies.records.base import Record
from policies.records.marks import Markable
from policies.spec.policy import Policy
from policies.spec.verdict import Action, Verdict
from policies.store.view import View


class Change(StrEnum):
    REMOVED = "newly-removed"
    SOONER = "sooner"
    LATER = "later"
    SPARED = "newly-spared"


def change_of(before: Verdict, after: Verdict, at: float) -> Change | None:
    old, new = before.removal_time, after.removal_time
    if old is None:
        return None if new is None else Change.REMOVED
    if new is None:
        return Change.SPARED
    old, new = max(old, at), max(new, at)
    return None if old == new else Change.SOONER if new < old else Change.LATER


def handed_on(
    pod: Record, first: Verdict, view: View, policy: Policy, at: float, trace: Trace | None = None
) -> Verdict | None:
    """The removal, if any, that follows a `label` verdict. That label hands the pod on to later rules."""
    if first.action is not Action.LABEL or first.write is None or not isinstance(pod, Markable):
        return None
    then = decide(first.write.foreseen(pod, view.cluster.name), view, policy, at, trace)
    return None if then.removal_time is None else then


def foresee_fate(record: Record, view: View, policy: Policy, at: float) -> Verdict:
    verdict = decide(record, view, policy, at)
    return handed_on(record, verdict, view, policy, at) or verdict


def widens(before: Verdict, after: Verdict, at: float) -> bool:
    return change_of(before, after, at) in (Change.REMOVED, Change.SOONER)


def braked_reason(count: int, policy: Policy) -> str:
    removed = counted(count, "object")
    return f"the policy removes {removed} anew or sooner; `brakes.widening` allows {policy.brakes.widening:,}"
