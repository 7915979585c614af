"""Stores what an informer delivers in one table of the `Cluster`."""

from collections.abc import Iterable, Sequence

from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.informer import Informer
from controller.kube.listing import Query
from controller.kube.reflector import Health
from policies.base.causes import Cause
from policies.records.base import Record, Source
from policies.store.cluster import Cluster
from policies.store.topics import Topic


def is_older(version: str, other: str) -> bool:
    """Versions of one object are ordered where they are numbers, as kube-apiserver's are."""
    return version.isdecimal() and other.isdecimal() and int(version) < int(other)


class Listener:
    """Hears of each change to a `Cluster`. This one does nothing about it."""

    def changed(self, source: Source[Record], key: str, topics: list[Topic], *, urgent: bool) -> None:
        """A record came, went or has a new version."""

    def health_changed(self, source: Source[Record]) -> None:
        """A table's doubt came, went or has a new reason."""


class TableSink:
    def __init__(self, cluster: Cluster, source: Source[Record], listener: Listener | None = None) -> None:
        self.source = source
        self.table = cluster.open(source)
        self.state = Health.LOADING
        # For pods: the finished ones have been listed whole, and the list of the rest has met no failure.
        self.head_start = False
        self._cluster = cluster
        self._listener = listener or Listener()

    def put(self, record: Record, listed: bool) -> None:
        old = self.table.records.get(record.key)
        if old is not None and old.uid == record.uid:
            # A write's reply can be ahead of the watch. A relist is believed: etcd may have been restored.
            echo = (self.head_start or not listed) and is_older(record.version, old.version)
            if echo or record.version == old.version:
                return
        topics = self._cluster.swap(self.table, record.key, record)
        self._listener.changed(self.source, record.key, topics, urgent=not listed)

    def drop(self, key: str) -> None:
        if key in self.table.records:
            self._listener.changed(self.source, key, self._cluster.swap(self.table, key, None), urgent=True)

    def keys(self, namespace: str | None) -> Iterable[str]:
        if namespace is None:
            return self.table.records.keys()
        return [key for key, record in self.table.records.items() if record.namespace == namespace]

    def health(self, state: Health, why: str) -> None:
        kind = self.source.kind
        self.head_start &= state is Health.LOADING and not why
        doubt = {
            Health.FRESH: None,
            Health.LOADING: (Cause.SYNCING, f"the {kind} cache is not synced yet{why and ': '}{why}"),
            Health.STALE: (Cause.SYNCING, f"the {kind} cache is stale: {why}"),
            Health.ABSENT: (Cause.UNREADABLE, f"the cluster does not serve {kind}"),
            Health.FORBIDDEN: (Cause.UNREADABLE, why),
        }[state]
        if (state, doubt) != (self.state, self.table.doubt):
            self.state, self.table.doubt, self.table.served = state, doubt, state is not Health.ABSENT
            self._listener.health_changed(self.source)


def informer_for(
    sink: TableSink,
    client: Client,
    discovery: Discovery,
    namespaces: Sequence[str],
    state_namespace: str,
    *,
    field_selector: str = "",
    follow: bool = True,
) -> Informer[Record]:
    source = sink.source
    return Informer(
        client,
        discovery,
        source.kind.group,
        source.kind.name,
        [state_namespace] if source.own_state else namespaces,
        Query(source.label_selector, field_selector, source.metadata_only),
        source.decode,
        sink,
        follow=follow,
    )
