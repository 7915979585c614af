"""Stores what an informer delivers in one table of the `Cluster`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from controller.cache.room import Room
from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.informer import Informer
from controller.kube.listing import Query, is_older
from controller.kube.reflector import Health, Status
from policies.base.causes import Cause
from policies.records.base import Record, Source
from policies.store.cluster import Cluster
from policies.store.topics import Topic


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
        self.namespaces: Mapping[str, Status] = {}
        self.questions = cluster.questions
        self.read_again: Callable[[str], None] = lambda _: None  # has the object of that key put again
        self._cluster = cluster
        self._room = Room()
        self._listener = listener or Listener()

    def put(self, record: Record, listed: bool) -> None:
        old = self.table.records.get(record.key)
        if old is not None and old.uid == record.uid:
            # A write's reply can be ahead of the watch. A relist is believed: etcd may have been restored.
            echo = (self.head_start or not listed) and is_older(record.version, old.version)
            if echo or record == old:  # one version can come again, with answers that it lacked
                return
        admitted = record if self.source.own_state else self._room.admit(record)
        topics = self._cluster.swap(self.table, record.key, admitted)
        self._listener.changed(self.source, record.key, topics, urgent=not listed)
        self._fill_room(record.namespace)

    def drop(self, key: str) -> None:
        if old := self.table.records.get(key):
            self._room.release(old)
            self._listener.changed(self.source, key, self._cluster.swap(self.table, key, None), urgent=True)
            self._fill_room(old.namespace)

    def _fill_room(self, namespace: str) -> None:
        """A finished pod that was turned away may never have another event."""
        if key := self._room.now_fits(namespace):
            self.read_again(key)

    def keys(self, namespace: str | None) -> Iterable[str]:
        if namespace is None:
            return self.table.records.keys()
        return [key for key, record in self.table.records.items() if record.namespace == namespace]

    @property
    def states(self) -> list[Health]:
        """One for each namespace that is watched on its own, or else one for all."""
        return [status.state for status in self.namespaces.values()] or [self.state]

    @property
    def in_sight(self) -> bool:
        """Whether it is current somewhere, and has met a failure wherever it is not."""
        first_lists = (
            status.state is Health.LOADING and not status.why for status in self.namespaces.values()
        )
        return Health.FRESH in self.states and not any(first_lists)

    def health(self, whole: Status, namespaces: Mapping[str, Status]) -> None:
        table, (state, why) = self.table, whole
        self.head_start &= state is Health.LOADING and not why
        self.state, self.namespaces, table.served = state, namespaces, state is not Health.ABSENT
        doubts = self._doubt(whole), {name: self._doubt(status) for name, status in namespaces.items()}
        if doubts != (table.doubt, table.doubts):
            table.doubt, table.doubts = doubts
            self._listener.health_changed(self.source)

    def _doubt(self, status: Status) -> tuple[Cause, str] | None:
        kind, why = self.source.kind, status.why
        return {
            Health.FRESH: None,
            Health.LOADING: (Cause.SYNCING, f"the {kind} cache is not synced yet{why and ': '}{why}"),
            Health.STALE: (Cause.SYNCING, f"the {kind} cache is stale: {why}"),
            Health.ABSENT: (Cause.UNREADABLE, f"the cluster does not serve {kind}"),
            Health.FORBIDDEN: (Cause.UNREADABLE, why),
        }[status.state]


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
        Query(source.label_selector, field_selector, source.metadata_only and source not in sink.questions),
        partial(sink.questions.begin, source),
        sink,
        follow=follow,
    )
