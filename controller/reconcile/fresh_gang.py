"""Reads one gang from the server itself, so that no termination rests on a cache that is behind."""

import asyncio
import copy
from collections.abc import Callable

from controller.kube.client import Client
from controller.kube.errors import NotFound, Withheld
from controller.kube.listing import Query, list_pages
from controller.kube.resources import PODS as POD_RESOURCE
from controller.kube.resources import Resource
from policies.gangs.kinds import ADAPTERS
from policies.gangs.shape import GangKey
from policies.records.base import Record, Source
from policies.records.pod import PODS
from policies.store.cluster import Cluster
from policies.store.table import Table
from policies.store.topics import Named
from policies.store.view import View

_READS_AT_ONCE = 16


async def read_afresh(
    client: Client, resource_of: Callable[[Source[Record]], Resource | None], key: GangKey, view: View
) -> Cluster:
    """The cached cluster, but with the gang's pods, objects and owners as they are now."""
    adapter, fresh = ADAPTERS[key.kind], copy.copy(view.cluster)
    tables = {source: Table(source) for source in (PODS, *adapter.sources)}
    topics = {(topic.source, topic.key) for topic in view.reads if isinstance(topic, Named)}
    owners = {(source, owner.key) for source, owner in view.to_confirm}
    for source in {source for source, _ in owners}:
        tables[source] = Table(source)
        tables[source].records = dict(view.cluster.tables[source].records)
    fresh.tables, fresh.pods, fresh.rankings = view.cluster.tables | tables, tables[PODS], {}
    wanted = iter(owners | {(source, name) for source, name in topics if source in adapter.sources})

    def keep(source: Source[Record], record: Record) -> None:
        tables[source].swap(record.key, record)

    async def read_objects() -> None:
        for source, cached in wanted:
            resource, (namespace, _, name) = resource_of(source), cached.partition("/")
            if resource is None:
                raise Withheld(f"{source.kind} is no longer served")
            try:
                keep(source, source.decode(await client.read(resource.path(namespace or None, name))))
            except NotFound:
                tables[source].swap(cached, None)

    await asyncio.gather(*(read_objects() for _ in range(_READS_AT_ONCE)))
    async for page in list_pages(client, POD_RESOURCE, key.namespace, Query(adapter.selector(key))):
        for item in page.items:
            keep(PODS, fresh.questions.decode(PODS, item))
    for table in tables.values():
        table.doubt = None
    return fresh
