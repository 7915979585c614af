"""Each namespace's history, so that listing what went takes one read for every thousand entries.

A page has one writer, which replaces it as it grows. So nothing is locked, compacted or deleted.
"""

import asyncio
import secrets
import time
from collections import OrderedDict
from dataclasses import dataclass, field

import msgspec

from controller.archive.formats import VERSION, Entry, Page, Unreadable, decode, history_prefix
from controller.archive.store import Store, StoreError

_PAGE_ENTRIES = 1000
_PAGE_SECONDS = 86400  # a page takes entries for this long, so that it expires about when its pods do
_MOST_IN_MEMORY = 20_000  # entries of all pages that can still grow
_READS_AT_ONCE = 32


@dataclass(slots=True)
class _OpenPage:
    key: str
    began: float
    lines: list[bytes] = field(default_factory=list)


@dataclass(slots=True)
class _Batch:
    """Entries that are written together, once the write before them has ended."""

    entries: list[Entry] = field(default_factory=list)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    error: StoreError | None = None


class HistoryWriter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pages = OrderedDict[str, _OpenPage]()  # by namespace, least recently written first
        self._in_memory = 0
        self._waiting: dict[str, _Batch] = {}
        self._writers: dict[str, asyncio.Task[None]] = {}

    async def add(self, namespace: str, *entries: Entry) -> None:
        """Returns once the store has them."""
        batch = self._waiting.setdefault(namespace, _Batch())
        batch.entries += entries
        if namespace not in self._writers:
            self._writers[namespace] = asyncio.create_task(self._write_all(namespace), name="history")
        await batch.ended.wait()
        if batch.error:
            raise StoreError(str(batch.error))

    async def _write_all(self, namespace: str) -> None:
        while batch := self._waiting.pop(namespace, None):
            try:
                await self._write(namespace, batch.entries)
            except StoreError as error:
                batch.error = error
            batch.ended.set()
        del self._writers[namespace]

    async def _write(self, namespace: str, entries: list[Entry]) -> None:
        # A page whose write fails is not taken up again: that write may yet land, on top of a later one.
        page, now = self._take(namespace), time.time()
        if page is None or len(page.lines) >= _PAGE_ENTRIES or not 0 <= now - page.began < _PAGE_SECONDS:
            page = _OpenPage(f"{history_prefix(namespace)}/{now:.0f}-{secrets.token_hex(4)}.json", now)
        page.lines += map(msgspec.json.encode, entries)
        await self._store.put(
            page.key, b'{"version":%d,"entries":[\n%b\n]}\n' % (VERSION, b",\n".join(page.lines))
        )
        self._pages[namespace] = page
        self._in_memory += len(page.lines)
        while self._in_memory > _MOST_IN_MEMORY:
            self._take(next(iter(self._pages)))

    def _take(self, namespace: str) -> _OpenPage | None:
        if page := self._pages.pop(namespace, None):
            self._in_memory -= len(page.lines)
        return page


def _may_reach(name: str, since: float) -> bool:
    began = name.partition("-")[0]
    return not began.isdecimal() or int(began) + _PAGE_SECONDS + 1 >= since


async def read_history(store: Store, namespace: str, since: float) -> tuple[list[Entry], list[Unreadable]]:
    """The last word on each pod, newest first, and the pages that could not be read."""
    prefix = history_prefix(namespace)
    keys = iter([f"{prefix}/{name}" for name in await store.sizes(prefix) if _may_reach(name, since)])
    latest: dict[str, Entry] = {}
    problems: list[Unreadable] = []

    async def read() -> None:
        for key in keys:
            data = await store.get(key)  # None if it has just expired
            try:
                entries = decode(data, Page, key).entries if data is not None else []
            except Unreadable as error:
                problems.append(error)
                continue
            for entry in entries:
                known = latest.get(entry.uid)
                if known is None or (known.removed, known.at) < (entry.removed, entry.at):
                    latest[entry.uid] = entry

    await asyncio.gather(*(read() for _ in range(_READS_AT_ONCE)))
    recent = (entry for entry in latest.values() if entry.at.timestamp() >= since)
    return sorted(recent, key=lambda entry: entry.at, reverse=True), problems
