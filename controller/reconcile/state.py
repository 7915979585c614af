"""Keeps the state record. A removal that counts against `limits` is stored in it before it is sent."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any, cast

from msgspec.structs import replace

from controller.kube.client import Client
from controller.kube.errors import Conflict, Forbidden, KubeError, NotFound, Refused, ServerError, Withheld
from controller.kube.resources import CONFIGMAPS
from controller.logs import log
from policies.formats.policy.dump import dump_policy
from policies.formats.state import (
    MOST_WORKLOADS,
    STATE_RECORDS,
    Braked,
    StateRecord,
    StoredState,
    Window,
    in_slots,
    state_config_map,
    state_name,
)
from policies.spec.limits import Limits
from policies.spec.policy import Policy
from policies.store.cluster import Cluster, Outage
from policies.store.topics import LastEviction, Topic
from queues.quota import Limit, Quota

_REREAD_EVERY = 30.0  # to notice that it was lost or damaged
_TICK = 0.2
_RETRY = 2.0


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
        self.braked: Braked | None = None
        self.stored: StateRecord | None = None  # as last read or written
        self.problem: str | None = None  # why the state is held in memory alone
        self._client, self._cluster, self._quota, self._limits = client, cluster, quota, limits
        self._announce, self._report = announce, report
        self._name, self._turn = state_name(cluster.name), asyncio.Lock()
        self._changes = self._saved = 0  # the record has the first `_saved` changes
        self._adoptions = 0  # times that it brought news from another process
        self._written: StateRecord | None = None  # by this process, while it has led without a break
        self._dumped: tuple[Policy, str] | None = None

    @property
    def settled(self) -> bool:
        return self._saved == self._changes

    def changed(self) -> None:
        """Has the record written soon."""
        self._changes += 1

    def stepped_down(self) -> None:
        """The next leader's writes are then no tampering."""
        self._written = None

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
        if self.stored is None or found.version != self.stored.version:
            self._adopt(found)

    def _adopt(self, found: StateRecord) -> None:
        """Adds what it says to what this process knows, so that it can only hold podsweep back."""
        cluster, now, limits = self._cluster, time.time(), self._limits()
        tampered = self.stored is not None and self.stored is self._written
        self.stored, self.accepted = found, self.accepted or found.accepted
        self._adoptions += 1
        if found.newer and found.problem:
            self._in_memory(found.problem)
        elif found.problem or tampered:
            self._report(f"{found.problem or 'someone else has changed it'}; it is written again")
            self.changed()
        known = {window.bucket: window.removals for window in self._windows(now)}
        for window in found.state.windows:
            if draw := limits.on_bucket(window.bucket):
                others = Counter(window.removals) - Counter(known.get(window.bucket, {}))
                ages = (
                    now - min(at, math.ceil(now + draw.window))
                    for at in sorted(others, reverse=True)
                    for _ in range(others[at])
                )
                self._quota.backfill(Limit(*draw), islice(ages, draw.allowed))
        for workload, history in found.state.last_evictions(now).items():
            if workload not in cluster.evictions or cluster.evictions[workload].at < history.at:
                cluster.evictions.pop(workload, None)
                cluster.evictions[workload] = history
                self._announce(LastEviction(workload))

    async def _write(self) -> None:
        changes, stored = self._changes, self.stored
        if not (stored and stored.newer):
            body = state_config_map(
                self._cluster.name, self._snapshot(time.time()), stored.version if stored else ""
            )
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
            else:
                assert isinstance(reply, StateRecord)
                self.stored = self._written = reply
                self.problem = None
        self._saved = changes

    def _snapshot(self, now: float) -> StoredState:
        if self.accepted and not (self._dumped and self._dumped[0] is self.accepted):
            self._dumped = self.accepted, dump_policy(replace(self.accepted, approve=None))
        outage = self._cluster.outage
        if isinstance(outage, Outage):
            ended = None if outage.until == math.inf else outage.until
        else:
            ended = self.stored.state.outage if self.stored else 0.0
        recent = list(islice(reversed(self._cluster.evictions.items()), MOST_WORKLOADS))
        policy = self._dumped[1] if self._dumped else None
        return StoredState(policy, self.braked, ended, self._windows(now), dict(reversed(recent)))

    def _windows(self, now: float) -> tuple[Window, ...]:
        return tuple(
            # A time that was read from the record lies on a slot's end, and must not slip into the next slot.
            Window(cast(Any, limit.bucket), dict(in_slots((now - age - 0.01 for age in ages), limit.window)))
            for limit, ages in self._quota.used()
        )

    def _in_memory(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            self._report(f"it is not kept, so a restart forgets `limits` and the accepted policy: {problem}")

    def _path(self, name: str | None) -> str:
        return CONFIGMAPS.path(self._cluster.state_namespace, name)
