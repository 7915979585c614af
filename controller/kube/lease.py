"""Leader election on a Lease.

A leader counts its term from when it sent a renewal, and a standby counts the longer duration from when it
saw that renewal. Each uses only its own clock, so the term is over before anyone else may begin.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from controller.kube.answers import parse
from controller.kube.client import Client
from controller.kube.errors import Conflict, Forbidden, KubeError, NotFound, Unreachable
from controller.kube.resources import LEASES
from controller.logs import log

# Linux's monotonic clock stops during suspend; that of macOS, which has no boot clock, does not.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_RELEASE_TIMEOUT = 3.0


def _now() -> float:
    return time.clock_gettime(_CLOCK)


class _Spec(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class _Lease(msgspec.Struct, frozen=True, rename="camel"):
    # Sent back untouched: it carries the resourceVersion that lets only one writer win.
    metadata: msgspec.Raw
    spec: _Spec = _Spec()
    api_version: str = "coordination.k8s.io/v1"
    kind: str = "Lease"


class Elector:
    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        identity: str,
        on_change: Callable[[bool], None],
        duration: float = 15.0,
        renew_deadline: float = 10.0,
        retry: float = 2.0,
    ) -> None:
        if not identity or not 0 < retry < renew_deadline < duration:
            raise ValueError("an elector needs an identity, and 0 < retry < renew_deadline < duration")
        self._client = client
        self._name = name
        self._collection = LEASES.path(namespace)
        self._path = LEASES.path(namespace, name)
        self._identity = identity
        self._on_change = on_change
        self._duration = duration
        self._renew_deadline = renew_deadline
        self._retry = retry
        self._fields = {"lease": f"{namespace}/{name}", "identity": identity}
        self._term_ends = -math.inf
        self._announced = False
        self._released = False
        self._seen: _Spec | None = None
        # Until then, another holder may still believe that it leads.
        self._taken_until = -math.inf
        # A release waits for a renewal in flight, which would otherwise undo it.
        self._turn = asyncio.Lock()

    def leading(self) -> bool:
        return not self._released and _now() < self._term_ends

    async def run(self) -> None:
        """Campaigns and renews until cancelled. Raises Forbidden if the first attempt lacks a permission."""
        first, failing = True, False
        while True:
            started = _now()
            try:
                await self._attempt()
                failing = False
            except KubeError as error:
                if first and isinstance(error, Forbidden):
                    raise
                if not failing:
                    log(logging.WARNING, "lease unavailable", **self._fields, reason=str(error))
                failing = True
            first = False
            self._announce()
            now = _now()
            moments = [moment for moment in (self._term_ends, self._taken_until) if moment > now]
            await asyncio.sleep(max(0.0, min([started + self._retry, *moments]) - now))

    async def release(self) -> None:
        """Stops leading for good, and frees the lease if it can. Stop writing first."""
        self._released = True
        self._announce()
        try:
            async with asyncio.timeout(_RELEASE_TIMEOUT), self._turn:
                while (lease := await self._get()) and lease.spec.holder_identity == self._identity:
                    spec = msgspec.structs.replace(lease.spec, holder_identity="", lease_duration_seconds=1)
                    if await self._write(lease, spec):
                        break
        except (KubeError, TimeoutError) as error:
            reason = str(error) or "no answer in time"
            log(logging.WARNING, "lease not released", **self._fields, reason=reason)

    async def _attempt(self) -> None:
        self._announce()
        # Half a term at most, so that one hung request leaves time for another.
        limit = self._renew_deadline / 2
        if self.leading():
            limit = min(limit, self._term_ends - _now())
        try:
            async with asyncio.timeout(limit), self._turn:
                if not self._released:
                    await self._acquire_or_renew()
        except TimeoutError:
            raise Unreachable(f"the API server at {self._client.server} did not answer in time") from None

    async def _acquire_or_renew(self) -> None:
        lease = await self._get()
        old = lease.spec if lease else _Spec()
        ours = old.holder_identity == self._identity
        # A deleted lease frees nothing: its holder may not have noticed yet.
        if lease and old != self._seen:
            self._seen = old
            taken = old.holder_identity and not ours
            self._taken_until = (
                _now() + (old.lease_duration_seconds or self._duration) if taken else -math.inf
            )
        if lease and not ours:
            self._term_ends = -math.inf
        if _now() < self._taken_until:
            return
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = _Spec(
            holder_identity=self._identity,
            lease_duration_seconds=math.ceil(self._duration),
            acquire_time=old.acquire_time if ours else stamp,
            renew_time=stamp,
            lease_transitions=old.lease_transitions + (1 if lease and not ours else 0),
        )
        sent = _now()
        if await self._write(lease, spec):
            # If the last term ran out meanwhile, the listener hears of the gap.
            self._announce()
            self._term_ends = sent + self._renew_deadline

    async def _get(self) -> _Lease | None:
        try:
            return parse(await self._client.request("GET", self._path), _Lease)
        except NotFound:
            return None

    async def _write(self, lease: _Lease | None, spec: _Spec) -> bool:
        """False if someone else wrote first."""
        metadata = lease.metadata if lease else msgspec.Raw(msgspec.json.encode({"name": self._name}))
        method, path = ("PUT", self._path) if lease else ("POST", self._collection)
        try:
            await self._client.request(method, path, body=msgspec.json.encode(_Lease(metadata, spec)))
        except Conflict:
            return False
        return True

    def _announce(self) -> None:
        if (leading := self.leading()) != self._announced:
            self._announced = leading
            log(logging.INFO, "leading" if leading else "no longer leading", **self._fields)
            self._on_change(leading)
