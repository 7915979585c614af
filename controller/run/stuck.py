"""The gauge of pods that are stuck Terminating, for any policy.

A pod that a finalizer holds has finished, so it is always cached. One on a lost node may not be, nor its
node. Those are looked for now and then: one line for each node, then only the pods of the lost ones.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec
from msgspec.structs import replace

from controller.cache.watches import Watches
from controller.kube import resources
from controller.kube.answers import parse
from controller.kube.client import JSON, Client
from controller.kube.errors import Forbidden, KubeError
from controller.kube.listing import Query, list_cached
from controller.logs import log
from controller.telemetry.metrics import Metrics
from policies.decision.stuck import StuckOn, is_overdue, stuck_terminating
from policies.records.base import Record
from policies.records.core import NODES, Node
from policies.records.pod import PODS, Pod
from policies.store.cluster import Cluster

_SURVEY_EVERY = 60.0
_WITHOUT_PERMISSION = 3600.0
_PAUSE = 0.1  # between nodes, so that an outage brings the API server no burst
_LARGEST = 32 << 20
_TABLE = f"{JSON};as=Table;g=meta.k8s.io;v=v1"
_MOST_FINALIZERS = 20  # anyone can make one up


class _Row(msgspec.Struct):
    cells: list[object]  # the name, then what `kubectl get nodes` shows as the status


class _Table(msgspec.Struct):
    rows: list[_Row] | None


def _terminating(pod: Record) -> bool | None:
    return pod.terminating or None


class StuckPods:
    def __init__(
        self, client: Client, cluster: Cluster, watches: Watches, namespaces: Sequence[str], metrics: Metrics
    ) -> None:
        self._client, self._cluster, self._watches = client, cluster, watches
        self._scopes: Sequence[str | None] = namespaces or (None,)
        self._nodes: Mapping[str, Record] = {}  # the lost ones, by key
        self._pods: dict[str, Record] = {}  # those of theirs that are being deleted
        help_text = "Pods that are past their deletionTimestamp, by what holds them."
        metrics.tally("podsweep_pods_stuck_terminating", help_text, ("reason", "finalizer"), self._count)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SURVEY_EVERY)
            try:
                await self._survey()
            except KubeError as error:
                self._nodes, self._pods = {}, {}
                log(logging.INFO, "pods on lost nodes cannot be counted", error=str(error))
                if isinstance(error, Forbidden):
                    await asyncio.sleep(_WITHOUT_PERMISSION)

    def _cached_nodes(self) -> dict[str, Record] | None:
        table = self._cluster.tables.get(NODES)
        return table.records if table and not table.doubt else None

    def _count(self) -> Counter[tuple[str, ...]]:
        table, nodes, now = self._cluster.pods, self._cached_nodes() or self._nodes, time.time()
        pods = self._pods | {key: table.records[key] for key in table.keys_in(_terminating, True)}
        counts, finalizers = Counter[tuple[str, ...]](), Counter[str]()
        for pod in (each for each in pods.values() if isinstance(each, Pod)):
            node = nodes.get(f"/{pod.node}")
            if stuck := stuck_terminating(pod, node if isinstance(node, Node) else None, now):
                if stuck.finalizers:
                    finalizers[stuck.finalizers[0]] += 1
                else:
                    counts[stuck.on, ""] += 1
        for place, (name, count) in enumerate(finalizers.most_common()):
            counts[StuckOn.FINALIZER, name if place < _MOST_FINALIZERS else "_other"] += count
        return counts

    async def _survey(self) -> None:
        nodes = self._cached_nodes()
        if nodes is None:
            nodes = await self._unready_nodes()
        lost = {key: node for key, node in nodes.items() if isinstance(node, Node) and node.silent}
        pods: dict[str, Record] = {}
        for node in () if self._watches.has_live_pods else lost.values():
            query = Query(field_selector=f"spec.nodeName={node.name}", metadata_only=True)
            for namespace in self._scopes:
                for item in await self._list(resources.PODS, namespace, query):
                    if isinstance(pod := PODS.decode(item), Pod) and is_overdue(pod, time.time()):
                        pods[pod.key] = replace(pod, node=node.name)
        self._nodes, self._pods = lost, pods

    async def _unready_nodes(self) -> dict[str, Record]:
        params = {"resourceVersion": "0", "includeObject": "None"}
        answer = await self._client.request("GET", resources.NODES.path(), params=params, accept=_TABLE)
        found = [
            NODES.decode(item)
            for row in parse(answer, _Table).rows or ()
            if not str(row.cells[1]).startswith("Ready")
            for item in await self._list(
                resources.NODES, None, Query(field_selector=f"metadata.name={row.cells[0]}")
            )
        ]
        return {node.key: node for node in found}

    async def _list(self, resource: resources.Resource, scope: str | None, query: Query) -> list[msgspec.Raw]:
        await asyncio.sleep(_PAUSE)
        return await list_cached(self._client, resource, scope, query, _LARGEST)
