"""What an eviction takes beyond other writes: a fresh read before it, and a note for pacing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from controller.cache.owners import read_identity
from controller.kube.client import Client
from controller.kube.errors import KubeError, may_have_happened
from controller.kube.resources import PODS
from policies.decision.pacing import MEMORY, after_eviction, workload_of
from policies.records.base import Record
from policies.records.pod import Pod
from policies.store.cluster import Cluster, EvictionHistory
from policies.store.topics import LastEviction, Topic
from policies.store.view import View


class Evictions:
    def __init__(self, client: Client, cluster: Cluster, announce: Callable[[Topic], None]) -> None:
        self._client, self._cluster, self._announce = client, cluster, announce

    async def is_current(self, pod: Record) -> bool:
        """An eviction cannot carry the pod's version, so the pod is read just before it."""
        stored = await read_identity(self._client, PODS, pod.namespace, pod.name)
        return stored is not None and (stored.uid, stored.resource_version) == (pod.uid, pod.version)

    @contextmanager
    def noted(self, pod: Record, now: float) -> Iterator[None]:
        """Notes it before the request, so that no sibling is evicted meanwhile. A refusal undoes that."""
        evictions = self._cluster.evictions
        if not isinstance(pod, Pod) or (workload := workload_of(pod)) is None:
            yield
            return
        before, note = evictions.get(workload), after_eviction(pod, workload, View(self._cluster), now)
        self._store(workload, note)
        while evictions[oldest := next(iter(evictions))].at + MEMORY < now:
            del evictions[oldest]
        try:
            yield
        except KubeError as error:
            if not may_have_happened(error) and evictions.get(workload) is note:
                self._store(workload, before)
            raise

    def _store(self, workload: str, note: EvictionHistory | None) -> None:
        self._cluster.evictions.pop(workload, None)
        if note:
            self._cluster.evictions[workload] = note
        self._announce(LastEviction(workload))
