"""What the reconcilers share, and the way from a change in the cluster to the keys that it concerns."""

import asyncio
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from controller.cache.caches import Caches
from controller.cache.confirmations import Confirmations, caught_up_topic
from controller.cache.feed import Listener
from controller.cache.owners import OwnerLookups
from controller.kube.client import Client
from controller.kube.informer import Health
from controller.reconcile.gate import GATE, Gate
from controller.report.events import Events
from controller.report.metrics import Metrics
from controller.runtime.settings import Settings
from policies.cluster import Cluster
from policies.file.schema import Policy
from policies.records.base import Record, Source, Topic
from policies.records.pod import PODS
from policies.view import View
from queues.bucket import TokenBucket
from queues.quota import Quota


class Active(NamedTuple):
    """The policy in force. A reload replaces the whole value."""

    policy: Policy
    hash: str
    rehearsing: bool  # a dry run or a pause: decide and report, write nothing


class Member(Protocol):
    """A reconciler, as the hub sees it."""

    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None: ...
    def announce(self, topics: Iterable[Topic], *, urgent: bool) -> None: ...
    def reads(self, topic: Topic) -> bool: ...
    def wake(self, key: Any, *, urgent: bool) -> None: ...


class Hub(Listener):
    def __init__(
        self,
        client: Client,
        settings: Settings,
        active: Active,
        metrics: Metrics,
        events: Events,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.client, self.settings, self.active = client, settings, active
        self.metrics, self.events = metrics, events
        self.members: list[Member] = []
        self.state_namespace = settings.state_namespace or client.namespace
        self.cluster = Cluster(settings.name, self.state_namespace)
        self.caches = Caches(client, self.cluster, settings.namespaces, tasks, self)
        self.lookups = OwnerLookups(
            client,
            self.cluster,
            metrics.queue("owners"),
            self.caches.resource_of,
            self._is_read,
            self.announce,
        )
        self.confirmations = Confirmations(client)
        self.gate = Gate(self.cluster.pods, self.caches, lambda: self.announce(GATE))
        self.bucket = TokenBucket(settings.qps, max(1, int(settings.qps)))
        self.quota = Quota[Any](lambda parked: parked[0].wake(parked[1], urgent=False))  # (member, key)

    def supply(self, view: View) -> None:
        """Starts fetching what a decision lacked. Its key is woken by the topics that it read."""
        if view.missing_sources:
            self._drop_idle_watches(view)
        for source in view.missing_sources:
            self.caches.require(source)
        for missing in view.missing_owners:
            self.lookups.ask(missing)

    def announce(self, *topics: Topic, urgent: bool = True) -> None:
        for member in self.members:
            member.announce(topics, urgent=urgent)

    def changed(self, source: Source[Record], key: str, topics: list[Topic], *, urgent: bool) -> None:
        record = self.cluster.tables[source].records.get(key)
        if record and self.confirmations.caught_up(record):
            topics.append(caught_up_topic(record.uid))
        if looked_up := self.cluster.looked_up:
            for topic in topics:
                if any(looked_up.get(topic, {}).values()):  # the cache has caught up with "it exists"
                    del looked_up[topic]
        for member in self.members:
            member.changed(source, key, urgent=urgent)
            member.announce(topics, urgent=urgent)

    def health_changed(self, source: Source[Record]) -> None:
        self.announce(source, urgent=False)
        if source is PODS:
            self.gate.changed()

    def _drop_idle_watches(self, view: View) -> None:
        """A pod can name any kind as its owner. Those that wait for one in doubt read its source."""
        for source, watch in list(self.caches.watches.items()):
            wanted = source in view.reads or self._is_read(source)
            if source.optional and watch.feed.state in (Health.ABSENT, Health.FORBIDDEN) and not wanted:
                self.caches.stop(source)

    def _is_read(self, topic: Topic) -> bool:
        return any(member.reads(topic) for member in self.members)
