"""Objects that are costly to decode wait here, so that the events behind them do not.

Only their keys wait. Each is read afresh in its turn, so any number of its events cost one decode.
Objects that the sink wants once more are read in the same way.
"""

import asyncio
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Generic, TypeVar

from controller.kube.client import Client
from controller.kube.errors import KubeError
from controller.kube.listing import Query, list_one
from controller.kube.resources import Resource
from controller.kube.slices import Slices
from policies.records.base import Json, Steps

T = TypeVar("T")

_RETRY = 1.0


class Deferred(Generic[T]):
    def __init__(
        self,
        client: Client,
        resource: Resource,
        query: Query,
        decode: Callable[[Json], T | Steps[T]],
        put: Callable[[T], None],
    ) -> None:
        self._client, self._resource, self._decode, self._put = client, resource, decode, put
        self._query = query
        self._waiting: dict[str, dict[str, None]] = {}  # names by namespace, whose turn is next first
        self._reading: str | None = None  # None as soon as the result is no longer wanted
        self._added = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._waiting or self._reading)

    def __contains__(self, key: str) -> bool:
        namespace, _, name = key.partition("/")
        return key == self._reading or name in self._waiting.get(namespace, ())

    def add(self, key: str) -> None:
        namespace, _, name = key.partition("/")
        self._waiting.setdefault(namespace, {})[name] = None
        self._added.set()

    def discard(self, key: str) -> None:
        """The object has gone, or a later state of it is known."""
        if key == self._reading:
            self._reading = None
        namespace, _, name = key.partition("/")
        if names := self._waiting.get(namespace):
            names.pop(name, None)
            if not names:
                del self._waiting[namespace]

    def clear(self) -> None:
        self._waiting.clear()
        self._reading = None

    async def run(self) -> None:
        while await self._added.wait():
            while self._waiting:
                namespace, names = next(iter(self._waiting.items()))
                await self._read(namespace, next(iter(names)))
                if namespace in self._waiting:
                    self._waiting[namespace] = self._waiting.pop(namespace)
            self._added.clear()

    async def _read(self, namespace: str, name: str) -> None:
        self.discard(key := f"{namespace}/{name}")
        self._reading = key
        try:
            query = replace(self._query, name=name)
            page = await list_one(self._client, self._resource, namespace, query, timeout=10.0)
            for found in map(self._decode, page.items):  # if it has gone, the watch will say so
                record = await Slices().finish(found) if isinstance(found, Generator) else found
                if self._reading:
                    self._put(record)
        except KubeError:
            if self._reading:
                self.add(key)
            await asyncio.sleep(_RETRY)
        self._reading = None
