"""Reads afresh what a write depends on and cannot name in its preconditions: a node, a job's pods."""

import asyncio
import time
from collections.abc import Mapping

from controller.cache.heartbeats import Heartbeats
from controller.cache.owners import read_identity
from controller.kube.client import Client
from controller.kube.listing import Query, list_pages
from controller.kube.resources import NODES, PODS
from policies.records import core
from policies.records.base import Record, decode_object
from policies.records.core import Node
from policies.records.jobs import BatchJob
from policies.records.pod import Pod
from policies.spec.verdict import Action, Together, Verdict
from policies.store.cluster import Cluster

# A list costs the server a pass over the namespace, which for every job would be quadratic.
_MOST_READ_SINGLY = 16
# The watch of pods can be silent for a minute before that is noticed, and so lack a pod this new.
_RECENT = 120.0


def _may_have_unseen_pods(together: Together) -> bool:
    job, pods, _ = together
    if job.outcome is None:
        return True
    all_seen = isinstance(job, BatchJob) and job.counted <= len(pods)
    return not all_seen and time.time() < (job.ended or job.created) + _RECENT


class LastLook:
    def __init__(self, client: Client, cluster: Cluster, heartbeats: Heartbeats) -> None:
        self._client, self._cluster, self._heartbeats = client, cluster, heartbeats

    async def agrees(self, record: Record, verdict: Verdict) -> bool:
        """False if the cache is behind. A Lease that was renewed shows in the next decision."""
        if verdict.together:
            return await self._pods_are_current(verdict.together)
        assert isinstance(record, Pod)
        began = time.time()
        while (known := self._cluster.heartbeats.get(record.node)) is None or known.asked < began:
            await asyncio.shield(self._heartbeats.ask(record.node))
        stored, cached = await read_identity(self._client, NODES, "", record.node), self._node_of(record)
        return bool(
            stored and cached and (stored.uid, stored.resource_version) == (cached.uid, cached.version)
        )

    def stands(self, record: Record, verdict: Verdict) -> bool:
        """Whether the node is still silent, or the pods that go with the write are as they were judged."""
        if isinstance(record, Pod) and verdict.action is Action.FORCE_DELETE:
            node = self._node_of(record)
            return isinstance(node, Node) and node.silent
        cached = self._cluster.pods.records
        return not verdict.together or all(cached.get(pod.key, pod) is pod for pod in verdict.together.pods)

    def _node_of(self, pod: Pod) -> Record | None:
        nodes = self._cluster.tables.get(core.NODES)
        return nodes.records.get(f"/{pod.node}") if nodes else None

    async def _pods_are_current(self, together: Together) -> bool:
        job, pods, _ = together
        listed: Mapping[str, tuple[str, str]] = {}
        if job.pod_selector and (len(pods) > _MOST_READ_SINGLY or _may_have_unseen_pods(together)):
            listed = await self._list(together)
        cached = self._cluster.pods.records
        for key, stored in listed.items():
            if key not in cached or (cached[key].uid, cached[key].version) != stored:
                return False
        rest = [pod for pod in pods if pod.key not in listed]
        for start in range(0, len(rest), _MOST_READ_SINGLY):
            if not all(await asyncio.gather(*map(self._unchanged, rest[start : start + _MOST_READ_SINGLY]))):
                return False
        return True

    async def _list(self, together: Together) -> dict[str, tuple[str, str]]:
        """The UID and version of each of its pods, by key."""
        job, query = together.job, Query(together.job.pod_selector, metadata_only=True)
        pages = list_pages(self._client, PODS, job.namespace, query)
        found = [
            Record(*decode_object(item).metadata.record()) async for page in pages for item in page.items
        ]
        return {pod.key: (pod.uid, pod.version) for pod in found if pod.owner and pod.owner.uid == job.uid}

    async def _unchanged(self, pod: Pod) -> bool:
        """A finished pod that has gone meanwhile holds nothing. An unfinished one may have a successor."""
        stored = await read_identity(self._client, PODS, pod.namespace, pod.name)
        if stored is None:
            return pod.finished
        return (stored.uid, stored.resource_version) == (pod.uid, pod.version)
