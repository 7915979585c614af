"""Lists a collection in pages."""

import asyncio
import re
from collections.abc import AsyncGenerator
from dataclasses import dataclass

import msgspec

from controller.kube.answers import parse_objects
from controller.kube.client import JSON, METADATA_LIST, Client
from controller.kube.errors import TooLarge
from controller.kube.resources import Resource

# About 3 MB of ordinary pods.
PAGE_SIZE = 500
# The server counts a page in objects, so each page's size follows from the bytes of the one before.
PAGE_BYTES = 4 << 20
_LARGEST_PAGE = 3 * PAGE_BYTES
_FIRST_PAGE = 64
_GROWTH = 8


def is_older(version: str, other: str) -> bool:
    """Versions of one resource are ordered where they are numbers, as kube-apiserver's are."""
    return version.isdecimal() and other.isdecimal() and int(version) < int(other)


@dataclass(frozen=True, slots=True)
class Query:
    label_selector: str = ""
    field_selector: str = ""
    metadata_only: bool = False
    name: str = ""

    @property
    def list_accept(self) -> str:
        return METADATA_LIST if self.metadata_only else JSON

    def params(self) -> dict[str, str]:
        name = re.sub(r"[\\,=]", r"\\\g<0>", self.name)
        fields = ",".join(filter(None, (self.field_selector, name and f"metadata.name={name}")))
        selectors = {"labelSelector": self.label_selector, "fieldSelector": fields}
        return {name: value for name, value in selectors.items() if value}


@dataclass(frozen=True, slots=True)
class Page:
    # Each item points into the page's buffer: whoever keeps one must `copy()` it.
    items: list[msgspec.Raw]
    version: str


class _Position(msgspec.Struct, frozen=True):
    version: str = msgspec.field(default="", name="resourceVersion")
    token: str = msgspec.field(default="", name="continue")


class _List(msgspec.Struct, frozen=True):
    metadata: _Position
    # Required, so that some other document is never taken for an empty collection.
    items: list[msgspec.Raw] | None


async def list_cached(
    client: Client, resource: Resource, namespace: str | None, query: Query, largest: int
) -> list[msgspec.Raw]:
    """From the server's own cache, which may lag, but needs no scan of etcd. It comes in one piece."""
    params = query.params() | {"resourceVersion": "0"}
    answer = await client.request(
        "GET", resource.path(namespace), params=params, accept=query.list_accept, largest=largest
    )
    return (await parse_objects(answer, _List)).items or []


async def list_one(client: Client, resource: Resource, namespace: str, query: Query, timeout: float) -> Page:
    """A list of one name costs the server one key, and takes no permission to `get`."""
    answer = await client.request(
        "GET", resource.path(namespace), params=query.params(), accept=query.list_accept, timeout=timeout
    )
    found = await parse_objects(answer, _List)
    return Page(found.items or [], found.metadata.version)


async def current_version(client: Client, resource: Resource, namespace: str | None, query: Query) -> str:
    """How far the store has come."""
    one = Query(metadata_only=True, name=query.name or "podsweep")
    return (await list_one(client, resource, namespace or "default", one, timeout=20.0)).version


async def list_pages(
    client: Client, resource: Resource, namespace: str | None, query: Query
) -> AsyncGenerator[Page, None]:
    """One consistent snapshot, fetched a page ahead of the caller. Raises Expired if it takes too long."""
    path, limit = resource.path(namespace), min(_FIRST_PAGE, PAGE_SIZE)

    async def fetch(token: str) -> _List:
        nonlocal limit
        while True:
            params = query.params() | {"limit": str(limit)} | ({"continue": token} if token else {})
            largest = _LARGEST_PAGE if limit > 1 else None
            try:
                answer = await client.read(
                    path, params=params, accept=query.list_accept, timeout=60.0, largest=largest
                )
            except TooLarge:
                limit = max(1, limit // _GROWTH)
            else:
                limit = max(1, min(limit * PAGE_BYTES // (len(answer) + 1), limit * _GROWTH, PAGE_SIZE))
                return await parse_objects(answer, _List)

    ahead = asyncio.create_task(fetch(""))
    try:
        while True:
            page = await ahead
            if page.metadata.token:
                ahead = asyncio.create_task(fetch(page.metadata.token))
                # Lets the request go out before the caller takes the loop.
                await asyncio.sleep(0)
            yield Page(page.items or [], page.metadata.version)
            if not page.metadata.token:
                return
    finally:
        ahead.cancel()
        await asyncio.gather(ahead, return_exceptions=True)
