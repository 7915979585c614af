"""The state machine between a verdict and the server's acceptance of its write.

`policies/decision/marking.py` says which write comes next: the label, then the removal. This says whether
it may be sent now, given how the last one went. The state lives in memory, and losing it loses no work.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from policies.base.causes import Cause
from policies.records.base import Record
from policies.records.marks import Mark, Markable
from policies.spec.verdict import Verdict
from policies.spec.writes import MARK, Write

# A conflict's cause is nearly always an event on its way. If none comes, the write is tried again.
EVENT_COMES_WITHIN = 5.0
_FREE_REPEATS = 3
_LONGEST_REPEAT_WAIT = 300.0


class State(Enum):
    READY = auto()  # the write may be sent
    REMOVED = auto()  # the server has accepted the removal, and the watch has yet to show that
    OUTDATED = auto()  # the server has a newer object than the one that was judged
    RETRYING = auto()  # the write failed, and is backing off
    BUDGET = auto()  # a disruption budget refused the eviction
    CONTESTED = auto()  # something keeps undoing the same patch
    LABEL_STUCK = auto()  # admission does not let the label come off


class Event(Enum):
    # Answers from the server.
    PATCHED = auto()
    REMOVAL_ACCEPTED = auto()
    CONFLICT = auto()
    FAILED = auto()
    BUDGET_REFUSAL = auto()
    UNMARK_REFUSED = auto()
    # Noticed at the next decision.
    PATCH_UNDONE = auto()
    NEW_VERSION = auto()
    OTHER_WRITE = auto()  # the verdict now asks for a different one
    TIMEOUT = auto()


# An event that a state does not list changes nothing.
TRANSITIONS = {
    State.READY: {
        Event.PATCHED: State.READY,
        Event.REMOVAL_ACCEPTED: State.REMOVED,
        Event.CONFLICT: State.OUTDATED,
        Event.FAILED: State.RETRYING,
        Event.BUDGET_REFUSAL: State.BUDGET,
        Event.UNMARK_REFUSED: State.LABEL_STUCK,
        Event.PATCH_UNDONE: State.CONTESTED,
    },
    State.REMOVED: {Event.NEW_VERSION: State.READY},
    State.OUTDATED: {Event.NEW_VERSION: State.READY, Event.TIMEOUT: State.READY},
    State.RETRYING: {Event.TIMEOUT: State.READY},
    State.BUDGET: {Event.TIMEOUT: State.READY},
    State.CONTESTED: {Event.OTHER_WRITE: State.READY, Event.TIMEOUT: State.READY},
    State.LABEL_STUCK: {Event.OTHER_WRITE: State.READY, Event.NEW_VERSION: State.READY},
}
# How the states show in metrics.
CAUSES = {State.RETRYING: Cause.REFUSED, State.BUDGET: Cause.BUDGET, State.CONTESTED: Cause.REFUSED}


class _Patch(NamedTuple):
    """The last patch that the server accepted."""

    write: Write
    mark: Mark | None  # what it left on the object
    repeats: int  # times in a row that it had to be made again
    repeatable: float  # when it may be made again, so that a tug of war with another controller dies down


@dataclass(slots=True)
class Attempts:
    """The writes to one object."""

    incarnation: object  # they start afresh when this changes
    seen: float  # monotonic; the object was cached by then
    state: State = State.READY
    # The object's version and the write with which the state was entered, and when it times out.
    version: str = ""
    write: Write | None = None
    until: float | None = None
    failures: int = 0  # in a row
    reported: tuple[str, ...] = ()  # the dry-run slots whose removal has been logged
    _patch: _Patch | None = None

    def on(self, event: Event, record: Record, write: Write | None, until: float | None = None) -> None:
        if state := TRANSITIONS[self.state].get(event):
            self.state, self.version, self.write, self.until = state, record.version, write, until

    def patched(self, record: Markable, verdict: Verdict, now: float) -> None:
        assert verdict.write
        repeats = self._patch.repeats + 1 if self._patch and self._is_repeat(record, verdict.write) else 0
        excess = min(repeats - _FREE_REPEATS, 10)
        wait = min(2.0**excess, _LONGEST_REPEAT_WAIT) if excess >= 0 else 0.0
        self._patch = _Patch(verdict.write, verdict.mark, repeats, now + wait)
        self.on(Event.PATCHED, record, verdict.write)

    def advance(self, record: Markable, write: Write, now: float) -> State:
        """Applies the events that a new decision shows."""
        if self.state is not State.READY:
            if record.version != self.version:
                self.on(Event.NEW_VERSION, record, write)
            if write is not self.write:
                self.on(Event.OTHER_WRITE, record, write)
            if self.until is not None and now >= self.until:
                self.on(Event.TIMEOUT, record, write)
        if self._patch and now < self._patch.repeatable and self._is_repeat(record, write):
            self.on(Event.PATCH_UNDONE, record, write, self._patch.repeatable)
        return self.state

    def _is_repeat(self, record: Markable, write: Write) -> bool:
        last = self._patch
        return last is not None and write is last.write and not (write is MARK and record.mark == last.mark)
