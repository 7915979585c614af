"""What a change of policy means for a pod."""

from enum import StrEnum

from policies.spec.verdict import Verdict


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
