"""What rules answer, and what `decide()` makes of their answers."""

import math
from enum import StrEnum
from typing import NamedTuple

import msgspec

from policies.base.causes import Cause
from policies.records.jobs import AnyJob
from policies.records.marks import Mark, Markable
from policies.records.pod import Pod
from policies.spec.writes import Write


class Action(StrEnum):
    """What the claiming rule does in the end."""

    KEEP = "keep"
    LABEL = "label"  # gives it its owner's own label, as Argo's `completed`
    DELETE = "delete"
    EVICT = "evict"
    FORCE_DELETE = "force-delete"
    FAIL_JOB = "fail-job"

    @property
    def done(self) -> str:
        """What has then happened to the object."""
        return {"evict": "evicted", "force-delete": "force-deleted", "fail-job": "failed with its Job"}.get(
            self, "deleted"
        )


class Skip(msgspec.Struct, frozen=True, gc=False):
    """The rule does not claim the pod."""

    reason: str
    again: float | None = None  # when time alone may change that
    protection: str | None = None  # the key of the protection that spares it


class Hold(msgspec.Struct, frozen=True, gc=False):
    """The rule claims the pod, and it stays."""

    cause: Cause
    reason: str
    again: float | None = None
    write: Write | None = None  # a patch that its owner is owed
    mark: Mark | None = None  # the mark that it is to carry meanwhile


class Wait(NamedTuple):
    seconds: float
    start: float | None = None  # None counts from the label
    clock: str = "the label"  # what `start` is, in words

    @classmethod
    def after(cls, record: Markable, end: float | None, seconds: float, clock: str) -> "Wait":
        """From the end of the pod or its owner. One before the pod's creation comes from a wrong clock."""
        return cls(seconds) if end is None or end < record.created else cls(seconds, end, clock)

    def until(self, labelled: float) -> float:
        return (labelled if self.start is None else self.start) + self.seconds


class Together(NamedTuple):
    """The job that a write deletes or fails, and the pods that go with it."""

    job: AnyJob
    pods: tuple[Pod, ...]
    unstored: tuple[Pod, ...] = ()  # those of them that the archive must have first, and has not


class Removal(msgspec.Struct, frozen=True):
    """The rule claims the pod, and it goes after the wait."""

    write: Write
    reason: str
    wait: Wait
    restart_before: float | None = None  # a label older than this no longer counts
    grace: float | None = None
    limited: bool = True  # False where the limits were already charged, as for a gang's victims
    together: Together | None = None
    others: tuple[Wait, ...] = ()  # the waits of those pods
    behind: Hold | None = None  # why one of them holds it back, should it be due


Answer = Skip | Hold | Removal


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
    together: Together | None = None
    dry_runs: "tuple[Verdict, ...]" = ()  # of the dry-run rules that claim the pod
    closes: float = math.inf  # the write must not be sent from then on

    @property
    def removal_time(self) -> float | None:
        return None if self.action in (Action.KEEP, Action.LABEL) else self.due


UNCLAIMED = Verdict(Action.KEEP, "no rule claims it", cause=Cause.UNCLAIMED)
