"""From a verdict on an object to its one write: the waits, the checks, and what each answer means."""

import time
from abc import abstractmethod
from typing import NamedTuple

from controller.kube.errors import ApiError, BudgetRefusal, Conflict, KubeError, NotFound, Withheld
from controller.reconcile.gate import GATE
from controller.reconcile.hub import Hub
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.rehearsal import rehearse
from controller.reconcile.requests import Request
from controller.reconcile.step import Progress, Step
from controller.report.audit import audit
from policies.records.base import Record, Source
from policies.times import earlier
from policies.verdict import Cause, Verdict, Write
from policies.view import View
from queues.quota import Limit

_TRIES_BEFORE_GIVING_UP = 5
_LONGEST_BUDGET_WAIT = 60.0
# A conflict's cause is nearly always an event on its way. If none comes, the write is tried again.
_EVENT_COMES_WITHIN = 5.0


def may_have_happened(error: KubeError) -> bool:
    """Only a clear no says that a write was not made."""
    return not isinstance(error, BudgetRefusal) and not (isinstance(error, ApiError) and error.code < 500)


class Wait(NamedTuple):
    """Why a write is not made now. Without `until`, an event ends the wait."""

    until: float | None = None
    cause: Cause | None = None


class Sweeper(Reconciler[str]):
    """Reconciles the records of one source, each by its own verdict."""

    def __init__(self, hub: Hub, name: str, workers: int, source: Source[Record]) -> None:
        super().__init__(hub, name, workers)
        self.source = source
        self._progress: dict[str, tuple[object, Progress]] = {}

    @abstractmethod
    def decide(self, record: Record, view: View, now: float) -> Verdict: ...

    @abstractmethod
    async def perform(self, step: Step) -> None:
        """Makes the verdict's write, through `attempt`."""

    def incarnation(self, record: Record) -> object:
        """Progress starts afresh when this changes."""
        return record.uid

    def limits(self, step: Step) -> list[Limit]:
        return []

    def decided(self, key: str, verdict: Verdict, now: float, held_back: Cause | None) -> None:
        """Hears of every decision."""

    async def checking(self, step: Step, checked: set[str]) -> bool:
        """Any further read that the write needs. True if one was made; `checked` lasts until the write."""
        return False

    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None:
        if source is self.source:
            if key in self.hub.cluster.tables[source].records:
                self.wake(key, urgent=urgent)
            else:
                self.forget(key)

    def policy_changed(self) -> None:
        if table := self.hub.cluster.tables.get(self.source):
            self.wake_all(table.records)

    def forget(self, key: str) -> None:
        super().forget(key)
        self._progress.pop(key, None)

    def judge(self, key: str) -> bool:
        return self._next_step(key) is not None

    async def write(self, key: str) -> None:
        has_token, checked = False, set[str]()
        # Whatever takes time is followed by a new decision, so the one that is acted on is current.
        while step := self._next_step(key):
            if not has_token:
                has_token = True
                if await self.throttled():
                    continue
            if self._rests_on_owner(step) and await self.confirming(step.view, step.progress.seen):
                continue
            if not await self.checking(step, checked):
                await self.perform(step)
                return

    async def attempt(self, step: Step, request: Request) -> bytes | KubeError:
        """Sends the request, reports it, and arranges what follows from the answer."""
        record, verdict, _, _, progress = step
        write, policy, limits = verdict.write or "", self.hub.active.hash, self.limits(step)
        receipt = self.hub.quota.take(limits)
        outcome: bytes | KubeError
        try:
            outcome = await self.send(request, lambda: self._stands(step), record)
            result = "ok"
            progress.spent, progress.not_before, progress.held_back, progress.failures = (
                record.version,
                0,
                None,
                0,
            )
            self.settle(record.key)
            self.writing.forget(record.key)
        except Withheld:
            self.hub.quota.refund(receipt)
            raise
        except KubeError as error:
            outcome, result = error, self._after_failure(step, error)
            if not may_have_happened(error):
                self.hub.quota.refund(receipt)
        self.hub.metrics.writes.labels(write, result).inc()
        audit(write, record, verdict, policy, result, outcome if isinstance(outcome, KubeError) else None)
        return outcome

    def overtaken(self, step: Step) -> None:
        """The server has a newer object than the one that was judged: its event brings a new decision."""
        step.progress.spent, step.progress.not_before = step.record.version, time.time() + _EVENT_COMES_WITHIN
        self.unsettled.add(step.record.key)
        self.wake(step.record.key, urgent=True)

    def _after_failure(self, step: Step, error: KubeError) -> str:
        key, progress = step.record.key, step.progress
        if isinstance(error, NotFound | Conflict):
            self.overtaken(step)
            return "gone" if isinstance(error, NotFound) else "conflict"
        progress.spent, progress.failures = "", progress.failures + 1
        self.wake(key, urgent=False)
        if isinstance(error, BudgetRefusal):
            progress.not_before = time.time() + min(2.0 ** min(progress.failures, 10), _LONGEST_BUDGET_WAIT)
            progress.held_back = Cause.BUDGET
            self.settle(key)
            return "budget"
        progress.not_before, progress.held_back = time.time() + self.writing.retry(key), Cause.REFUSED
        self.hub.metrics.errors.labels(self.name, type(error).__name__).inc()
        if progress.failures < _TRIES_BEFORE_GIVING_UP:
            self.unsettled.add(key)
        else:
            self.unsettled.discard(key)
            self.given_up[key] = str(error)
        return "unknown" if may_have_happened(error) else "refused"

    def _stands(self, step: Step) -> bool:
        """Whether the object and its owners are still the ones judged. A request can wait to go out."""
        owners = step.view.to_confirm if self._rests_on_owner(step) else []
        tables = self.hub.cluster.tables
        return all(
            source in tables and tables[source].records.get(record.key) is record
            for source, record in ((self.source, step.record), *owners)
        ) and all(self.hub.confirmations.holds(owner, step.progress.seen) for _, owner in owners)

    def _rests_on_owner(self, step: Step) -> bool:
        return step.verdict.write is not Write.UNMARK

    def _progress_of(self, record: Record) -> Progress:
        incarnation, known = self.incarnation(record), self._progress.get(record.key)
        if known is None or known[0] != incarnation:
            known = self._progress[record.key] = incarnation, Progress(time.monotonic())
        return known[1]

    def _next_step(self, key: str) -> Step | None:
        """Decides, and returns the step if its write is to be made now."""
        table = self.hub.cluster.tables.get(self.source)
        record = table.records.get(key) if table else None
        if record is None:
            self.forget(key)
            return None
        now, view = time.time(), View(self.hub.cluster)
        verdict = self.decide(record, view, now)
        step, wait = None, Wait()
        if verdict.write or verdict.rehearsals or view.to_confirm or key in self.hub.cluster.remembered:
            step = Step(record, verdict, view, now, self._progress_of(record))
            if rehearse(self.hub, step):
                self.wake(key, urgent=False)
        if step is None or verdict.write is None or self.hub.active.rehearsing:
            step = None
            self.settle(key)
        elif (waiting := self._wait(step)) is not None:
            step, wait = None, waiting
        again = earlier(verdict.again, wait.until)
        self.follow(key, view, None if again is None else again - now)
        self.decided(key, verdict, now, wait.cause)
        return step

    def _wait(self, step: Step) -> Wait | None:
        record, verdict, view, now, progress = step
        if not self.hub.gate.admits(record):
            view.reads.append(GATE)
            return Wait(cause=Cause.SYNCING)
        if verdict.write is Write.UNMARK and progress.unmark_refused == record.version:
            self.settle(record.key)
            return Wait()
        if progress.spent == record.version and not progress.not_before:
            return Wait()
        if now < progress.not_before and progress.spent in ("", record.version):
            return Wait(progress.not_before, progress.held_back)
        if (last := progress.patched) and last.undone(record, verdict.write) and now < last.repeatable:
            self.settle(record.key)
            return Wait(last.repeatable, Cause.REFUSED)
        if verdict.write is not Write.MARK and verdict.after_label and verdict.mark and progress.labelled:
            # The notice runs from when people could see the label, a little after its `since`.
            since, stored = progress.labelled
            if since == verdict.mark.since and now < stored + verdict.after_label:
                return Wait(stored + verdict.after_label)
        if self.parked(record.key, self.limits(step)):
            self.settle(record.key)
            return Wait(cause=Cause.LIMIT)
        if self._rests_on_owner(step) and self.awaits_owner_event(view, progress.seen):
            self.unsettled.add(record.key)
            return Wait(now + _EVENT_COMES_WITHIN, Cause.SYNCING)
        return None
