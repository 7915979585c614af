"""List, then watch, for one resource in one namespace or in all.

    no version --list--> version --watch--> clean end or failure: watch again from the last version
         ^-------------------------- 410, or etcd may have been restored

Not promised: that the sink sees every state. An object replaced under its name can arrive as one `put`, and
one that is costly to decode can arrive after later events of others.
"""

import asyncio
import enum
import math
import random
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import aclosing
from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec
import tenacity

from controller.kube.answers import event_failure, parse, parse_objects
from controller.kube.client import JSON, METADATA, Client, asked_to_wait
from controller.kube.deferred import Deferred
from controller.kube.errors import Expired, Forbidden, KubeError, NoSuchResource, ServerError, Unreachable
from controller.kube.listing import Query, current_version, is_older, list_pages
from controller.kube.resources import Resource
from controller.kube.slices import Slices
from policies.records.base import Json, Steps, decode_identity

# The server ends each watch after a time in this range. Longer silence means a dead connection.
WATCH_SECONDS = (45, 60)
IDLE_MARGIN = 5.0
# A server accepts a watch first and says 410 after, so a resumed one counts once it has lasted this long.
_SETTLE = 1.0
_LIST_ATTEMPTS = 3
# Of each namespace in a list. Its further costly objects are deferred.
_COSTLY_SECONDS = 1.0
# A server that has just started refuses for a moment. A refusal that lasts means that the access is gone.
FORGET_AFTER = 120.0
_OUTAGE_WAIT = tenacity.wait_random_exponential(multiplier=0.2, min=0.1, max=10)
_FORBIDDEN_WAIT = tenacity.wait_random_exponential(multiplier=1, min=0.5, max=30)


class Health(enum.Enum):
    LOADING = "loading"
    FRESH = "fresh"
    STALE = "stale"
    ABSENT = "absent"
    FORBIDDEN = "forbidden"


class Status(NamedTuple):
    state: Health
    why: str = ""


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

    def health(self, whole: Status, namespaces: Mapping[str, Status]) -> None:
        """`namespaces` has those that are watched on their own."""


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
    slices = Slices()
    for key in keys:
        sink.drop(key)
        await slices.pause()


class Reflector(Generic[T]):
    """Feeds the sink with objects. Its health goes to `changed`, as several reflectors may share a sink."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        namespace: str | None,
        query: Query,
        decode: Callable[[Json], T | Steps[T]],
        sink: Sink[T],
        changed: Callable[["Reflector[T]"], None],
    ) -> None:
        self.namespace = namespace
        self.state = Health.LOADING
        self.error: KubeError | None = None
        # What led to this state, and what it is doing now, as RBAC calls them.
        self.verb = self._doing = "list"
        self.heard = asyncio.get_running_loop().time()
        self.deferred = Deferred(client, resource, query, decode, lambda record: sink.put(record, True))
        self._client = client
        self._resource = resource
        self._query = query
        self._decode = decode
        self._sink = sink
        self._changed = changed
        # The sink holds everything up to this version. None: a list is needed.
        self._version: str | None = None
        self._loaded = False
        self._allowed = self.heard  # when it was last in any state but FORBIDDEN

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
            )(self._list, math.inf)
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
                await self._list(_COSTLY_SECONDS)
            else:
                await self._rule_out_restore(self._version)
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
                if self._loaded and loop.time() - self._allowed > FORGET_AFTER:
                    self._version, self._loaded = None, False
                    self.deferred.clear()
                    await drop_all(self._sink, list(self._sink.keys(self.namespace)))
            else:
                self._become(Health.STALE if self._loaded else Health.LOADING, error)
            if not worked:
                raise
        else:
            # A server that ends every watch at once must not be asked in a tight loop.
            await asyncio.sleep(max(0.0, watching_since + _SETTLE / 2 - loop.time()))

    async def _rule_out_restore(self, version: str) -> None:
        """A server accepts a watch from a version that a restore has undone, and says nothing until then."""
        self._doing = "list"
        try:
            current = await current_version(self._client, self._resource, self.namespace, self._query)
        except (Unreachable, ServerError):
            self._version = None  # by the end of an outage, a restored store can have passed this version
            raise
        if is_older(current, version):
            raise Expired(410, f"the server is back at version {current} from {version}, as after a restore")

    async def _list(self, costly_seconds: float) -> None:
        self._doing = "list"
        clock, slices, spent = asyncio.get_running_loop().time, Slices(), defaultdict[str, float](float)
        self.deferred.clear()
        missing = set(self._sink.keys(self.namespace))
        version = ""
        async with aclosing(list_pages(self._client, self._resource, self.namespace, self._query)) as pages:
            async for page in pages:
                self.heard, version = clock(), page.version
                for item in page.items:
                    await slices.pause()
                    if isinstance(found := self._decode(item), Generator):
                        who, began = decode_identity(item), clock()
                        if spent[who.namespace] > costly_seconds:
                            missing.discard(key := f"{who.namespace}/{who.name}")
                            self.deferred.add(key)
                            continue
                        record = await slices.finish(found)
                        spent[who.namespace] += clock() - began
                    else:
                        record = found
                    missing.discard(record.key)
                    self._put(record, listed=True)
        await drop_all(self._sink, missing)
        self._version = version
        self._loaded = True
        self._become(Health.FRESH)

    async def _watch(self) -> None:
        self._doing = "watch"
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
                    await self._apply(lines)
            self.heard = loop.time()
        finally:
            if settled:
                settled.cancel()

    async def _apply(self, lines: list[bytes]) -> None:
        """Only an object's last event is decoded: a deletion is two events, and a workflow can be 1 MB."""
        latest: dict[str, _Event] = {}
        version, failure, slices = self._version, None, Slices()
        for line in lines:
            event = await parse_objects(line, _Event)
            if event.type == "ERROR":
                failure = event_failure(event.object)
                break
            metadata = parse(event.object, _Versioned).metadata
            version = metadata.resource_version
            if event.type != "BOOKMARK":
                latest[f"{metadata.namespace}/{metadata.name}"] = event
        for key, event in latest.items():
            await slices.pause()
            if event.type == "DELETED":
                self.deferred.discard(key)
                self._sink.drop(key)
            elif isinstance(record := self._decode(event.object), Generator):
                self.deferred.add(key)
            else:
                self._put(record, listed=False)
        self._version = version
        if failure:
            raise failure

    def _put(self, record: T, *, listed: bool) -> None:
        if self.deferred:
            self.deferred.discard(record.key)
        self._sink.put(record, listed)

    def _become(self, state: Health, error: KubeError | None = None) -> None:
        if self.state is not Health.FORBIDDEN:
            self._allowed = asyncio.get_running_loop().time()
        self.state, self.verb = state, self._doing
        self.error = error
        self._changed(self)
