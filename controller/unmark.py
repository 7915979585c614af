"""Takes one podsweep's marks off pods and jobs, and deletes its gang records and its state record."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from controller.kube import requests
from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.errors import (
    ApiError,
    Conflict,
    Forbidden,
    KubeError,
    NotFound,
    Overloaded,
    Unauthorized,
    Unreachable,
)
from controller.kube.listing import Query, list_pages
from controller.kube.resources import CONFIGMAPS, Resource
from controller.kube.resources import PODS as POD_RESOURCE
from controller.plan.snapshot import ReportProgress
from policies.base.names import GANG, MARKED, STATE
from policies.formats.state import STATE_RECORDS
from policies.gangs.record import RECORDS, Stored
from policies.records.base import Record, Source
from policies.records.jobs import JOB_SOURCES
from policies.records.marks import Markable
from policies.records.pod import PODS
from policies.spec.writes import UNMARK
from queues.bucket import TokenBucket

_AT_ONCE = 16
_ATTEMPTS = 8


class _Leftovers(NamedTuple):
    resource: Resource
    source: Source[Record]
    query: Query  # finds what is this podsweep's, and nothing else
    request: Callable[[Record], requests.Request]


class Unmarker:
    def __init__(self, client: Client, name: str, namespaces: Sequence[str], qps: float) -> None:
        self._client, self._namespaces = client, namespaces
        self._bucket = TokenBucket(qps, qps)
        self.problems: list[str] = []

        self.unseen: list[str] = []  # the kinds of job that could not be listed
        self._name = name
        self._ours = ours = f"{MARKED}={name}"
        self._pods = self._marked(POD_RESOURCE, PODS)
        self._jobs: dict[str, _Leftovers] = {}  # by kind
        self._records = _Leftovers(
            CONFIGMAPS, RECORDS, Query(f"{ours},{GANG}"), partial(requests.deletion, CONFIGMAPS)
        )

    async def marked_pods(self) -> list[Record]:
        return await self._everywhere(self._pods)

    async def marked_jobs(self) -> dict[str, list[Record]]:
        """By kind. An install without a `jobs` rule may have no permission to look."""
        discovery, found = Discovery(self._client), {}
        for source in JOB_SOURCES.values():
            try:
                if resource := await discovery.resolve(*source.kind):
                    self._jobs[resource.kind] = self._marked(resource, source)
                    found[resource.kind] = await self._everywhere(self._jobs[resource.kind])
            except Forbidden:
                self.unseen.append(source.kind.name)
            except ApiError as error:
                self.problems.append(f"for every {source.kind.name}: {error}")
        return found

    async def unmark_jobs(self, jobs: dict[str, list[Record]], progress: ReportProgress) -> int:
        return sum([await self._clear_all(self._jobs[kind], each, progress) for kind, each in jobs.items()])

    async def gang_records(self, state_namespace: str) -> list[Record] | None:
        """None without the permission, which an install that has no `gang` rule is not given."""
        try:
            return list(filter(self._covers, await self._list(self._records, state_namespace)))
        except Forbidden:
            return None

    async def state_records(self, state_namespace: str) -> list[Record]:
        """It speaks for every namespace, so it stays if only some are cleared."""
        if self._namespaces:
            return []
        leftovers = self._records._replace(source=STATE_RECORDS, query=Query(f"{self._ours},{STATE}"))
        return await self._list(leftovers, state_namespace)

    async def unmark(self, pods: Sequence[Record], progress: ReportProgress) -> int:
        return await self._clear_all(self._pods, pods, progress)

    async def delete(self, records: Sequence[Record], progress: ReportProgress) -> int:
        return await self._clear_all(self._records, records, progress)

    def _marked(self, resource: Resource, source: Source[Record]) -> _Leftovers:
        def unmarking(record: Record) -> requests.Request:
            if not isinstance(record, Markable):
                raise KubeError("its metadata is unreadable")
            return requests.patch(resource, record, UNMARK, self._name)

        return _Leftovers(resource, source, Query(self._ours, metadata_only=True), unmarking)

    async def _everywhere(self, leftovers: _Leftovers) -> list[Record]:
        scopes = self._namespaces or (None,)
        return [each for namespace in scopes for each in await self._list(leftovers, namespace)]

    def _covers(self, stored: Record) -> bool:
        gang = stored.record if isinstance(stored, Stored) else None
        return not self._namespaces or (gang is not None and gang.namespace in self._namespaces)

    async def _list(self, leftovers: _Leftovers, namespace: str | None, name: str = "") -> list[Record]:
        query = replace(leftovers.query, name=name)
        pages = list_pages(self._client, leftovers.resource, namespace, query)
        return [leftovers.source.decode(item) async for page in pages for item in page.items]

    async def _clear_all(
        self, leftovers: _Leftovers, records: Sequence[Record], progress: ReportProgress
    ) -> int:
        queue, cleared = enumerate(records), 0

        async def work() -> None:
            nonlocal cleared
            for done, record in queue:
                progress("Unmarking", done, len(records))
                try:
                    if await self._clear(leftovers, record):
                        cleared += 1
                except (Unauthorized, Unreachable):
                    raise
                except KubeError as error:
                    self.problems.append(f"for {record.key}: {error}")

        async with asyncio.TaskGroup() as tasks:
            for _ in range(_AT_ONCE):
                tasks.create_task(work())
        return cleared

    async def _clear(self, leftovers: _Leftovers, record: Record, attempts: int = _ATTEMPTS) -> bool:
        """False if it went, or stopped being ours, before the write."""
        await self._bucket.take()
        method, path, body, content_type, accept = leftovers.request(record)
        try:
            await self._client.request(method, path, body=body, content_type=content_type, accept=accept)
        except NotFound:
            return False
        except (Conflict, Overloaded) as error:
            if attempts == 1:
                raise
            if isinstance(error, Overloaded):
                await asyncio.sleep(error.retry_after)
            # A list, whose selector asks again whose it is, and which needs no further permission.
            fresh = await self._list(leftovers, record.namespace, record.name)
            return bool(fresh) and await self._clear(leftovers, fresh[0], attempts - 1)
        return True
