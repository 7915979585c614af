"""The widening brake: counts what a new policy removes anew or sooner, and holds it if that is too much."""

import asyncio
import logging
import time
from collections.abc import Callable, Set

from controller.cache.cache import Cache
from controller.kube.errors import KubeError
from controller.logs import log
from controller.reconcile.state import StateKeeper
from controller.telemetry.metrics import Metrics
from controller.telemetry.notices import Notices
from policies.base.causes import Cause
from policies.decision.changes import Foresight, braked_reason, widens
from policies.decision.expressions import asked_by
from policies.decision.gates import part_name, parts_of
from policies.decision.needs import job_sources, judged
from policies.decision.targets import TARGETS
from policies.formats.policy.dump import approval, policy_hash, widening_limit
from policies.formats.state import Braked
from policies.records.base import Record, Source
from policies.records.pod import PODS
from policies.spec.policy import Policy
from policies.spec.verdict import Action, Verdict
from policies.store.topics import Braking

_SLICE = 0.02  # of the event loop at a time; far more than judging gets, so that the count comes first
_RETRY = 0.1
_LIST_WITHIN = 30.0
_NONE: Set[str] = frozenset()
_UNKNOWN = Verdict(Action.KEEP, "")


class WideningBrake:
    def __init__(self, cache: Cache, state: StateKeeper, metrics: Metrics, notices: Notices) -> None:
        self._cache, self._cluster, self._state, self._notices = cache, cache.cluster, state, notices
        metrics.brakes[Cause.WIDENING] = lambda: self._cluster.widening is not None

    async def judge(self, policy: Policy, known: Callable[[bool], None]) -> None:
        """Tells `known` whether the policy is braked, and again if objects in doubt change that."""
        hashed, limit, cluster = policy_hash(policy), widening_limit(policy), self._cluster
        baselines = await self._baselines(hashed)
        widened = 0
        if baselines and limit is not None:
            self._cache.answer_for(*baselines)
            await self._synced(policy)
            unseen, unlisted = self._unseen(), self._unlisted(policy)
            widened, doubted = await self._count(self._records(policy, unseen | unlisted), baselines, policy)
            # An object, a namespace or a kind of job that cannot be judged yet waits for its own count, and
            # stops no other.
            while widened <= limit and (unseen or unlisted or limit < widened + len(doubted)):
                self._hold(None, {record.uid for record in doubted} | unlisted, unseen)
                if (unseen or unlisted) and self._state.provisional != policy:  # that can last for good
                    self._state.provisional = policy
                    self._state.changed()
                known(False)
                await asyncio.sleep(_RETRY + len(doubted) / 5000)
                records, before = self._current(doubted), unseen | unlisted
                unseen = {namespace for namespace in unseen if cluster.pods.doubt_in(namespace)}
                unlisted = self._unlisted(policy, among=unlisted)
                if before != unseen | unlisted:
                    found = self._records(policy, unseen | unlisted)
                    records += (record for record in found if not before.isdisjoint(parts_of(record)))
                more, doubted = await self._count(records, baselines, policy)
                widened += more
        if limit is not None and widened > limit:
            self._brake(policy, Braked(hashed, widened))
        else:
            self._accept(policy)
        # While it is braked, a revert or the next count needs no new list.
        cluster.questions.keep_only(asked_by(policy, *baselines * bool(cluster.widening)))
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
        """Until all is listed, but for namespaces and kinds of job that have failed or drag on."""
        running, patience = self._cache.watches.running, time.monotonic() + _LIST_WITHIN

        def loading(source: Source[Record]) -> bool:
            watch = running[source]
            return watch.sink.table.syncing and not watch.informer.error

        while not running[PODS].sink.in_sight or (  # noqa: ASYNC110
            time.monotonic() < patience and any(map(loading, job_sources(policy)))
        ):
            await asyncio.sleep(_RETRY / 2)

    def _unseen(self) -> set[str]:
        return {namespace for namespace, doubt in self._cluster.pods.doubts.items() if doubt}

    def _unlisted(self, policy: Policy, among: Set[str] | None = None) -> set[str]:
        """The kinds of job that are served and cannot be listed, anywhere or in one namespace."""
        found = set()
        for source in job_sources(policy):
            table, whole = self._cluster.tables[source], part_name(source.kind)
            doubts = (table.doubts or {"": table.doubt}) if table.served else {}
            parts = {part_name(source.kind, namespace) for namespace, doubt in doubts.items() if doubt}
            if among is None or whole in among:
                found |= parts
            else:  # what has been counted stays so
                found |= {
                    each for each in among if each in parts or (whole in parts and each.startswith(whole))
                }
        return found

    def _records(self, policy: Policy, without: Set[str]) -> list[Record]:
        tables = (self._cluster.tables[source] for source in judged(policy))
        return [
            each for table in tables for each in table.records.values() if without.isdisjoint(parts_of(each))
        ]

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
