"""Keeps each gang's record. The pod reconciler labels and deletes members, as the stored record says."""

import asyncio
import time
from typing import NamedTuple

from controller.kube.client import JSON
from controller.kube.errors import ApiError, Conflict, KubeError, NotFound, Overloaded, Withheld
from controller.kube.resources import CONFIGMAPS
from controller.reconcile import requests
from controller.reconcile.fresh_gang import read_afresh
from controller.reconcile.gang_reporter import GangReporter
from controller.reconcile.gate import GATE
from controller.reconcile.hub import Hub
from controller.reconcile.limits import limits_for
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.sweeper import may_have_happened
from policies.cluster import REAL
from policies.gangs.membership import has_pods, keys_of
from policies.gangs.record import (
    RECORDS,
    GangRecord,
    Memory,
    State,
    Stored,
    config_map,
    config_map_name,
    hold_unwritten,
)
from policies.gangs.shape import GangKey
from policies.gangs.step import Step, Termination, step
from policies.gangs.termination import DENIED, Denial
from policies.records.base import Record, Source
from policies.records.pod import PODS, Pod
from policies.verdict import Action
from policies.view import View
from queues import alarm
from queues.backoff import Backoff
from queues.quota import Limit

# A step reads every member, and each member's event calls for a step. So a gang whose step is costly rests
# for a multiple of that time, and the events that come meanwhile share one step.
_COSTLY, _REST_FACTOR, _LONGEST_REST = 0.002, 9, 2.0
_TRIALS_AT_ONCE = 16
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 300.0


class _Write(NamedTuple):
    step: Step
    stored: Stored | None
    view: View


def _victims(outcome: Step) -> set[str]:
    return {pod.uid for pod in outcome.termination.victims} if outcome.termination else set()


