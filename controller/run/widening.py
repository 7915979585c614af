"""The widening brake: counts what a new policy removes anew or sooner, and holds it if that is too much."""

import asyncio
import logging
import time
from collections.abc import Callable

from controller.cache.cache import Cache
from controller.kube.errors import KubeError
from controller.kube.reflector import Health
from controller.logs import log
from controller.reconcile.state import StateKeeper
from controller.telemetry.metrics import Metrics
from controller.telemetry.notices import Notices
from policies.base.causes import Cause
from policies.decision.changes import Foresight, braked_reason, widens
from policies.decision.needs import job_sources, judged
from policies.decision.targets import TARGETS
from policies.formats.policy.dump import approval, policy_hash
from policies.formats.state import Braked
from policies.records.base import Record, Source
from policies.records.pod import PODS
from policies.spec.policy import Policy
from policies.spec.verdict import Action, Verdict
from policies.store.topics import Braking

_SLICE = 0.02  # of the event loop at a time; far more than judging gets, so that the count comes first
_RETRY = 0.1
_LIST_WITHIN = 30.0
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
            records, unlisted = self._listed(judged(policy))
            widened, doubted = await self._count(records, baselines, policy)
            # An object that cannot be judged yet, or a kind, waits for its own count and stops no other.
            while widened <= limit and (unlisted or limit < widened + len(doubted)):
                self._hold(None, {record.uid for record in doubted} | {str(each.kind) for each in unlisted})
                known(False)
                await asyncio.sleep(_RETRY + len(doubted) / 5000)
                records, unlisted = self._listed(unlisted)
                more, doubted = await self._count(self._current(doubted) + records, baselines, policy)
                widened += more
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
                accepted = self._state.accepted, self._state.stored and self._state.stored.accepted
                by_hash = {policy_hash(each): each for each in accepted if each}
                return [each for found, each in by_hash.items() if found != hashed]

    async def _synced(self, policy: Policy) -> None:
        """Waits for the pods, and for each kind of job unless its list fails or drags on."""
        running, patience = self._cache.watches.running, time.monotonic() + _LIST_WITHIN

        def loading(source: Source[Record]) -> bool:
            watch = running[source]
            return watch.sink.state is Health.LOADING and not watch.informer.error

        while self._cluster.pods.doubt or (  # noqa: ASYNC110
            time.monotonic() < patience and any(map(loading, job_sources(policy)))
        ):
            await asyncio.sleep(_RETRY / 2)

    def _listed(self, sources: list[Source[Record]]) -> tuple[list[Record], list[Source[Record]]]:
        """The records, and the kinds of job that are served and cannot be listed yet."""
        tables = [self._cluster.tables[source] for source in sources]
        unlisted = [each.source for each in tables if each.doubt and each.served and each.source is not PODS]
        return [r for each in tables if each.source not in unlisted for r in each.records.values()], unlisted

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

    def _hold(self, reason: str | None, uncounted: set[str]) -> None:
        if (reason, uncounted) != (self._cluster.widening, self._cluster.uncounted):
            self._cluster.widening, self._cluster.uncounted = reason, uncounted
            self._cache.announce(Braking(Cause.WIDENING), urgent=False)

    def _brake(self, policy: Policy, braked: Braked) -> None:
        reason, stored = braked_reason(braked.count, policy), self._state.stored
        self._hold(reason, set())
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
        self._hold(None, set())
        self._state.accepted, self._state.braked, stored = policy, None, self._state.stored
        same = stored and stored.accepted and policy_hash(stored.accepted) == policy_hash(policy)
        if not (stored and same and not stored.state.braked):
            self._state.changed()
