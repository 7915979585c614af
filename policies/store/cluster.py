"""What podsweep knows of a cluster. `run`, `plan` and `explain` fill it in their own ways."""

import math
from collections.abc import Hashable, Iterator

import msgspec

from policies.base.causes import Cause
from policies.base.names import DEFAULT_NAME
from policies.records.base import OwnerRef, Record, Source
from policies.records.core import CRON_JOB, JOB, JOBS
from policies.records.leases import Heartbeat
from policies.records.pod import PODS, Pod
from policies.store.mark_memory import MarkMemory
from policies.store.ranking import Ranking
from policies.store.table import OwnerKey, Table, by_owner
from policies.store.topics import Rank, Topic


class EvictionHistory(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """What is remembered of the evictions from one workload. The state record stores it."""

    pod_key: str  # the last pod evicted
    pod_uid: str
    at: float
    active: int  # the workload's pods at that time, that one included
    # Its pods when an unready one was first evicted: all older than `newest`, and those of that second.
    newest: float | None = None
    originals: frozenset[str] = frozenset()
    strikes: int = 0  # replacements evicted since

    def is_replacement(self, pod: Pod) -> bool:
        if self.newest is None or pod.uid == self.pod_uid:
            return False
        return pod.created >= self.newest and pod.uid not in self.originals


class Outage(msgspec.Struct, frozen=True, gc=False):
    """What the nodes' readiness amounts to."""

    until: float = 0.0  # when the last outage ended, or will; infinite while too many nodes are not Ready
    last_failure: float = 0.0  # when a node last stopped being Ready


class Cluster:
    def __init__(self, name: str = DEFAULT_NAME, state_namespace: str | None = None) -> None:
        self.name = name
        self.state_namespace = state_namespace
        self.pods = Table(PODS)
        self.tables: dict[Source[Record], Table] = {PODS: self.pods}
        # Owners that are not cached: None if the server said that it is gone, else why it is in doubt.
        # By UID, then by the whole reference and its namespace: a reference can be copied or made up.
        self.looked_up: dict[str, dict[tuple[str, OwnerRef], str | None]] = {}
        self.marks = MarkMemory()
        self.outage: Outage | tuple[Cause, str] = Outage()  # or the doubt about the nodes
        self.widening: str | None = None  # why the widening brake holds everything
        self.uncounted: set[str] = (
            set()
        )  # UIDs that it holds until it can tell what the new policy does to them
        self.heartbeats: dict[str, Heartbeat] = {}  # by node, for the silent ones that were asked about
        self.watched_since = math.inf  # every change to a pod from then on has been seen
        self.evictions: dict[str, EvictionHistory] = {}  # by `pacing.workload_of`
        # By the group's owner. They hold a policy's rules: clear them when it changes.
        self.rankings: dict[OwnerKey, dict[Hashable, Ranking]] = {}

    def open(self, source: Source[Record]) -> Table:
        """The source's table; a new one is in doubt until whoever fills it says otherwise."""
        if source not in self.tables:
            self.tables[source] = Table(source)
        return self.tables[source]

    def swap(self, table: Table, key: str, new: Record | None) -> list[Topic]:
        """Stores `new`, or drops the key, and returns the topics that this changes."""
        old = table.records.get(key)
        topics = table.swap(key, new)
        if old and (new is None or old.uid != new.uid):
            self.marks.forget(old.uid)
        if table is self.pods:
            if self.rankings and topics:
                topics += self._rerank_pod(key, old, new)
        elif table.source is JOBS and not (old and new and (old.uid, old.owners) == (new.uid, new.owners)):
            topics += self._rerank_jobs(old, new)
        return topics

    def group_members(self, group: OwnerKey) -> Iterator[Record]:
        """The pods of an owner, and those of its Jobs."""
        owners = [group]
        if jobs := self.tables.get(JOBS):
            children = (jobs.records[key] for key in jobs.keys_in(by_owner, group))
            owners += ((job.namespace, job.uid) for job in children if job.owners[0].kind == CRON_JOB)
        for owner in owners:
            yield from (self.pods.records[key] for key in self.pods.keys_in(by_owner, owner))

    def _groups_of(self, pod: Record | None) -> set[OwnerKey]:
        owner = pod.owner if pod else None
        if pod is None or owner is None:
            return set()
        jobs = self.tables.get(JOBS) if owner.kind == JOB else None
        job = jobs.records.get(f"{pod.namespace}/{owner.name}") if jobs else None
        if job and job.uid == owner.uid and job.owner and job.owner.kind == CRON_JOB:
            return {(pod.namespace, owner.uid), (pod.namespace, job.owner.uid)}
        return {(pod.namespace, owner.uid)}

    def _rerank_pod(self, key: str, old: Record | None, new: Record | None) -> Iterator[Topic]:
        joined = self._groups_of(new)
        for group in (joined | self._groups_of(old)) & self.rankings.keys():
            for ranking in self.rankings[group].values():
                yield from map(Rank, ranking.update(key, new if group in joined else None))
            self._forget_if_empty(group)

    def _rerank_jobs(self, old: Record | None, new: Record | None) -> Iterator[Topic]:
        for group in self.rankings.keys() & {by_owner(job) for job in (old, new) if job}:
            for ranking in self.rankings[group].values():
                yield from map(Rank, ranking.refill())
            self._forget_if_empty(group)

    def _forget_if_empty(self, group: OwnerKey) -> None:
        if not any(ranking.top for ranking in self.rankings[group].values()):
            del self.rankings[group]
