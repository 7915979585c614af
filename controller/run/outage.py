"""Follows the nodes' readiness for the outage brake."""

import logging
import math
import time
from collections.abc import Iterable

from msgspec.structs import replace

from controller.cache.cache import Cache
from controller.logs import log
from controller.reconcile.state import StateKeeper
from controller.telemetry.metrics import Metrics
from controller.telemetry.notices import Notices
from policies.base.causes import Cause
from policies.base.times import format_time
from policies.decision.outage import NodeCount, assess, watches_nodes
from policies.records.base import Record, Source
from policies.records.core import NODES
from policies.spec.policy import Policy
from policies.store.cluster import Outage
from policies.store.topics import Braking, Named, Synced, Topic


class OutageWatch:
    def __init__(self, cache: Cache, state: StateKeeper, metrics: Metrics, notices: Notices) -> None:
        self._cache, self._cluster, self._state, self._notices = cache, cache.cluster, state, notices
        self._share: float | None = None  # None while no rule needs the brake
        self._last = Outage()
        self._adopted: float | None = 0.0  # what the state record last said
        metrics.brakes[Cause.OUTAGE] = lambda: self._share is not None and time.time() < self._last.until
        cache.readers.append(self)

    def policy_changed(self, policy: Policy) -> None:
        needed = any(watches_nodes(rule, policy) for rule in policy.rules)
        self._share = policy.brakes.outage if needed else None
        if needed:
            self._cache.watches.require(NODES)
            self.assess()

    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None:
        pass

    def announce(self, topics: Iterable[Topic], *, urgent: bool) -> None:
        if self._share and any(isinstance(each, Named | Synced) and each.source is NODES for each in topics):
            self.assess()

    def reads(self, topic: Topic) -> bool:
        return False

    def assess(self) -> None:
        if self._share is None:
            return
        table, before, now = self._cluster.tables[NODES], self._cluster.outage, time.time()
        if table.doubt:
            self._cluster.outage = table.doubt[0], f"the outage brake needs the nodes: {table.doubt[1]}"
        else:
            last, stored = self._last, self._state.stored
            if stored and stored.state.outage != self._adopted:  # another process may have seen one
                self._adopted = stored.state.outage
                last = replace(last, until=max(last.until, stored.state.last_outage(now)))
            outage, count = assess(table.records.values(), self._share, last, now)
            self._tell(outage, count)
            self._cluster.outage = self._last = outage
        after = self._cluster.outage
        same_end = isinstance(before, Outage) and isinstance(after, Outage) and before.until == after.until
        if (
            before != after and not same_end
        ):  # a later failure only makes pods wait longer, and they have timers
            self._cache.announce(Braking(Cause.OUTAGE))

    def _tell(self, outage: Outage, count: NodeCount) -> None:
        if (outage.until == math.inf) != (self._adopted is None):
            self._state.changed()
        if outage.until == math.inf != self._last.until:
            message = f"{count}: no rule acts on a pod's health until they are back"
            self._notices.warn("outage brake engaged", "OutageBrake", message)
        elif outage.until != math.inf == self._last.until:
            log(logging.INFO, "outage brake releasing", nodes=str(count), at=format_time(outage.until))
