"""One decision on one object, with what this process remembers of its earlier attempts."""

from dataclasses import dataclass
from typing import NamedTuple

from policies.records.base import Record
from policies.records.pod import Mark, Pod
from policies.verdict import Cause, Verdict, Write
from policies.view import View

_FREE_REPEATS = 3
_LONGEST_REPEAT_WAIT = 300.0


class Patched(NamedTuple):
    """The last patch that the server accepted."""

    write: Write
    mark: Mark | None  # what it left on the pod
    at: float
    repeats: int  # times in a row that it had to be made again

    def undone(self, pod: Record, write: Write | None) -> bool:
        """Whether `write` would only make it again."""
        intact = write is Write.MARK and isinstance(pod, Pod) and pod.mark == self.mark
        return write is self.write and not intact

    @property
    def repeatable(self) -> float:
        """When it may be made again, so that a tug of war with another controller dies down."""
        excess = min(self.repeats - _FREE_REPEATS, 10)
        return self.at + min(2.0**excess, _LONGEST_REPEAT_WAIT) if excess >= 0 else 0.0


@dataclass(slots=True)
class Progress:
    """What this process knows of its attempts on one object. Losing it loses no work."""

    seen: float  # monotonic; the object was cached by then
    spent: str = ""  # the version last written to; it is not tried again until `not_before` (0: never)
    not_before: float = 0.0
    held_back: Cause | None = None
    failures: int = 0
    labelled: tuple[float, float] | None = None  # a mark's `since`, and when the server had stored it
    patched: Patched | None = None
    unmark_refused: str = ""  # the version from which the label could not be taken off
    reported: tuple[str, ...] = ()  # the dry-run slots whose removal has been logged


class Step(NamedTuple):
    record: Record
    verdict: Verdict
    view: View
    now: float
    progress: Progress
