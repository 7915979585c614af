"""Keeps the `Cluster` filled with what decisions ask for, and tells them when what they read has changed."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from typing import Protocol

from controller.cache.confirmations import Confirmations
from controller.cache.heartbeats import Heartbeats
from controller.cache.last_look import LastLook
from controller.cache.owners import OwnerLookups
from controller.cache.sink import Listener
from controller.cache.watches import Watches
from controller.kube.client import Client
from controller.kube.reflector import Health
from policies.decision.expressions import asked_by
from policies.decision.needs import needs_live_pods
from policies.records.base import Record, Source
from policies.records.pod import PODS, Pod
from policies.spec.policy import Policy
from policies.store.cluster import Cluster
from policies.store.topics import CaughtUp, MayWrite, Synced, Topic
from policies.store.view import MissingOwner, View
from queues.retries import RetryingQueue

_SWEEP_EVERY = 2.0


class Reader(Protocol):
    """A reconciler, as the cache sees it."""

    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None: ...
    def announce(self, topics: Iterable[Topic], *, urgent: bool) -> None: ...
    def reads(self, topic: Topic) -> bool: ...


class Cache(Listener):
    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        namespaces: Sequence[str],
        tasks: asyncio.TaskGroup,
        lookups: RetryingQueue[MissingOwner],
    ) -> None:
        self.cluster = cluster
        self.readers: list[Reader] = []
        self.watches = Watches(client, cluster, namespaces, tasks, self)
        resource_of = self.watches.resource_of
        self.lookups = OwnerLookups(
            client, cluster, lookups, resource_of, self.watches.is_deferred, self._is_read, self.announce
        )
        self.confirmations = Confirmations(client, resource_of)
        self.heartbeats = Heartbeats(client, cluster, tasks, self._is_read, self.announce)
        self.last_look = LastLook(client, cluster, self.heartbeats)
        self._sweep: asyncio.TimerHandle | None = None
        cluster.watched_since = time.time()

    def is_synced_for(self, record: Record | None) -> bool:
        """Without a record: whether the pods of any namespace are.

        Finished pods are synced first. A decision that reads any other pod is in doubt until all are.
        """
        pods = self.cluster.pods
        if record is None:
            return pods.doubt is None or None in pods.doubts.values()
        return pods.doubt_in(record.namespace) is None or (
            self.watches.head_start and isinstance(record, Pod) and record.finished
        )

    def policy_changed(self, policy: Policy) -> None:
        self.cluster.rankings.clear()
        for table in self.cluster.tables.values():
            table.used = False
        self.answer_for(policy)
        self.watches.require_pods(live=needs_live_pods(policy))

    def answer_for(self, *policies: Policy) -> None:
        """The cache holds no whole objects, so a new expression takes a new list."""
        for source in self.cluster.questions.add(asked_by(*policies)):
            self.watches.list_again(source)

    def supply(self, view: View) -> None:
        """Starts fetching what a decision lacked. Its key is woken by the topics that it read."""
        for source in view.missing_sources:
            self.watches.require(source)
            if source.optional:
                self._sweep_soon()
        for missing in view.missing_owners:
            self.lookups.ask(missing)
        if view.missing_lease:
            self.heartbeats.ask(view.missing_lease)

    def written(self, source: Source[Record], key: str, old: Record | None, new: Record | None) -> None:
        """Stores a write's reply, unless the watch was quicker."""
        sink = self.watches.running[source].sink
        if sink.table.records.get(key) is old:
            if new:
                sink.put(new, listed=False)
            else:
                sink.drop(key)

    def announce(self, *topics: Topic, urgent: bool = True) -> None:
        for reader in self.readers:
            reader.announce(topics, urgent=urgent)

    def changed(self, source: Source[Record], key: str, topics: list[Topic], *, urgent: bool) -> None:
        if record := self.cluster.tables[source].records.get(key):
            if self.confirmations.caught_up(record):
                topics.append(CaughtUp(record.uid))
            if self.cluster.looked_up and any(self.cluster.looked_up.get(record.uid, {}).values()):
                del self.cluster.looked_up[record.uid]  # "it exists" would outlive the object
        if source is PODS and not urgent:  # it was listed, and a list skips whatever came in between
            self.cluster.watched_since = time.time()
        for reader in self.readers:
            reader.changed(source, key, urgent=urgent)
            reader.announce(topics, urgent=urgent)

    def health_changed(self, source: Source[Record]) -> None:
        self.announce(Synced(source), urgent=False)
        if source is PODS:
            self.announce(MayWrite())

    def _sweep_soon(self) -> None:
        self._sweep = self._sweep or asyncio.get_running_loop().call_later(
            _SWEEP_EVERY, self._drop_idle_watches
        )

    def _drop_idle_watches(self) -> None:
        """A pod can name any kind as its owner, so a failing watch lasts only while a pod waits for it."""
        self._sweep = None
        for source, (sink, informer, _) in list(self.watches.running.items()):
            if source.optional:
                failing = (sink.state is Health.ABSENT or informer.error) and Health.FRESH not in sink.states
                if failing and not self._is_read(Synced(source)):
                    self.watches.stop(source)
                else:
                    self._sweep_soon()

    def _is_read(self, topic: Topic) -> bool:
        return any(reader.reads(topic) for reader in self.readers)
