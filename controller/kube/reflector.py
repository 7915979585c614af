"""List, then watch, for one resource in one namespace or in all.

    no version --list--> version --watch--> clean end or failure: watch again from the last version
         ^-------------------------- 410

Not promised: that the sink sees every state. An object replaced under its name can arrive as one `put`.
"""

import asyncio
import enum
import random
from collections.abc import Callable, Iterable
from contextlib import aclosing
from typing import Generic, Protocol, TypeVar

import msgspec
import tenacity

from controller.kube.answers import event_failure, parse
from controller.kube.client import JSON, METADATA, Client, asked_to_wait
from controller.kube.errors import Expired, Forbidden, KubeError, NoSuchResource
from controller.kube.listing import Query, list_pages
from controller.kube.resources import Resource

# The server ends each watch after a time in this range. Longer silence means a dead connection.
WATCH_SECONDS = (45, 60)
IDLE_MARGIN = 5.0
# A server accepts a watch first and says 410 after, so a resumed one counts once it has lasted this long.
_SETTLE = 1.0
_LIST_ATTEMPTS = 3
_BATCH = 250
_OUTAGE_WAIT = tenacity.wait_random_exponential(multiplier=0.2, min=0.1, max=10)
_FORBIDDEN_WAIT = tenacity.wait_random_exponential(multiplier=1, min=0.5, max=30)


class Health(enum.Enum):
    LOADING = "loading"
    FRESH = "fresh"
    STALE = "stale"
    ABSENT = "absent"
    FORBIDDEN = "forbidden"


class Keyed(Protocol):
    @property
    def key(self) -> str:
        """`namespace/name`, or `/name` when cluster-scoped."""


T = TypeVar("T", bound=Keyed)
T_contra = TypeVar("T_contra", bound=Keyed, contravariant=True)


class Sink(Protocol[T_contra]):
    def put(self, record: T_contra, listed: bool) -> None: ...

    def drop(self, key: str) -> None: ...

    def keys(self, namespace: str | None) -> Iterable[str]: ...

    def health(self, state: Health, why: str) -> None: ...


class _Event(msgspec.Struct, frozen=True):
    type: str
    object: msgspec.Raw


class _Metadata(msgspec.Struct, frozen=True, rename="camel"):
    resource_version: str
    name: str = ""
    namespace: str = ""


class _Versioned(msgspec.Struct, frozen=True):
    metadata: _Metadata


def _backoff(state: tenacity.RetryCallState) -> float:
    forbidden = state.outcome and isinstance(state.outcome.exception(), Forbidden)
    return max((_FORBIDDEN_WAIT if forbidden else _OUTAGE_WAIT)(state), asked_to_wait(state))


async def drop_all(sink: Sink[T], keys: Iterable[str]) -> None:
    for count, key in enumerate(keys, 1):
        sink.drop(key)
        if count % _BATCH == 0:
            await asyncio.sleep(0)


