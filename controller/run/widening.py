"""The widening brake: counts what a new policy removes anew or sooner, and holds it if that is too much."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Set

from controller.cache.cache import Cache
from controller.kube.errors import KubeError
from controller.logs import log
from controller.reconcile.state import StateKeeper
from controller.telemetry.metrics import Metrics
from controller.telemetry.notices import Notices
from policies.base.causes import Cause
from policies.decision.changes import Foresight, braked_reason, widens
from policies.decision.needs import judged
from policies.decision.targets import TARGETS
from policies.formats.policy.dump import approval, policy_hash
from policies.formats.state import Braked
from policies.records.base import Record
from policies.spec.policy import Policy
from policies.spec.verdict import Action, Verdict
from policies.store.topics import Braking

_SLICE = 0.02  # of the event loop at a time; far more than judging gets, so that the count comes first
_RETRY = 0.1
_NONE: Set[str] = frozenset()
_UNKNOWN = Verdict(Action.KEEP, "")


class WideningBrake:
    def __init__(self, cache: Cache, state: StateKeeper, metrics: Metrics, notices: Notices) -> None:
        self._cache, self._cluster, self._state, self._notices = cache, cache.cluster, state, notices
        metrics.brakes[Cause.WIDENING] = lambda: self._cluster.widening is not None

    async def judge(self, policy: Policy, known: Callable[[bool], None]) -> None:
        """Tells `known` whether the policy is braked, and again if objects in doubt change that."""
        hashed, limit, cluster = policy_hash(policy), policy.brakes.widening, self._cluster
        baselines = await self._baselines(hashed)
        widened = 0
        if baselines and limit is not None and policy.approve != hashed:
            await self._synced(policy)
            unseen = self._unseen(policy)
            records = [record for record in self._records(policy) if record.namespace not in unseen]
            widened, doubted = await self._count(records, baselines, policy)
            # An object or a namespace that cannot be judged yet waits for its own count, and stops no other.
            while widened <= limit and (unseen or limit < widened + len(doubted)):
                self._hold(None, {record.uid for record in doubted}, unseen)
                if unseen and self._state.provisional != policy:  # that can last for good
                    self._state.provisional = policy
                    self._state.changed()
                known(False)
                await asyncio.sleep(_RETRY + len(doubted) / 5000)
                records = self._current(doubted)
                if back := {namespace for namespace in unseen if self._is_seen(namespace, policy)}:
                    records += (record for record in self._records(policy) if record.namespace in back)
                more, doubted = await self._count(records, baselines, policy)
                widened, unseen = widened + more, unseen - back
        if limit is not None and widened > limit:
            self._brake(policy, Braked(hashed, widened))
        else:
            self._accept(policy)
        known(cluster.widening is not None)

    async def _baselines(self, hashed: str) -> list[Policy]:
        """The record's and this process's own, so that neither a forged record nor a missed edit helps."""
        while True:
            try:
                await self._state.refresh()
            except KubeError:
                await asyncio.sleep(1)
            else:
                keepers = (each for each in (self._state, self._state.stored) if each)
                accepted = (policy for each in keepers for policy in (each.accepted, each.provisional))
                by_hash = {policy_hash(each): each for each in accepted if each}
                return [each for found, each in by_hash.items() if found != hashed]

    async def _synced(self, policy: Policy) -> None:
        """Until all is listed, but for namespaces that have failed while others are in sight."""
        running = self._cache.watches.running
        while not all(running[source].sink.in_sight for source in judged(policy)):  # noqa: ASYNC110
            await asyncio.sleep(_RETRY / 2)

    def _unseen(self, policy: Policy) -> set[str]:
        tables = (self._cluster.tables[source] for source in judged(policy))
        return {namespace for table in tables for namespace, doubt in table.doubts.items() if doubt}

    def _is_seen(self, namespace: str, policy: Policy) -> bool:
        return not any(self._cluster.tables[source].doubt_in(namespace) for source in judged(policy))

    def _records(self, policy: Policy) -> Iterator[Record]:
        for source in judged(policy):
            yield from self._cluster.tables[source].records.values()

    def _current(self, records: list[Record]) -> list[Record]:
        found = (self._cluster.tables[TARGETS[type(old)].source].records.get(old.key) for old in records)
        return [new for new, old in zip(found, records, strict=True) if new and new.uid == old.uid]

    async def _count(
        self, records: list[Record], baselines: list[Policy], policy: Policy
    ) -> tuple[int, list[Record]]:
        """How many are removed anew or sooner, and those of which that cannot be told yet."""
        now = time.time()
        newest, *olds = (Foresight(self._cluster, each, now) for each in (policy, *baselines))
        widened, doubted, pause_at = 0, [], time.monotonic() + _SLICE
        for record in records:
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _SLICE
            new = self._fate(record, newest, in_force=True)
            if new and new.removal_time is None:
                continue
            before = [self._fate(record, old, in_force=False) for old in olds] if new else []
            if new and any(old and widens(old, new, now) for old in before):
                widened += 1
            elif not (new and all(before)):
                doubted.append(record)
        return widened, doubted

    def _fate(self, record: Record, foresight: Foresight, *, in_force: bool) -> Verdict | None:
        """None while something that it depends on is being fetched."""
        found = foresight.fate(record)
        if isinstance(found, Verdict):
            return found
        self._cache.supply(found)
        # Owners are looked up only for the policy in force. Under another, the object counts as staying.
        return _UNKNOWN if found.missing_owners and not in_force else None

    def _hold(self, reason: str | None, uncounted: Set[str] = _NONE, unseen: Set[str] = _NONE) -> None:
        cluster = self._cluster
        if (reason, uncounted, unseen) != (cluster.widening, cluster.uncounted, cluster.uncounted_namespaces):
            cluster.widening, cluster.uncounted, cluster.uncounted_namespaces = reason, uncounted, unseen
            self._cache.announce(Braking(Cause.WIDENING), urgent=False)

    def _brake(self, policy: Policy, braked: Braked) -> None:
        reason, stored = braked_reason(braked.count, policy), self._state.stored
        self._hold(reason)
        self._notices.warn(
            "widening brake engaged",
            "WideningBrake",
            f"Nothing is labelled or removed: {reason}. Revert the edit, or add `{approval(policy)}`",
        )
        self._state.braked = braked
        if not (stored and stored.state.braked and stored.state.braked.hash == braked.hash):
            self._state.changed()

    def _accept(self, policy: Policy) -> None:
        if self._cluster.widening:
            log(logging.INFO, "widening brake released", policy=policy_hash(policy))
        self._hold(None)
        self._state.accepted, self._state.braked, stored = policy, None, self._state.stored
        self._state.provisional = None
        same = stored and stored.accepted and policy_hash(stored.accepted) == policy_hash(policy)
        if not (stored and same and not (stored.state.braked or stored.provisional)):
            self._state.changed()
