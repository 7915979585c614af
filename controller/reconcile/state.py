"""Keeps the state record. A removal that counts against `limits` is stored in it before it is sent."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, cast

from msgspec.structs import replace

from controller.kube.client import Client
from controller.kube.errors import Conflict, Forbidden, KubeError, NotFound, Refused, ServerError, Withheld
from controller.kube.resources import CONFIGMAPS
from controller.logs import log
from policies.formats.policy.dump import dump_policy
from policies.formats.state import (
    STATE_RECORDS,
    Braked,
    StateRecord,
    StoredState,
    Window,
    in_slots,
    newest_that_fit,
    state_config_map,
    state_name,
)
from policies.spec.limits import Limits
from policies.spec.policy import Policy
from policies.store.cluster import Cluster, EvictionHistory, Outage
from policies.store.topics import LastEviction, Topic
from queues.quota import Limit, Quota

_REREAD_EVERY = 30.0  # to notice that it was lost or damaged
_TICK = 0.2
_RETRY = 2.0


def _stricter(own: EvictionHistory, other: EvictionHistory) -> EvictionHistory:
    at, active, strikes = (
        max(own.at, other.at),
        max(own.active, other.active),
        max(own.strikes, other.strikes),
    )
    return replace(own, at=at, active=active, strikes=strikes)


class StateKeeper:
    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        quota: Quota[Any],
        limits: Callable[[], Limits],
        announce: Callable[[Topic], None],
        report: Callable[[str], None],
    ) -> None:
        self.accepted: Policy | None = None  # by this process, or else by the record when that was first read
        self.provisional: Policy | None = None  # in force since then, but not counted in every namespace
        self.braked: Braked | None = None
        self.stored: StateRecord | None = None  # as last read or written
        self.problem: str | None = None  # why the state is held in memory alone
        self._client, self._cluster, self._quota, self._limits = client, cluster, quota, limits
        self._announce, self._report = announce, report
        self._name, self._turn = state_name(cluster.name), asyncio.Lock()
        self._changes = self._saved = 0  # the record has the first `_saved` changes
        self._adoptions = 0  # times that it brought news from another process
        self._wrote = False  # this process has written it, and has led without a break since
        self._unanswered: StoredState | None = None  # a write that may have happened
        self._counted: tuple[Window, ...] = ()  # the record's removals that the quota has been given
        self._dumped: tuple[object, list[str | None]] = None, []  # the last policies stored, and their texts

    @property
    def settled(self) -> bool:
        return self._saved == self._changes

    def changed(self) -> None:
        """Has the record written soon."""
        self._changes += 1

    def stepped_down(self) -> None:
        """The next leader's writes are then no tampering."""
        self._wrote = False

    async def refresh(self) -> None:
        async with self._turn:
            await self._read()

    async def save(self) -> None:
        """Returns once all changes so far are stored, or cannot be. Callers that wait together share a write.

        Raises `Withheld` if another process had stored something that the caller's decision did not know.
        """
        wanted, adoptions = self._changes, self._adoptions
        async with self._turn:
            if self._saved < wanted and adoptions == self._adoptions:
                await self._write()
        if adoptions != self._adoptions:
            raise Withheld("the state record had changed")

    async def run(self, may_write: Callable[[], bool]) -> None:
        read_at = time.monotonic()
        while True:
            await asyncio.sleep(_TICK)
            try:
                if time.monotonic() > read_at + _REREAD_EVERY:
                    read_at = time.monotonic()
                    await self.refresh()
                if not self.settled and may_write():
                    await self.save()
            except KubeError as error:
                log(logging.WARNING, "will retry", key=self._name, error=str(error))
                await asyncio.sleep(_RETRY)

    async def _read(self) -> None:
        try:
            found = STATE_RECORDS.decode(await self._client.read(self._path(self._name)))
        except Forbidden as error:
            self._in_memory(str(error))
            return
        except NotFound:
            if self.stored:
                self._report("it has been deleted, and is written again")
                self.stored = None
                self.changed()
            return
        if not isinstance(found, StateRecord):
            raise ServerError(200, "the state record is no ConfigMap")
        stored = self.stored
        if stored and found.version == stored.version:
            return
        if not found.problem and found.state in (stored and stored.state, self._unanswered):
            self.stored = found  # only its metadata has changed, or the write was this process's own
        else:
            self._adopt(found)
        self._unanswered = None

    def _adopt(self, found: StateRecord) -> None:
        """Adds what it says to what this process knows, so that it can only hold podsweep back."""
        now, before = time.time(), self.stored.state if self.stored else StoredState()
        if not (self.accepted or self.provisional):
            self.provisional = found.provisional
        self.stored, self.accepted = found, self.accepted or found.accepted
        self._adoptions += 1
        # The policy in force may be braked, or yet to be reloaded, and must not cut the stored counts short.
        limits = [self._limits(), *([found.accepted.limits] if found.accepted else [])]
        limits.sort(key=lambda each: -each.window)
        problem = found.problem or ("someone else has changed it" if self._wrote else None)
        if not problem and found.state.is_ahead(now, limits[0].window):
            problem = "it has times in the future"
        if problem and found.newer:
            self._in_memory(problem)
        elif problem:
            self._report(f"{problem}; it is written again")
            self.changed()
        self._adopt_windows(found.state.windows, limits, now)
        self._adopt_evictions(found.state.last_evictions(now), before.evictions)

    def _adopt_windows(self, windows: tuple[Window, ...], limits: list[Limits], now: float) -> None:
        # The quota also has this process's removals that are yet to be stored, which are not the record's.
        found, counted, held = (
            {window.bucket: Counter(window.removals) for window in each}
            for each in (windows, self._counted, self._windows(now))
        )
        for bucket, removals in found.items():
            if draw := next(filter(None, (each.on_bucket(bucket) for each in limits)), None):
                others = removals - (counted.get(bucket, Counter()) & held.get(bucket, Counter()))
                latest = max(in_slots([now], draw.window))
                self._quota.backfill(Limit(*draw), (now - min(at, latest) for at in others.elements()))
        self._counted = windows

    def _adopt_evictions(self, found: dict[str, EvictionHistory], before: dict[str, EvictionHistory]) -> None:
        evictions = self._cluster.evictions
        for workload, history in found.items():
            if (known := evictions.get(workload)) == history:
                continue
            evictions.pop(workload, None)
            is_own = known and (self._wrote or known != before.get(workload))
            evictions[workload] = _stricter(known, history) if known and is_own else history
            self._announce(LastEviction(workload))

    async def _write(self) -> None:
        changes, stored = self._changes, self.stored
        if not (stored and stored.newer):
            state = self._snapshot(time.time())
            body = state_config_map(self._cluster.name, state, stored.version if stored else "")
            method, path = ("PUT", self._path(self._name)) if stored else ("POST", self._path(None))
            try:
                reply = STATE_RECORDS.decode(await self._client.request(method, path, body=body))
            except (Conflict, NotFound, Forbidden, Refused) as error:
                if isinstance(error, Conflict) or (stored and isinstance(error, NotFound)):
                    await self._read()
                    if self.stored is not stored:
                        self._adoptions += 1
                        return
                self._in_memory(str(error))
            except KubeError:
                self._unanswered = state
                raise
            else:
                assert isinstance(reply, StateRecord)
                self.stored, self._counted, self._unanswered = reply, state.windows, None
                self.problem, self._wrote = None, True
        self._saved = changes

    def _snapshot(self, now: float) -> StoredState:
        if (policies := (self.accepted, self.provisional)) != self._dumped[0]:
            texts = [dump_policy(replace(each, approve=None)) if each else None for each in policies]
            self._dumped = policies, texts
        outage = self._cluster.outage
        stored = self.stored.state.last_outage(now) if self.stored else 0.0
        until = outage.until if isinstance(outage, Outage) else stored
        ended = None if until == math.inf else until
        recent = newest_that_fit(self._cluster.evictions)
        policy, provisional = self._dumped[1]
        return StoredState(policy, self.braked, ended, self._windows(now), recent, provisional)

    def _windows(self, now: float) -> tuple[Window, ...]:
        return tuple(
            # A time that was read from the record lies on a slot's end, and must not slip into the next slot.
            Window(cast(Any, limit.bucket), dict(in_slots((now - age - 0.01 for age in ages), limit.window)))
            for limit, ages in self._quota.used()
        )

    def _in_memory(self, problem: str) -> None:
        if self.problem is None:
            self.problem = problem
            self._report(f"it is not kept, so a restart forgets `limits` and the accepted policy: {problem}")

    def _path(self, name: str | None) -> str:
        return CONFIGMAPS.path(self._cluster.state_namespace, name)