class Reflector(Generic[T]):
    """Feeds the sink with objects. Its health goes to `changed`, as several reflectors may share a sink."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        namespace: str | None,
        query: Query,
        decode: Callable[[msgspec.Raw], T],
        sink: Sink[T],
        changed: Callable[["Reflector[T]"], None],
    ) -> None:
        self.namespace = namespace
        self.state = Health.LOADING
        self.error: KubeError | None = None
        # What it is doing, as RBAC calls it.
        self.verb = "list"
        self.heard = asyncio.get_running_loop().time()
        self._client = client
        self._resource = resource
        self._query = query
        self._decode = decode
        self._sink = sink
        self._changed = changed
        # The sink holds everything up to this version. None: a list is needed.
        self._version: str | None = None
        self._loaded = False

    async def run(self) -> None:
        """Follows until cancelled. Raises NoSuchResource when the resource is no longer served."""
        retry = tenacity.retry_if_exception(
            lambda error: isinstance(error, KubeError) and not isinstance(error, NoSuchResource)
        )
        while True:
            await tenacity.AsyncRetrying(retry=retry, wait=_backoff)(self._cycle)

    async def list_once(self) -> None:
        """Ends FRESH, FORBIDDEN or STALE, or raises NoSuchResource."""
        try:
            await tenacity.AsyncRetrying(
                retry=tenacity.retry_if_exception_type(Expired),
                stop=tenacity.stop_after_attempt(_LIST_ATTEMPTS),
                reraise=True,
            )(self._list)
        except NoSuchResource:
            raise
        except KubeError as error:
            self._become(Health.FORBIDDEN if isinstance(error, Forbidden) else Health.STALE, error)

    async def _cycle(self) -> None:
        """Returns whenever the backoff may start afresh: after a watch that worked for a while."""
        loop = asyncio.get_running_loop()
        watching_since = None
        try:
            if self._version is None:
                await self._list()
            watching_since = loop.time()
            await self._watch()
        except NoSuchResource:
            raise
        except KubeError as error:
            worked = self.state is Health.FRESH and watching_since and loop.time() - watching_since > _SETTLE
            if isinstance(error, Expired):
                self._version = None
            if isinstance(error, Forbidden):
                self._become(Health.FORBIDDEN, error)
            else:
                self._become(Health.STALE if self._loaded else Health.LOADING, error)
            if not worked:
                raise
        else:
            # A server that ends every watch at once must not be asked in a tight loop.
            await asyncio.sleep(max(0.0, watching_since + _SETTLE / 2 - loop.time()))

    async def _list(self) -> None:
        self.verb = "list"
        missing = set(self._sink.keys(self.namespace))
        version = ""
        async with aclosing(list_pages(self._client, self._resource, self.namespace, self._query)) as pages:
            async for page in pages:
                self.heard = asyncio.get_running_loop().time()
                version = page.version
                for count, item in enumerate(page.items):
                    if count % _BATCH == 0:
                        await asyncio.sleep(0)
                    record = self._decode(item)
                    missing.discard(record.key)
                    self._sink.put(record, True)
        await drop_all(self._sink, missing)
        self._version = version
        self._loaded = True
        self._become(Health.FRESH)

    async def _watch(self) -> None:
        self.verb = "watch"
        loop = asyncio.get_running_loop()
        seconds = random.randint(*WATCH_SECONDS)
        params = self._query.params() | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version or "",
            "timeoutSeconds": str(seconds),
        }
        stream = self._client.stream(
            self._resource.path(self.namespace),
            params=params,
            accept=METADATA if self._query.metadata_only else JSON,
            idle=seconds + IDLE_MARGIN,
        )
        settled = None
        try:
            async with aclosing(stream):
                async for lines in stream:
                    self.heard = loop.time()
                    settled = settled or loop.call_later(_SETTLE, self._become, Health.FRESH)
                    for start in range(0, len(lines), _BATCH):
                        if start:
                            await asyncio.sleep(0)
                        self._apply(lines[start : start + _BATCH])
            self.heard = loop.time()
        finally:
            if settled:
                settled.cancel()

    def _apply(self, lines: list[bytes]) -> None:
        """Only an object's last event is decoded: a deletion is two events, and a workflow can be 1 MB."""
        latest: dict[str, _Event] = {}
        version = self._version
        try:
            for line in lines:
                event = parse(line, _Event)
                if event.type == "ERROR":
                    raise event_failure(event.object)
                metadata = parse(event.object, _Versioned).metadata
                version = metadata.resource_version
                if event.type != "BOOKMARK":
                    latest[f"{metadata.namespace}/{metadata.name}"] = event
        finally:
            for key, event in latest.items():
                if event.type == "DELETED":
                    self._sink.drop(key)
                else:
                    self._sink.put(self._decode(event.object), False)
            self._version = version

    def _become(self, state: Health, error: KubeError | None = None) -> None:
        self.state = state
        self.error = error
        self._changed(self)