class GangReconciler(Reconciler[GangKey]):
    def __init__(self, hub: Hub) -> None:
        super().__init__(hub, "gangs", 8)
        self._reporter = GangReporter(hub)
        # Every gang that is followed, with its last step's record unless there has been a gap since.
        self._known: dict[GangKey, Memory | None] = {}
        # Terminations are told once they show in the stored record, as the reply to the write may be lost.
        self._untold: dict[GangKey, Step] = {}
        self._has_rules = False
        self._rests_until: dict[GangKey, float] = {}
        self._put_off: set[GangKey] = set()  # woken during their rest
        self._denials: dict[GangKey, dict[str, Denial]] = {}  # by unit
        self._denial_backoff = Backoff[GangKey](_FIRST_RETRY, _LONGEST_RETRY)

    @property
    def idle(self) -> bool:
        return super().idle and not self._put_off

    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None:
        if self._has_rules and (source is PODS or source is RECORDS):
            record = self.hub.cluster.tables[source].records.get(key)
            for gang in self._gangs_of(record) if record else ():
                if gang not in self._known:
                    self._known[gang] = None
                    self.wake(gang, urgent=urgent)

    def policy_changed(self) -> None:
        rules = [rule for rule in self.hub.active.policy.rules if rule.gang]
        self._has_rules = bool(rules)
        self._rests_until.clear()
        if any(not rule.dry_run for rule in rules):
            self.hub.caches.require(RECORDS)
        for source in (PODS, RECORDS) if rules else ():
            if table := self.hub.cluster.tables.get(source):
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
        if due and await self.throttled():
            due = self._next_write(key)
        if due and due.step.termination:
            if await self._admitted(key, due.step.termination):
                await self._terminate(key, due)
            else:
                self.wake(key, urgent=True)
        elif due:
            await self._store(key, due.step.record, due.stored)

    def forget(self, key: GangKey) -> None:
        super().forget(key)
        self._known.pop(key, None)
        self._untold.pop(key, None)
        self._rests_until.pop(key, None)
        self._keep_denials(key, None)
        self._reporter.forget(key)

    def _gangs_of(self, record: Record) -> list[GangKey]:
        if not isinstance(record, Stored):
            return list(keys_of(record, self.hub.active.policy))
        gang, watched = record.record.gang if record.record else None, self.hub.settings.namespaces
        # Another name's record is not ours, and a gang that cannot be seen from here is not gone.
        if gang is None or record.name != config_map_name(self.hub.cluster.name, gang):
            return []
        return [gang] if not watched or gang.namespace in watched else []

    def _hold_unwritten(self, key: GangKey, memory: Memory | None) -> None:
        if topics := hold_unwritten(self.hub.cluster, key, memory):
            self.hub.announce(*topics)

    def _limits(self, key: GangKey, termination: Termination | None) -> list[Limit]:
        if termination is None or termination.resumed:
            return []
        nodes = {pod.node for pod in termination.victims}
        return limits_for(self.hub.active.policy.limits, Action.EVICT, key.namespace, nodes)

    def _tell_if_begun(self, key: GangKey, stored: Stored) -> None:
        begun = self._untold.get(key)
        if begun and begun.termination and begun.termination.record == stored.record:
            self._reporter.terminated(key, self._untold.pop(key), begun.termination)

    def _keep_denials(self, key: GangKey, record: GangRecord | None) -> None:
        """Drops those whose breach is over."""
        denials, lives = self._denials.get(key, {}), record.units if record else {}
        for unit in list(denials):
            if unit not in lives or lives[unit].state not in (State.BREACHED, State.TERMINATING):
                del denials[unit]
        if not denials:
            self._denials.pop(key, None)
            self._denial_backoff.forget(key)

    def _next_write(self, key: GangKey) -> _Write | None:
        """Steps and reports, and returns the write that is to be made now."""
        hub, now, view = self.hub, time.time(), View(self.hub.cluster)
        rehearsing = hub.active.rehearsing or key.slot != REAL
        self._put_off.discard(key)
        if not rehearsing:
            self._hold_unwritten(key, None)
        outcome = step(key, view, hub.active.policy, now, self._known.get(key), self._denials.get(key))
        memory = Memory(outcome.record, outcome.memory.stored) if outcome.memory else None
        self._known[key] = memory
        if memory:
            self._keep_denials(key, memory.record)
        if memory and memory.stored:
            self._tell_if_begun(key, memory.stored)
        unwritten = memory is not None and not memory.is_stored
        if rehearsing and memory:
            self._hold_unwritten(key, memory if unwritten else None)
        if memory == Memory(None, None) and not has_pods(key, hub.cluster):
            self.forget(key)
            return None
        if not hub.gate.is_open:
            view.reads.append(GATE)
        self.follow(key, view, None if outcome.again is None else outcome.again - now)
        wanted = not rehearsing and hub.gate.is_open and bool(unwritten or outcome.termination)
        limited = wanted and self.parked(key, self._limits(key, outcome.termination))
        self._reporter.stepped(key, outcome, rehearsing=rehearsing, limited=limited)
        if memory is None or not wanted or limited:
            self.settle(key)
            if denied := next((report for report in outcome.reports if report.stuck == DENIED), None):
                self.given_up[key] = denied.reason
            return None
        return _Write(outcome, memory.stored, view)

    async def _refusal(self, pod: Pod) -> tuple[Pod, ApiError] | None:
        await self.throttled()
        try:
            await self.send(requests.trial_deletion(pod))
        except (NotFound, Conflict):
            pass  # it is gone, which the fresh read will show
        except Overloaded:
            raise
        except ApiError as error:
            return pod, error
        return None

    async def _admitted(self, key: GangKey, termination: Termination) -> bool:
        """Tries each victim's delete as a dry run, and notes the first denial."""
        last = self._denials.get(key, {}).get(termination.unit)
        # The pod that was denied last comes first and alone, so a lasting denial costs one request a try.
        first, *others = sorted(termination.victims, key=lambda pod: not last or pod.uid != last.uid)
        batches = (others[at : at + _TRIALS_AT_ONCE] for at in range(0, len(others), _TRIALS_AT_ONCE))
        for batch in ([first], *batches):
            for pod, error in filter(None, await asyncio.gather(*map(self._refusal, batch))):
                reason = f"pod {pod.name} holds the whole gang: its delete is denied: {error}"
                until = time.time() + self._denial_backoff.next(key)
                self._denials.setdefault(key, {})[termination.unit] = Denial(pod.uid, reason, until)
                return False
        self._denials.get(key, {}).pop(termination.unit, None)
        return True

    async def _terminate(self, key: GangKey, first: _Write) -> None:
        hub = self.hub
        fresh = View(await read_afresh(hub, key, first.view))
        confirmed = _victims(
            step(key, fresh, hub.active.policy, time.time(), self._known.get(key), self._denials.get(key))
        )
        due = self._next_write(key)
        termination = due.step.termination if due else None
        # A victim that has come since the dry runs needs its own.
        if due is None or termination is None or not _victims(due.step) <= _victims(first.step):
            self.wake(key, urgent=True)
        elif confirmed != _victims(due.step):
            # The cache is behind, so an event is on its way. The retry is in case none comes.
            self.unsettled.add(key)
            self.writing.retry(key)
        else:
            receipt = hub.quota.take(self._limits(key, termination))
            if not termination.resumed:
                self._untold[key] = due.step
            try:
                await self._store(key, termination.record, due.stored)
            except KubeError as error:
                if isinstance(error, Withheld) or not may_have_happened(error):
                    hub.quota.refund(receipt)
                raise

    async def _store(self, key: GangKey, record: GangRecord | None, stored: Stored | None) -> None:
        """Compare-and-swap: the request names the version that was judged, or creates."""
        hub, feed = self.hub, self.hub.caches.watches[RECORDS].feed
        name = config_map_name(hub.cluster.name, key)
        cached = f"{hub.state_namespace}/{name}"
        if record is None:
            assert stored is not None
            request = requests.deletion(CONFIGMAPS, stored)
        else:
            body = config_map(hub.cluster.name, record, stored.version if stored else "")
            path = CONFIGMAPS.path(hub.state_namespace, name if stored else None)
            request = requests.Request("PUT" if stored else "POST", path, body, JSON, JSON)
        try:
            reply = await self.send(request)
        except NotFound:
            if stored is None:
                raise  # the state namespace is missing
            record = None
        else:
            self._reporter.stored(key, name, record)
        self.settle(key)
        self.writing.forget(key)
        if feed.table.records.get(cached) is not stored:
            return  # the watch was quicker
        if record:
            feed.put(RECORDS.decode(reply), listed=False)
        else:
            feed.drop(cached)
