"""A snapshot's objects, listed from an API server."""

from collections.abc import Sequence

from controller.cache.heartbeats import read_heartbeat
from controller.cache.owners import look_up, unreadable
from controller.cache.sink import Listener, TableSink, informer_for
from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.errors import ApiError, BadName, Forbidden, NotFound, Unauthorized, Unreachable
from controller.kube.resources import CONFIGMAPS, Resource
from controller.plan.snapshot import ReportProgress
from controller.settings import Failure
from policies.formats.state import STATE_RECORDS, state_name
from policies.records.base import Record, Source
from policies.records.leases import Heartbeat
from policies.records.pod import PODS
from policies.store.cluster import Cluster
from policies.store.topics import Topic
from policies.store.view import MissingOwner


class _Counter(Listener):
    def __init__(self, progress: ReportProgress) -> None:
        self._progress, self._count = progress, 0

    def changed(self, source: Source[Record], key: str, topics: list[Topic], *, urgent: bool) -> None:
        self._count += 1
        if self._count % 500 == 0:
            self._progress(f"Listing {source.kind.name}s", self._count, 0)


class FromCluster:
    def __init__(self, client: Client, namespaces: Sequence[str], progress: ReportProgress) -> None:
        self._client, self._namespaces, self._progress = client, namespaces, progress
        self._discovery = Discovery(client)
        self._resources: dict[Source[Record], Resource] = {}
        self.gaps: dict[str, str] = {}

    def __str__(self) -> str:
        return self._client.server

    async def fill(self, cluster: Cluster, source: Source[Record]) -> None:
        sink = TableSink(cluster, source, _Counter(self._progress))
        state_namespace = cluster.state_namespace or self._client.namespace
        informer = informer_for(
            sink, self._client, self._discovery, self._namespaces, state_namespace, follow=False
        )
        await informer.run()
        if informer.resource:
            self._resources[source] = informer.resource
        if isinstance(informer.error, Unreachable | Unauthorized):
            raise informer.error
        if sink.table.doubt:
            why = sink.table.doubt[1]
            if source is PODS:
                raise Failure(why if self._namespaces else f"{why}; -n NAMESPACE asks for less")
            self.gaps[why] = why

    async def look_up(self, missing: MissingOwner) -> str | None:
        resource = self._resources[missing.source]
        try:
            return await look_up(self._client, resource, missing)
        except (ApiError, BadName) as error:
            why = unreadable(missing, error)
            self.gaps[why] = f"their {resource.kind} could not be read"
            return why

    async def heartbeat(self, node: str) -> Heartbeat:
        heartbeat = await read_heartbeat(self._client, node)
        if heartbeat.problem:
            self.gaps[heartbeat.problem] = "their node's Lease could not be read"
        return heartbeat

    async def state(self, cluster: Cluster) -> Record | None:
        try:
            path = CONFIGMAPS.path(cluster.state_namespace, state_name(cluster.name))
            return STATE_RECORDS.decode(await self._client.read(path))
        except (Forbidden, NotFound):
            return None
