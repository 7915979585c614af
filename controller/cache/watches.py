"""The running watches: one for each source that some decision has asked for."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from controller.cache.sink import Listener, TableSink, informer_for
from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.errors import KubeError, TooLarge
from controller.kube.informer import Informer
from controller.kube.listing import Query, list_cached
from controller.kube.reflector import Health, Status
from controller.kube.resources import PODS as POD_RESOURCE
from controller.kube.resources import WELL_KNOWN, Resource
from controller.kube.slices import Slices
from controller.logs import log
from policies.base.names import MARKED
from policies.records.base import Record, Source
from policies.records.pod import PODS
from policies.store.cluster import Cluster

_FINISHED = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"
_LIVE = "status.phase!=Succeeded,status.phase!=Failed"
# Of a list that cannot be paged: about 5,000 ordinary pods.
_LARGEST = 32 << 20


class Watch(NamedTuple):
    sink: TableSink
    informer: Informer[Record]
    task: asyncio.Task[None]


class Watches:
    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        namespaces: Sequence[str],
        tasks: asyncio.TaskGroup,
        listener: Listener,
    ) -> None:
        self._client, self._cluster, self._namespaces = client, cluster, namespaces
        self._tasks, self._listener = tasks, listener
        self._discovery = Discovery(client)
        self._scopes: Sequence[str | None] = namespaces or (None,)
        self.has_live_pods = False
        self._search: asyncio.Task[None] | None = None
        self.running: dict[Source[Record], Watch] = {}

    def require(self, source: Source[Record]) -> None:
        if source not in self.running:
            self._start(source)
        self._cluster.tables[source].used = True

    def require_pods(self, *, live: bool) -> None:
        """Once live pods are cached they stay so: some may carry a label that has to come off."""
        if PODS in self.running and (self.has_live_pods or not live):
            return
        if narrow := self.running.get(PODS):
            narrow.task.cancel()
        self.has_live_pods = live
        self._start(PODS, "" if live else _FINISHED, finished_first=live and not narrow)
        if not live:
            self._search = self._tasks.create_task(
                self._widen_for_marked_live_pods(), name="marked-live-pods"
            )

    def list_again(self, source: Source[Record]) -> None:
        """If it is watched. Its records stay, and are in doubt until the list has ended."""
        if watch := self.running.get(source):
            watch.task.cancel()
            self._start(source, _FINISHED if source is PODS and not self.has_live_pods else "")

    def resource_of(self, source: Source[Record]) -> Resource | None:
        watch = self.running.get(source)
        return (watch and watch.informer.resource) or WELL_KNOWN.get((source.kind.group, source.kind.name))

    def is_deferred(self, source: Source[Record], key: str) -> bool:
        return source in self.running and self.running[source].informer.is_deferred(key)

    @property
    def head_start(self) -> bool:
        return self.running[PODS].sink.head_start

    @property
    def loading(self) -> bool:
        searching = self._search is not None and not self._search.done()
        return searching or any(
            watch.sink.table.syncing or watch.informer.behind for watch in self.running.values()
        )

    def stop_unread(self) -> None:
        for source, watch in list(self.running.items()):
            if not watch.sink.table.used and source is not PODS:
                self.stop(source)

    def stop(self, source: Source[Record]) -> None:
        self.running.pop(source).task.cancel()
        del self._cluster.tables[source]

    def close(self) -> None:
        for task in filter(None, (self._search, *(watch.task for watch in self.running.values()))):
            task.cancel()

    def _start(
        self, source: Source[Record], field_selector: str = "", *, finished_first: bool = False
    ) -> None:
        sink = TableSink(self._cluster, source, self._listener)
        state_namespace = self._cluster.state_namespace or self._client.namespace
        informer = informer_for(
            sink,
            self._client,
            self._discovery,
            self._namespaces,
            state_namespace,
            field_selector=field_selector,
        )
        sink.read_again = informer.read_again

        async def follow() -> None:
            if finished_first:
                with suppress(KubeError):  # then there is no head start
                    await self._list_finished(sink)
            await informer.run()

        self.running[source] = Watch(
            sink, informer, self._tasks.create_task(follow(), name=f"watch {source.kind}")
        )
        sink.health(Status(Health.LOADING), {})

    async def _list_finished(self, sink: TableSink) -> None:
        """Lets work on finished pods begin while the running ones, most of any cluster, are still listed.

        Should the server's cache lag, a write's preconditions fail.
        """
        slices, query = Slices(), Query(field_selector=_FINISHED)
        for namespace in self._scopes:
            for item in await list_cached(self._client, POD_RESOURCE, namespace, query, _LARGEST):
                sink.put(sink.questions.decode(PODS, item), listed=True)
                await slices.pause()
        sink.head_start = True
        self._listener.health_changed(PODS)

    async def _widen_for_marked_live_pods(self) -> None:
        """A rule that was taken out while podsweep was down may have left its label on running pods."""
        query = Query(f"{MARKED}={self._cluster.name}", _LIVE, metadata_only=True)
        for namespace in self._scopes:
            try:
                if await list_cached(self._client, POD_RESOURCE, namespace, query, _LARGEST):
                    self.require_pods(live=True)
            except TooLarge:
                self.require_pods(live=True)
            except KubeError as error:
                log(logging.WARNING, "could not look for labels left on live pods", error=str(error))
