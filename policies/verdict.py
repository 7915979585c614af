"""What rules answer, and what `decide()` makes of their answers."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import msgspec

from policies.records.pod import Mark, Pod


class Action(StrEnum):
    """What the claiming rule does in the end."""

    KEEP = "keep"
    LABEL = "label"  # Argo's `completed` label
    DELETE = "delete"
    EVICT = "evict"


class Write(StrEnum):
    """The one request that is to be made now."""

    MARK = "mark"
    UNMARK = "unmark"
    COMPLETE = "complete"  # Argo's `completed` label on, its finalizer and podsweep's mark off
    RELEASE = "release"  # Argo's finalizer off
    DELETE = "delete"
    EVICT = "evict"


class Cause(StrEnum):
    """Why a pod stays, as a short, bounded word for metrics and summaries."""

    UNCLAIMED = "unclaimed"
    UNTOUCHABLE = "untouchable"
    TERMINATING = "terminating"
    PROTECTED = "protected"
    KEEP_RULE = "keep-rule"
    RETAINED = "retained"
    OWNER_NOT_DONE = "owner-not-done"
    OWNER_UNKNOWN = "owner-unknown"
    NOT_MATCHING = "not-matching"
    OTHER_NAME = "other-name"
    PACING = "pacing"
    EVICTING_DOES_NOT_HELP = "evicting-does-not-help"
    GANG = "gang"
    # Doubt.
    SYNCING = "syncing"
    UNREADABLE = "unreadable"
    MALFORMED = "malformed"
    # Known to the controller alone.
    LIMIT = "limit"
    BUDGET = "disruption-budget"
    REFUSED = "refused"


class Doubt(Exception):
    """Something that the decision needs is not known for sure. The pod stays as it is, label included."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause, self.reason = cause, reason


class Pass(msgspec.Struct, frozen=True, gc=False):
    """The rule does not claim the pod."""

    reason: str
    again: float | None = None  # when time alone may change that
    protected: bool = False


class Hold(msgspec.Struct, frozen=True, gc=False):
    """The rule claims the pod, and it stays."""

    cause: Cause
    reason: str
    again: float | None = None
    write: Write | None = None  # COMPLETE or RELEASE
    mark: Mark | None = None  # the mark that it is to carry meanwhile


class Wait(NamedTuple):
    seconds: float
    start: float | None = None  # None counts from the label
    clock: str = "the label"  # what `start` is, in words

    @classmethod
    def after(cls, pod: Pod, end: float | None, seconds: float, clock: str) -> "Wait":
        """From the end of the pod or its owner. One before the pod's creation comes from a wrong clock."""
        return cls(seconds) if end is None or end < pod.created else cls(seconds, end, clock)

    def until(self, labelled: float) -> float:
        return (labelled if self.start is None else self.start) + self.seconds


class Removal(msgspec.Struct, frozen=True):
    """The rule claims the pod, and it goes after the wait."""

    action: Action
    reason: str
    wait: Wait
    restart_before: float | None = None  # a label older than this no longer counts
    gate: Callable[[float], Hold | None] | None = None  # asked, with the due time, once that has come
    grace: float | None = None
    limited: bool = True  # False where the limits were already charged, as for a gang's victims


Answer = Pass | Hold | Removal


class Verdict(msgspec.Struct, frozen=True, gc=False):
    action: Action
    reason: str
    rule: str | None = None
    cause: Cause | None = None  # set when the pod stays, or is due and held back
    due: float | None = None
    again: float | None = None  # when to look again if nothing changes
    write: Write | None = None
    mark: Mark | None = None  # what MARK writes
    clock: str | None = None  # where `due` comes from, in words
    after_label: float = 0.0  # the least time between label and removal
    grace: float | None = None
    limited: bool = True
    rehearsals: "tuple[Verdict, ...]" = ()  # of the dry-run rules that claim the pod


UNCLAIMED = Verdict(Action.KEEP, "no rule claims it", cause=Cause.UNCLAIMED)
