"""How one decision reads the cluster.

It notes all that is read through it. A decision depends on nothing else, so the controller knows exactly
which events call for it again, and needs no scan. What is missing is noted too, and raises `Doubt`.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar, cast

from policies.base.causes import Cause, Doubt
from policies.records.base import OwnerRef, Record, Source, Unreadable
from policies.records.leases import Heartbeat
from policies.records.pod import PODS
from policies.store.cluster import Cluster, EvictionHistory, Outage
from policies.store.ranking import Ranking
from policies.store.table import Index, Table, oversized
from policies.store.topics import (
    Braking,
    Bucket,
    Identified,
    LastEviction,
    Named,
    NodeLease,
    Rank,
    Synced,
    Topic,
)

R = TypeVar("R", bound=Record)


class MissingOwner(NamedTuple):
    source: Source[Record]
    namespace: str
    ref: OwnerRef

    def answered(self, cluster: Cluster, why: str | None) -> None:
        """None if the server says that it is gone, else why its pods must wait."""
        cluster.looked_up.setdefault(self.ref.uid, {})[self.namespace, self.ref] = why


class View:
    __slots__ = (
        "cluster",
        "lines",
        "missing_lease",
        "missing_owners",
        "missing_sources",
        "namespace",
        "reads",
        "shared",
        "to_confirm",
    )

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.namespace = ""  # of what is being decided: no index leads out of it
        self.reads: list[Topic] = []
        # Those of `reads` that all of a workload's pods read alike. If the answer lets the pod go, a change
        # needs no event, since a write is decided again. If it holds the pod, that is one of `lines`.
        self.shared: list[Topic] = []
        self.lines: list[Hashable] = []  # each holds all of its pods or none
        self.missing_sources: list[Source[Record]] = []  # to be listed
        self.missing_owners: list[MissingOwner] = []  # to be asked of the server, for `Cluster.looked_up`
        self.missing_lease: str | None = None  # the node whose Lease is to be read
        self.to_confirm: list[tuple[Source[Record], Record]] = []  # against the server, before any write

    def own_reads(self) -> list[Topic]:
        reads = self.reads.copy()
        for topic in self.shared:
            reads.remove(topic)
        return reads

    def table(self, source: Source[Record], namespace: str | None = None) -> Table:
        """The source's table, if it is whole and current in that namespace, or else in the view's."""
        if source not in self.cluster.tables:
            self.missing_sources.append(source)
        table = self.cluster.tables.get(source) or Table(source)
        table.used = True
        doubt = table.doubt_in(self.namespace if namespace is None else namespace)
        if doubt or source.optional:  # a failing watch of an optional source ends once nobody reads this
            self.reads.append(Synced(source))
        if doubt:
            raise Doubt(*doubt)
        return table

    def _indexed(self, source: Source[Record]) -> Table:
        """An oversized record is missing from its buckets, and could be the one that holds the others."""
        table = self.table(source)
        for key in table.keys_in(oversized, self.namespace):
            self.reads.append(Named(source, key))
            _readable(source, table.records[key])
        return table

    def find(self, source: Source[R], namespace: str, name: str) -> R | None:
        """None means not cached, which does not prove that it is gone."""
        key = f"{namespace}/{name}"
        self.reads.append(Named(source, key))
        record = self.table(source, namespace).records.get(key)
        return _readable(source, record) if record else None

    def get(self, source: Source[R], namespace: str, name: str) -> R:
        record = self.find(source, namespace, name)
        if record is None:
            raise Doubt(Cause.UNREADABLE, f"{source.kind.name} {name} was not found")
        return record

    def owner(
        self, source: Source[R], namespace: str, ref: OwnerRef, *, can_resume: bool = False
    ) -> R | None:
        """None means that the server has said that it is gone."""
        self.reads.append(Identified(ref.uid))
        records = self.table(source, namespace).records
        record = records.get(f"{namespace}/{ref.name}") or records.get(f"/{ref.name}")
        if record is not None and record.uid == ref.uid:
            if can_resume:
                self.to_confirm.append((source, record))
            return _readable(source, record)
        answers = self.cluster.looked_up.get(ref.uid, {})
        if (namespace, ref) not in answers:
            self.missing_owners.append(MissingOwner(source, namespace, ref))
            raise Doubt(Cause.SYNCING, f"its owner {ref} is being looked up")
        if why := answers[namespace, ref]:
            raise Doubt(Cause.OWNER_NOT_DONE, why)
        return None

    def related(self, source: Source[R], index: Index, bucket: Hashable) -> Iterator[R]:
        """The records in one bucket of an index. A change to any of them is a topic."""
        self.reads.append(Bucket(source, index, bucket))
        table = self._indexed(source)
        return (_readable(source, table.records[key]) for key in table.keys_in(index, bucket))

    def siblings(self, index: Index, bucket: Hashable) -> Collection[str]:
        """The keys of the pods in one bucket, at no cost for each. The read is a shared one."""
        self.reads.append(topic := Bucket(PODS, index, bucket))
        self.shared.append(topic)
        return self._indexed(PODS).keys_in(index, bucket)

    def among_newest(
        self, record: R, size: int, group: Bucket, rules: Hashable, counts: Callable[[R], bool]
    ) -> bool:
        """Whether the record is among the newest `size` of its group for which `counts` holds.

        The ranking is kept under `rules`, so equal `rules` must come with the same `counts`.
        """
        if size == 0:
            return False
        self.table(group.source)
        self.reads.append(Rank(record.key))
        rankings = self.cluster.rankings.setdefault(group, {})
        if (rules, size) not in rankings:
            rankings[rules, size] = Ranking(size, partial(self.cluster.group_members, group), counts)
        return record.key in rankings[rules, size].top

    def heartbeat(self, node: str, since: float = 0.0) -> Heartbeat:
        """The node's Lease, as the server had it at `since` or later."""
        self.reads.append(NodeLease(node))
        known = self.cluster.heartbeats.get(node)
        if known and known.problem:
            raise Doubt(Cause.UNREADABLE, known.problem)
        if known is None or known.asked < since:
            self.missing_lease = node
            raise Doubt(Cause.SYNCING, f"the Lease of node {node} is being read")
        return known

    def outage(self) -> Outage:
        self.reads.append(Braking(Cause.OUTAGE))
        if not isinstance(self.cluster.outage, Outage):
            raise Doubt(*self.cluster.outage)
        return self.cluster.outage

    def evictions(self, workload: str) -> EvictionHistory | None:
        self.reads.append(topic := LastEviction(workload))
        self.shared.append(topic)
        return self.cluster.evictions.get(workload)


def _readable(source: Source[R], record: Record) -> R:
    if isinstance(record, Unreadable):
        raise Doubt(Cause.MALFORMED, f"{source.kind.name} {record.name} is unreadable: {record.problem}")
    return cast("R", record)
