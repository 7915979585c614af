"""Keeps a sink in step with one kind, wherever and whenever that kind is served."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic

from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.errors import Forbidden, KubeError, NoSuchResource
from controller.kube.listing import Query
from controller.kube.reflector import Health, Reflector, Sink, Status, T, drop_all
from controller.kube.resources import Resource, qualified, scope_of
from controller.logs import log
from policies.records.base import Json, Steps

DISCOVERY_INTERVAL = 5.0
_RETRY = 1.0
_ATTEMPTS = 3
# What may yet change comes first, so that whoever waits for the whole waits for that and no longer.
_FIRST = (Health.STALE, Health.LOADING, Health.FORBIDDEN, Health.FRESH)


class Informer(Generic[T]):
    def __init__(
        self,
        client: Client,
        discovery: Discovery,
        group: str,
        kind: str,
        namespaces: Sequence[str],
        query: Query,
        decode: Callable[[Json], T | Steps[T]],
        sink: Sink[T],
        follow: bool = True,
    ) -> None:
        self.resource: Resource | None = None
        # The latest failure; None again once all is well.
        self.error: KubeError | None = None
        self._client = client
        self._discovery = discovery
        self._group = group
        self._kind = kind
        self._name = qualified(kind, group)
        self._namespaces = tuple(dict.fromkeys(namespaces))
        self._query = query
        self._decode = decode
        self._sink = sink
        self._follow = follow
        self._reflectors: list[Reflector[T]] = []
        self._discovered = 0.0
        self._reported: tuple[Status, dict[str, Status]] | None = None
        self._loaded = False
        self._logged: str | None = None  # the trouble that the log last told of

    @property
    def heard(self) -> float:
        """Loop time of the last sign of life from the slowest reflector, or from discovery without any."""
        return min((reflector.heard for reflector in self._reflectors), default=self._discovered)

    @property
    def behind(self) -> bool:
        """Whether some costly objects have yet to be decoded."""
        return any(reflector.deferred for reflector in self._reflectors)

    def is_deferred(self, key: str) -> bool:
        return any(key in reflector.deferred for reflector in self._reflectors)

    def read_again(self, key: str) -> None:
        for reflector in self._reflectors:
            if reflector.namespace in (None, key.partition("/")[0]):
                reflector.deferred.add(key)

    async def run(self) -> None:
        """Follows until cancelled or, with `follow=False`, lists once."""
        self._discovered = asyncio.get_running_loop().time()
        self._report(Health.LOADING, "")
        attempts = 0
        while True:
            attempts += 1
            try:
                await self._serve()
            except KubeError as error:
                self.error = error
                if isinstance(error, Forbidden):
                    self._report(Health.FORBIDDEN, f"cannot discover {self._name}: {error}")
                else:
                    self._report(Health.STALE, f"cannot read {self._name}: {error}")
                moved = isinstance(error, NoSuchResource)
                if moved:
                    self._discovery.forget()
                if not self._follow and (not moved or attempts == _ATTEMPTS):
                    return
                await asyncio.sleep(_RETRY if moved else DISCOVERY_INTERVAL)
            else:
                if not self._follow:
                    return
                await asyncio.sleep(DISCOVERY_INTERVAL)

    async def _serve(self) -> None:
        """Returns if the kind is absent or has been listed once. Raises NoSuchResource when it moves."""
        self.resource = resource = await self._discovery.resolve(self._group, self._kind)
        self._discovered = asyncio.get_running_loop().time()
        if resource is None:
            self.error = None
            self._loaded = False
            self._report(Health.ABSENT, f"the cluster does not serve {self._name}")
            await drop_all(self._sink, list(self._sink.keys(None)))
            return
        if self._reported and self._reported[0].state is Health.ABSENT:
            self._report(Health.LOADING, "")
        scopes = self._namespaces if resource.namespaced and self._namespaces else (None,)
        self._reflectors = [
            Reflector(self._client, resource, scope, self._query, self._decode, self._sink, self._combine)
            for scope in scopes
        ]
        jobs = [reflector.run() if self._follow else reflector.list_once() for reflector in self._reflectors]
        if self._follow:
            jobs += [
                self._notice_move(resource),
                *(reflector.deferred.run() for reflector in self._reflectors),
            ]
        tasks = [asyncio.create_task(job, name=f"watch {self._name}") for job in jobs]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._discovered = self.heard
            self._reflectors = []

    async def _notice_move(self, resource: Resource) -> None:
        """Without permission the answer is 403 even once the kind is gone, so only discovery can tell."""
        found: Resource | None = resource
        while found == resource:
            await asyncio.sleep(DISCOVERY_INTERVAL)
            if any(reflector.state is Health.FORBIDDEN for reflector in self._reflectors):
                with suppress(KubeError):
                    found = await self._discovery.resolve(self._group, self._kind)
        raise NoSuchResource(404, f"{resource} is no longer served as {resource.version}")

    def _combine(self, changed: Reflector[T]) -> None:
        worst = min(self._reflectors, key=lambda i: (_FIRST.index(i.state), i.error is None))
        self.error = worst.error if worst.state is Health.FORBIDDEN else changed.error or worst.error
        self._loaded |= worst.state in (Health.FRESH, Health.FORBIDDEN)
        alike = [reflector for reflector in self._reflectors if reflector.state is worst.state]
        namespaces = {
            each.namespace: Status(each.state, self._why(each, [each]))
            for each in self._reflectors
            if each.namespace
        }
        state = Health.STALE if worst.state is Health.LOADING else worst.state
        self._report(state, self._why(worst, alike), namespaces)

    def _why(self, first: Reflector[T], alike: list[Reflector[T]]) -> str:
        if first.state is not Health.FORBIDDEN:
            return f"cannot read {self._name}: {first.error}" if first.error else ""
        places: dict[str, list[str]] = {}
        for reflector in alike:
            places.setdefault(reflector.verb, []).append(scope_of(reflector.namespace))
        missing = (f"{verb} {self.resource} {', '.join(where)}" for verb, where in places.items())
        return f"no permission to {'; '.join(missing)}"

    def _report(self, state: Health, why: str, namespaces: dict[str, Status] | None = None) -> None:
        # What was never whole is still loading, unless this failure ends a single list.
        if state is Health.STALE and not self._loaded and (self._follow or not why):
            state = Health.LOADING
        if (report := (Status(state, why), namespaces or {})) == self._reported:
            return
        self._reported = report
        self._sink.health(*report)
        if state in (Health.FRESH, Health.ABSENT):
            if self._logged:
                log(logging.INFO, "watch recovered", kind=self._name, state=state.value)
            self._logged = None
        # An outage is told once, whatever its errors. A namespace that stays forbidden must not hide it.
        elif (
            why
            and self._follow
            and self._logged != (trouble := why if state is Health.FORBIDDEN else "outage")
        ):
            self._logged = trouble
            log(logging.WARNING, "watch interrupted", kind=self._name, reason=why)
