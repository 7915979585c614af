"""Labels and removes the objects of one target: from each one's verdict to its one write."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from typing import Any, NamedTuple

from controller.archive.archiver import Archiver
from controller.cache.cache import Cache
from controller.cache.confirmations import FRESH_FOR
from controller.kube import requests
from controller.kube.errors import (
    BudgetRefusal,
    Conflict,
    KubeError,
    NotFound,
    Overloaded,
    Refused,
    Withheld,
    may_have_happened,
)
from controller.kube.requests import Request
from controller.reconcile.attempts import CAUSES, EVENT_COMES_WITHIN, Attempts, Event, State
from controller.reconcile.evictions import Evictions
from controller.reconcile.labels import Labels
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.writer import Writer
from controller.telemetry.metrics import Metrics
from controller.telemetry.reporters import Reporter
from policies.base.causes import Cause
from policies.base.times import earlier
from policies.decision.decide import decide
from policies.decision.needs import takes
from policies.decision.standing import grounds_of, needs_last_look
from policies.decision.targets import Target
from policies.records.base import Record, Source
from policies.records.jobs import AnyJob
from policies.records.marks import Markable
from policies.records.pod import PODS, Pod
from policies.spec.limits import Draw
from policies.spec.verdict import Action, Verdict
from policies.spec.writes import EVICT, MARK, UNMARK
from policies.store.mark_memory import REAL
from policies.store.topics import MayWrite
from policies.store.view import View

_TRIES_BEFORE_GIVING_UP = 5
_LONGEST_BUDGET_WAIT = 60.0
_CHANGED_BY_ADMISSION = "admission changed the label"


class _Decision(NamedTuple):
    record: Markable
    verdict: Verdict
    view: View
    now: float
    attempts: Attempts


class _Postponed(NamedTuple):
    """Why a write is not made now. Without `until`, an event ends the wait."""

    until: float | None = None
    cause: Cause | None = None


class ObjectReconciler(Reconciler[str]):
    def __init__(
        self,
        target: Target[Any],
        workers: int,
        cache: Cache,
        writer: Writer,
        metrics: Metrics,
        reporter: Reporter,
        evictions: Evictions,
        archiver: Archiver | None = None,
    ) -> None:
        super().__init__(f"{target.noun}s", workers, cache, writer, metrics)
        self._source: Source[Record] = target.source
        self._cluster, self._reporter, self._evictions = cache.cluster, reporter, evictions
        self._labels, self._archiver = Labels(cache.cluster), archiver
        self._attempts: dict[str, Attempts] = {}

    @staticmethod
    def namespace_of(key: str) -> str:
        return key.partition("/")[0]

    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None:
        if source is not self._source:
            return
        if (record := self._cached(key)) is None:
            self.forget(key)
            return
        self.wake(key, urgent=urgent)
        if urgent and isinstance(record, Markable):
            self._labels.watched(record)

    def policy_changed(self) -> None:
        if takes(self._writer.active.policy, self._source):
            self._cache.watches.require(self._source)
        if table := self._cluster.tables.get(self._source):
            self.wake_all(table.records)

    def forget(self, key: str) -> None:
        super().forget(key)
        self._attempts.pop(key, None)
        self._labels.unwritable.pop(key, None)
        self._reporter.forget(key)
        if self._archiver and self._source is PODS:
            self._archiver.forget(key)

    def failures(self) -> Iterator[str]:
        yield from super().failures()
        for key, why in islice(self._labels.unwritable.items(), 1):
            yield (
                f"the label of {len(self._labels.unwritable)} pod(s) could not be written, and --once has no "
                f"other way to time their wait, such as for {key}: {why}"
            )

    def judge(self, key: str) -> bool:
        return self._decide(key) is not None

    async def write(self, key: str) -> None:
        has_token, tried, read, fresh = False, False, None, 0.0
        # Whatever takes time is followed by a new decision, so the one that is acted on is current.
        while decision := self._decide(key):
            record, verdict, view, _, attempts = decision
            if not has_token:
                has_token = True
                if await self._writer.throttled(record.namespace):
                    continue
            if verdict.write is not UNMARK and await self._cache.confirmations.confirming(
                view, attempts.seen
            ):
                continue
            # What is read afresh, so that a change to any of it calls for another read.
            judged = record.version, verdict.together
            if (verdict.write is EVICT or needs_last_look(verdict)) and (
                read != judged or time.monotonic() > fresh
            ):
                asked = time.monotonic()
                if await self._is_current(record, verdict):
                    read, fresh = judged, asked + FRESH_FOR
                else:
                    self._outdated(decision)
                continue
            if attempts.failures and attempts.write is verdict.write is EVICT and not tried:
                tried = True
                if not await self._would_be_accepted(decision):
                    return
                continue
            if self._archiver and self._archiver.outdates(record, verdict):
                continue
            await self._send(decision)
            return

    # Before the write.

    async def _is_current(self, record: Markable, verdict: Verdict) -> bool:
        if verdict.write is EVICT:
            return await self._evictions.is_current(record)
        return await self._cache.last_look.agrees(record, verdict)

    def _cached(self, key: str) -> Record | None:
        table = self._cluster.tables.get(self._source)
        return table.records.get(key) if table else None

    def _decide(self, key: str) -> _Decision | None:
        """Returns the decision if its write is to be made now."""
        if (record := self._cached(key)) is None:
            self.forget(key)
            return None
        active, now, view = self._writer.active, time.time(), View(self._cluster)
        verdict = decide(record, view, active.policy, now)
        decision, postponed = None, _Postponed()
        if isinstance(record, Markable):
            self._labels.decided(record, verdict, now)
            if isinstance(record, AnyJob) and (record.mark or verdict.rule):
                self._cluster.tables[self._source].used = True  # also if no rule takes its kind any more
            if (
                verdict.write
                or verdict.dry_runs
                or view.to_confirm
                or record.uid in self._cluster.marks.unwritten
            ):
                decision = _Decision(record, verdict, view, now, self._attempts_on(record))
                self._dry_run(decision)
        if decision is None or verdict.write is None or active.dry_run:
            decision = None
            self.settle(key)
        elif (why_not := self._postponed(decision)) is not None:
            decision, postponed = None, why_not
        if self._archiver:
            self._archiver.decided(record, verdict, view, writes=decision is not None)
        again = earlier(verdict.again, postponed.until)
        evicts = decision is not None and verdict.write is EVICT
        # Or the turn would pass down the line, and each sibling would be stored again for it.
        storing = (
            verdict.cause is Cause.ARCHIVE and self._archiver is not None and self._archiver.is_quick(record)
        )
        self.follow(key, view, None if again is None else again - now, keeps_place=evicts or storing)
        self._reporter.decided(key, verdict, now, postponed.cause)
        return decision

    def _attempts_on(self, record: Markable) -> Attempts:
        # A confirmation from before a pod finished says nothing of what its owner made of that.
        incarnation = record.uid, isinstance(record, Pod) and record.finished
        known = self._attempts.get(record.key)
        if known is None or known.incarnation != incarnation:
            known = self._attempts[record.key] = Attempts(incarnation, time.monotonic())
        return known

    def _dry_run(self, decision: _Decision) -> None:
        """The label is held in memory so that its clock runs, and a removal is reported once."""
        record, real, view, _, attempts = decision
        verdicts = {verdict.rule or REAL: verdict for verdict in real.dry_runs}
        if self._writer.active.dry_run:
            verdicts[REAL] = real
        for slot, verdict in verdicts.items():
            if (
                verdict.action is Action.KEEP
                or verdict.write in (None, MARK, UNMARK)
                or slot in attempts.reported
            ):
                continue
            if self._writer.may_write():
                attempts.reported += (slot,)
                self._reporter.spared(record, verdict, self._writer.active.hash)
            else:  # a standby would count it a second time
                view.reads.append(MayWrite())
        if self._labels.dry_run(record, verdicts):
            self.wake(record.key, urgent=False)

    def _postponed(self, decision: _Decision) -> _Postponed | None:
        """A write needs a process that may write, the state READY, room in `limits`, and fresh owners."""
        record, verdict, view, now, attempts = decision
        assert verdict.write
        if not self._writer.may_write(record):
            view.reads.append(MayWrite())
            return _Postponed(cause=Cause.SYNCING)
        if (state := attempts.advance(record, verdict.write, now)) is not State.READY:
            if state in (State.CONTESTED, State.LABEL_STUCK):
                self.settle(record.key)
            return _Postponed(attempts.until, CAUSES.get(state))
        if (draws := self._draws(decision)) and self._writer.parked(self.waiter(record.key), draws):
            self.settle(record.key)
            return _Postponed(cause=Cause.LIMIT)
        if verdict.write is not UNMARK and self._cache.confirmations.awaits_event(view, attempts.seen):
            self.unsettled.add(record.key)
            return _Postponed(now + EVENT_COMES_WITHIN, Cause.SYNCING)
        return None

    def _draws(self, decision: _Decision) -> list[Draw]:
        record, verdict = decision.record, decision.verdict
        if isinstance(record, Pod | AnyJob) and verdict.write and verdict.write.removes and verdict.limited:
            nodes = [record.node] if isinstance(record, Pod) else []
            return self._writer.active.policy.limits.drawn_on(verdict.action, record.namespace, nodes)
        return []

    def _stands(self, decision: _Decision) -> bool:
        """Whether the object and its owners are still the ones judged. A request can wait to go out."""
        record, verdict, view, _, attempts = decision
        tables, confirmations = self._cluster.tables, self._cache.confirmations
        unchanged = self._cached(record.key) is record and self._cache.last_look.stands(record, verdict)
        return unchanged and all(
            source in tables
            and tables[source].records.get(owner.key) is owner
            and confirmations.holds(owner, attempts.seen)
            for source, owner in (() if verdict.write is UNMARK else view.to_confirm)
        )

    # The write, and what follows from each answer.

    def _request(self, decision: _Decision) -> Request:
        resource = self._cache.watches.resource_of(self._source)
        assert resource
        return requests.for_verdict(resource, decision.record, decision.verdict, self._cluster.name)

    async def _would_be_accepted(self, decision: _Decision) -> bool:
        """Retries an eviction as a dry run, so that a lasting refusal leaves the state record alone."""
        record, verdict, _, _, _ = decision
        try:
            await self._writer.send(requests.as_dry_run(self._request(decision)), about=record)
        except Withheld:
            raise
        except KubeError as error:
            self._reporter.wrote(
                record, verdict, self._writer.active.hash, self._after_failure(decision, error), error
            )
            return False
        return True

    async def _send(self, decision: _Decision) -> None:
        record, verdict, _, now, attempts = decision
        if verdict.write is UNMARK and not (record.mark and record.mark.by == self._cluster.name):
            self._labels.drop_unwritten(record)  # it was only ever in memory
            self.wake(record.key, urgent=False)
            return
        request, policy = self._request(decision), self._writer.active.hash
        stand_at = grounds_of(record, verdict, self._cluster, self._writer.active.policy)
        assert verdict.write
        if draws := self._draws(decision):
            self._writer.unpark(self.waiter(record.key))
        try:
            with self._evictions.noted(record, now) if verdict.write is EVICT else nullcontext():
                reply = await self._writer.send(
                    request, draws, lambda: self._stands(decision) and stand_at(time.time()), record
                )
        except Withheld:
            raise
        except KubeError as error:
            self._reporter.wrote(record, verdict, policy, self._after_failure(decision, error), error)
            return
        attempts.failures = 0
        self.settle(record.key)
        self.writing.forget(record.key)
        self._reporter.wrote(record, verdict, policy, "ok")
        if verdict.write.removes:
            attempts.on(Event.REMOVAL_ACCEPTED, record, verdict.write)
            self._labels.unwritable.pop(record.key, None)
            self._reporter.removed(record, verdict)
            if self._archiver:
                self._archiver.removed(record, verdict)
        else:
            self._after_patch(decision, record.with_metadata(reply), policy)

    def _is_cached(self, record: Record) -> bool:
        """In any version."""
        cached = self._cached(record.key)
        return cached is not None and cached.uid == record.uid

    def _after_patch(self, decision: _Decision, patched: Markable, policy: str) -> None:
        record, verdict, _, _, attempts = decision
        if not self._is_cached(record):
            return
        attempts.patched(record, verdict, time.time())
        self._labels.patched(record, verdict)
        if verdict.write is MARK and patched.mark != verdict.mark:
            self._reporter.audit(MARK.name, record, verdict, policy, "undone", _CHANGED_BY_ADMISSION)
            self._labels.refused(record, verdict, _CHANGED_BY_ADMISSION)
            self.wake(record.key, urgent=True)
        self._cache.written(self._source, record.key, record, patched)

    def _outdated(self, decision: _Decision) -> None:
        record, verdict, _, _, attempts = decision
        attempts.on(Event.CONFLICT, record, verdict.write, time.time() + EVENT_COMES_WITHIN)
        self.unsettled.add(record.key)
        self.wake(record.key, urgent=True)

    def _after_failure(self, decision: _Decision, error: KubeError) -> str:
        """Returns the result, for the log and the metrics."""
        record, verdict, _, _, attempts = decision
        key, write = record.key, verdict.write
        if isinstance(error, NotFound | Conflict):
            self._outdated(decision)
            return "gone" if isinstance(error, NotFound) else "conflict"
        if isinstance(error, Overloaded):  # no fault of this object, and the writer has slowed down
            self._count(error)
            attempts.on(Event.FAILED, record, write, time.time() + error.retry_after)
            self.unsettled.add(key)
            self.wake(key, urgent=False)
            return "refused"
        attempts.failures += 1
        refused = isinstance(error, Refused) and self._is_cached(record)
        self.wake(key, urgent=refused)
        if isinstance(error, BudgetRefusal):
            wait = min(2.0 ** min(attempts.failures, 10), _LONGEST_BUDGET_WAIT)
            attempts.on(Event.BUDGET_REFUSAL, record, write, time.time() + wait)
            self.settle(key)
            if attempts.failures == 1:
                self._reporter.budget_refused(record, verdict, error)
            return "budget"
        self._count(error)
        if refused and write in (MARK, UNMARK):
            attempts.failures = 0
            self._labels.refused(record, verdict, str(error))
            if write is UNMARK:
                attempts.on(Event.UNMARK_REFUSED, record, write)
            return "refused"
        if refused and write and write.labels:
            self._cluster.marks.refuses_labels.add(record.uid)
        attempts.on(Event.FAILED, record, write, time.time() + self.writing.retry(key))
        if attempts.failures < _TRIES_BEFORE_GIVING_UP:
            self.unsettled.add(key)
        else:
            self.unsettled.discard(key)
            self.given_up[key] = str(error)
        return "unknown" if may_have_happened(error) else "refused"
