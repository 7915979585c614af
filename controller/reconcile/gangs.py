"""Keeps each gang's record. The pod reconciler labels and deletes members, as the stored record says."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from controller.archive.archiver import Archiver
from controller.archive.gangs import GangArchive
from controller.cache.cache import Cache
from controller.kube import requests
from controller.kube.client import JSON, Client
from controller.kube.errors import (
    NotFound,
)
from controller.kube.resources import CONFIGMAPS
from controller.reconcile.fresh_gang import read_afresh
from controller.reconcile.gang_admission import Denials
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.writer import Writer
from controller.telemetry.gangs import GangReporter
from controller.telemetry.metrics import Metrics
from policies.decision.gang import GangDecision, Termination, decide_gang
from policies.decision.termination import DENIED
from policies.gangs.membership import has_pods, keys_of
from policies.gangs.record import (
    RECORDS,
    GangRecord,
    Memory,
    Stored,
    config_map,
    config_map_name,
    hold_unwritten,
)
from policies.gangs.settings import settings_of
from policies.gangs.shape import GangKey
from policies.records.base import Record, Source
from policies.records.pod import PODS
from policies.spec.limits import Draw
from policies.spec.verdict import Action
from policies.store.mark_memory import REAL
from policies.store.topics import MayWrite
from policies.store.view import View
from queues import alarm

# A decision reads every member, and each member's event calls for a decision. So a gang that is costly to
# decide rests for a multiple of that time, and the events that come meanwhile share one decision.
_COSTLY, _REST_FACTOR, _LONGEST_REST = 0.002, 9, 2.0


class _Write(NamedTuple):
    decision: GangDecision
    stored: Stored | None
    view: View


def _victims(outcome: GangDecision) -> set[str]:
    return {pod.uid for pod in outcome.termination.victims} if outcome.termination else set()


class GangReconciler(Reconciler[GangKey]):
    def __init__(
        self,
        client: Client,
        cache: Cache,
        writer: Writer,
        metrics: Metrics,
        reporter: GangReporter,
        namespaces: Sequence[str],
        archiver: Archiver | None = None,
    ) -> None:
        super().__init__("gangs", 8, cache, writer, metrics)
        self._client, self._cluster, self._reporter, self._namespaces = (
            client,
            cache.cluster,
            reporter,
            namespaces,
        )
        # Every gang that is followed, with its last decision's record unless there has been a gap since.
        self._known: dict[GangKey, Memory | None] = {}
        # Terminations are told once they show in the stored record, as the reply to the write may be lost.
        self._untold: dict[GangKey, GangDecision] = {}
        self._has_rules = False
        self._rests_until: dict[GangKey, float] = {}
        self._put_off: set[GangKey] = set()  # woken during their rest
        self._denials = Denials(writer)
        self._archive = GangArchive(archiver) if archiver else None

    @property
    def idle(self) -> bool:
        return super().idle and not self._put_off

    @staticmethod
    def namespace_of(key: GangKey) -> str:
        return key.namespace

    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None:
        if self._has_rules and (source is PODS or source is RECORDS):
            record = self._cluster.tables[source].records.get(key)
            for gang in self._gangs_of(record) if record else ():
                if gang not in self._known:
                    self._known[gang] = None
                    self.wake(gang, urgent=urgent)

    def policy_changed(self) -> None:
        self._reporter.policy = self._writer.active.hash
        rules = list(filter(settings_of, self._writer.active.policy.rules))
        self._has_rules = bool(rules)
        self._rests_until.clear()
        if any(not rule.dry_run for rule in rules):
            self._cache.watches.require(RECORDS)
        for source in (PODS, RECORDS) if rules else ():
            if table := self._cluster.tables.get(source):
                for record in table.records.values():
                    for gang in self._gangs_of(record):
                        self._known.setdefault(gang)
        self.wake_all(self._known)

    def judge(self, key: GangKey) -> bool:
        if key in self._rests_until and (rest := self._rests_until[key] - alarm.now()) > alarm.EPSILON:
            self._put_off.add(key)
            self.judging.add_after(key, rest)
            return False
        self._rests_until.pop(key, None)
        began = time.thread_time()
        due = self._next_write(key)
        if (cost := time.thread_time() - began) > _COSTLY and key in self._known:
            self._rests_until[key] = alarm.now() + min(cost * _REST_FACTOR, _LONGEST_REST)
        return due is not None

    async def write(self, key: GangKey) -> None:
        # Whatever takes time is followed by a new decision, so the one that is acted on is current.
        due = self._next_write(key)
        if due and await self._writer.throttled(key.namespace):
            due = self._next_write(key)
        if due and due.decision.termination:
            if await self._denials.admitted(key, due.decision.termination):
                await self._terminate(key, due)
            else:
                self.wake(key, urgent=True)
        elif due:
            await self._store(key, due.decision.record, due.stored)

    def forget(self, key: GangKey) -> None:
        super().forget(key)
        self._known.pop(key, None)
        self._untold.pop(key, None)
        self._rests_until.pop(key, None)
        self._denials.keep_open(key, None)
        self._reporter.forget(key)
        if self._archive:
            self._archive.forget(key)

    def _gangs_of(self, record: Record) -> list[GangKey]:
        if not isinstance(record, Stored):
            return list(keys_of(record, self._writer.active.policy))
        gang, watched = record.record.gang if record.record else None, self._namespaces
        # Another name's record is not ours, and a gang that cannot be seen from here is not gone.
        if gang is None or record.name != config_map_name(self._cluster.name, gang):
            return []
        return [gang] if not watched or gang.namespace in watched else []

    def _hold_unwritten(self, key: GangKey, memory: Memory | None) -> None:
        if topics := hold_unwritten(self._cluster, key, memory):
            self._cache.announce(*topics)

    def _draws(self, key: GangKey, termination: Termination | None) -> list[Draw]:
        if termination is None or termination.resumed:
            return []
        nodes = {pod.node for pod in termination.victims}
        return self._writer.active.policy.limits.drawn_on(Action.EVICT, key.namespace, nodes)

    def _tell_if_begun(self, key: GangKey, stored: Stored) -> None:
        begun = self._untold.get(key)
        if begun and begun.termination and begun.termination.record == stored.record:
            self._reporter.terminated(key, self._untold.pop(key), begun.termination)

    def _next_write(self, key: GangKey) -> _Write | None:
        """Decides and reports, and returns the write that is to be made now."""
        now, view = time.time(), View(self._cluster)
        dry_run = self._writer.active.dry_run or key.slot != REAL
        self._put_off.discard(key)
        if not dry_run:
            self._hold_unwritten(key, None)
        outcome = decide_gang(
            key, view, self._writer.active.policy, now, self._known.get(key), self._denials.of.get(key)
        )
        if self._archive:
            outcome = self._archive.held(key, outcome, view)
        memory = Memory(outcome.record, outcome.memory.stored) if outcome.memory else None
        self._known[key] = memory
        if memory:
            self._denials.keep_open(key, memory.record)
        if memory and memory.stored:
            self._tell_if_begun(key, memory.stored)
        unwritten = memory is not None and not memory.is_stored
        if dry_run and memory:
            self._hold_unwritten(key, memory if unwritten else None)
        if memory == Memory(None, None) and not has_pods(key, self._cluster):
            self.forget(key)
            return None
        if not self._writer.may_write():
            view.reads.append(MayWrite())
        self.follow(key, view, None if outcome.again is None else outcome.again - now)
        wanted = not dry_run and self._writer.may_write() and bool(unwritten or outcome.termination)
        limited = wanted and self._writer.parked(self.waiter(key), self._draws(key, outcome.termination))
        self._reporter.decided(
            key, outcome, dry_run=dry_run, limited=limited, leading=self._writer.may_write()
        )
        if memory is None or not wanted or limited:
            self.settle(key)
            if denied := next((report for report in outcome.reports if report.stuck == DENIED), None):
                self.given_up[key] = denied.reason
            return None
        return _Write(outcome, memory.stored, view)

    async def _terminate(self, key: GangKey, first: _Write) -> None:
        fresh = View(await read_afresh(self._client, self._cache.watches.resource_of, key, first.view))
        confirmed = _victims(
            decide_gang(
                key,
                fresh,
                self._writer.active.policy,
                time.time(),
                self._known.get(key),
                self._denials.of.get(key),
            )
        )
        due = self._next_write(key)
        termination = due.decision.termination if due else None
        # A victim that has come since the dry runs needs its own.
        if due is None or termination is None or not _victims(due.decision) <= _victims(first.decision):
            self.wake(key, urgent=True)
        elif confirmed != _victims(due.decision):
            # The cache is behind, so an event is on its way. The retry is in case none comes.
            self.unsettled.add(key)
            self.writing.retry(key)
        elif self._archive and self._archive.stores_first(key, termination, due.view):
            self.wake(key, urgent=True)
        else:
            if not termination.resumed:
                self._untold[key] = due.decision
            await self._store(
                key, termination.record, due.stored, self._draws(key, termination), termination.closes
            )

    async def _store(
        self,
        key: GangKey,
        record: GangRecord | None,
        stored: Stored | None,
        draws: Sequence[Draw] = (),
        closes: float = math.inf,
    ) -> None:
        """Compare-and-swap: the request names the version that was judged, or creates."""
        name, namespace = config_map_name(self._cluster.name, key), self._cluster.state_namespace
        if record is None:
            assert stored is not None
            request = requests.deletion(CONFIGMAPS, stored)
        else:
            body = config_map(self._cluster.name, record, stored.version if stored else "")
            path = CONFIGMAPS.path(namespace, name if stored else None)
            request = requests.Request("PUT" if stored else "POST", path, body, JSON, JSON)
        if draws:
            self._writer.unpark(self.waiter(key))
        try:
            reply = await self._writer.send(request, draws, lambda: time.time() < closes)
        except NotFound:
            if stored is None:
                raise  # the state namespace is missing
            record = None
        else:
            self._reporter.stored(key, name, record)
        self.settle(key)
        self.writing.forget(key)
        self._cache.written(RECORDS, f"{namespace}/{name}", stored, RECORDS.decode(reply) if record else None)
