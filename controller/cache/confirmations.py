"""A fresh owner: before a write, an owner that can resume is checked against the server."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from controller.cache.owners import read_identity
from controller.kube.client import Client
from controller.kube.errors import Withheld
from controller.kube.listing import is_older
from controller.kube.resources import Resource
from policies.records.base import Record, Source
from policies.store.topics import CaughtUp
from policies.store.view import View

# How long a confirmation counts from its answer, so that one read serves many pods of an owner.
SERVES_FOR = 2.0
# And from its request: what delays an answer delays the watch too, so a late one proves nothing.
FRESH_FOR = 5.0


@dataclass(slots=True)
class _Confirmation:
    began: float
    answered: float
    cached: str  # the cache's version when it began
    stored: str | None  # the server's; None if the owner was gone
    vouched_for: str | None = None

    def vouches_for(self, version: str) -> bool:
        """For the first cached version that is as new as the server's answer, and for no later one.

        A busy owner's cache may run past that answer before anyone looks, and must not starve its pods.
        """
        if self.vouched_for is None and self.stored is not None:
            ran_past = version != self.cached and is_older(self.stored, version)
            if version == self.stored or ran_past:
                self.vouched_for = version
        return version == self.vouched_for


class Confirmations:
    """`seen` is always a `time.monotonic()` at which the pod, in its present phase, was already cached."""

    def __init__(self, client: Client, resource_of: Callable[[Source[Record]], Resource | None]) -> None:
        self._client, self._resource_of = client, resource_of
        self._latest: dict[str, _Confirmation] = {}  # by UID, oldest first
        self._under_way: dict[str, asyncio.Task[None]] = {}

    def _serving(self, owner: Record, seen: float) -> _Confirmation | None:
        latest = self._latest.get(owner.uid)
        if latest is None or latest.began <= seen:
            return None
        ends = min(latest.answered + SERVES_FOR, latest.began + FRESH_FOR)
        return latest if time.monotonic() < ends else None

    def holds(self, owner: Record, seen: float) -> bool:
        latest = self._serving(owner, seen)
        return latest is not None and latest.vouches_for(owner.version)

    def awaits_event(self, view: View, seen: float) -> bool:
        """Whether the server has just said that an owner's cached copy is behind. Asking again is no use.

        The view then depends on the cache's catching up.
        """
        behind = [
            CaughtUp(owner.uid)
            for _, owner in view.to_confirm
            if (latest := self._serving(owner, seen))
            and not latest.vouches_for(owner.version)
            and latest.vouched_for is None
        ]
        view.reads += behind
        return bool(behind)

    def caught_up(self, owner: Record) -> bool:
        """Hears of each new version in the cache. True if it is the one that the last answer waited for."""
        latest = self._latest.get(owner.uid)
        return latest is not None and latest.vouched_for is None and latest.vouches_for(owner.version)

    async def confirming(self, view: View, seen: float) -> bool:
        """True if an owner had to be read, so that the decision is to be made again.

        It joins a request that is under way, which may have begun too early to count.
        """
        for source, owner in view.to_confirm:
            if not self.holds(owner, seen):
                if (resource := self._resource_of(source)) is None:
                    raise Withheld(f"{source.kind} is no longer served")
                if owner.uid not in self._under_way:
                    self._under_way[owner.uid] = asyncio.create_task(
                        self._read(resource, owner), name="confirm"
                    )
                await self._under_way[owner.uid]
                return True
        return False

    async def _read(self, resource: Resource, owner: Record) -> None:
        began = time.monotonic()
        try:
            found = await read_identity(self._client, resource, owner.namespace, owner.name)
        finally:
            del self._under_way[owner.uid]
        now = time.monotonic()
        self._latest.pop(owner.uid, None)
        stored = found.resource_version if found and found.uid == owner.uid else None
        self._latest[owner.uid] = _Confirmation(began, now, owner.version, stored)
        while self._latest[oldest := next(iter(self._latest))].answered + SERVES_FOR < now:
            del self._latest[oldest]
