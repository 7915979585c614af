"""What podsweep knows of a cluster. `run`, `plan` and `explain` fill it in their own ways."""

import math
from collections.abc import Hashable, Iterator, Set

import msgspec

from policies.base.causes import Cause
from policies.base.names import DEFAULT_NAME
from policies.expressions.questions import Questions
from policies.records.base import OwnerRef, Record, Source
from policies.records.core import CRON_JOB, JOB, JOBS
from policies.records.leases import Heartbeat
from policies.records.pod import PODS, Pod
from policies.store.mark_memory import MarkMemory
from policies.store.ranking import Ranking
from policies.store.receipts import Receipts
from policies.store.table import Table, by_owner
from policies.store.topics import Bucket, Rank, Topic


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
        self.questions = Questions()  # whoever fills a table decodes with it
        self.marks = MarkMemory()
        self.receipts = Receipts()
        self.outage: Outage | tuple[Cause, str] = Outage()  # or the doubt about the nodes
        self.widening: str | None = None  # why the widening brake holds everything
        # What it holds until it can tell what the new policy does there: UIDs or kinds, and namespaces.
        self.uncounted: Set[str] = frozenset()
        self.uncounted_namespaces: Set[str] = frozenset()
        self.heartbeats: dict[str, Heartbeat] = {}  # by node, for the silent ones that were asked about
        self.watched_since = math.inf  # every change to a pod from then on has been seen
        self.evictions: dict[str, EvictionHistory] = {}  # by `pacing.workload_of`
        # By group. They hold a policy's rules: clear them when it changes.
        self.rankings: dict[Bucket, dict[Hashable, Ranking]] = {}

    def open(self, source: Source[Record]) -> Table:
        """The source's table; a new one is in doubt until whoever fills it says otherwise."""
        if source not in self.tables:
            self.tables[source] = Table(source)
            # Those of a table that was given up have missed its changes.
            self.rankings = {
                group: each for group, each in self.rankings.items() if group.source is not source
            }
        return self.tables[source]

    def swap(self, table: Table, key: str, new: Record | None) -> list[Topic]:
        """Stores `new`, or drops the key, and returns the topics that this changes."""
        old = table.records.get(key)
        topics = table.swap(key, new)
        if old and (new is None or old.uid != new.uid):
            self.marks.forget(old.uid)
            self.receipts.forget(old.uid)
        if self.rankings and topics:
            topics += self._rerank(table, key, old, new, topics)
            if table.source is JOBS and not (old and new and (old.uid, old.owners) == (new.uid, new.owners)):
                topics += self._rerank_cron_jobs(old, new)
        return topics

    def group_members(self, group: Bucket) -> Iterator[Record]:
        """The records in a bucket. An owner's pods include those of its Jobs."""
        table, values = self.tables[group.source], [group.value]
        if table is self.pods and group.index is by_owner and (jobs := self.tables.get(JOBS)):
            children = (jobs.records[key] for key in jobs.keys_in(by_owner, group.value))
            values += ((job.namespace, job.uid) for job in children if job.owners[0].kind == CRON_JOB)
        for value in values:
            yield from (table.records[key] for key in table.keys_in(group.index, value))

    def _cron_job_of(self, pod: Record | None) -> Bucket | None:
        owner = pod.owner if pod else None
        if pod is None or owner is None:
            return None
        jobs = self.tables.get(JOBS) if owner.kind == JOB else None
        job = jobs.records.get(f"{pod.namespace}/{owner.name}") if jobs else None
        if job and job.uid == owner.uid and job.owner and job.owner.kind == CRON_JOB:
            return Bucket(PODS, by_owner, (pod.namespace, job.owner.uid))
        return None

    def _rerank(
        self, table: Table, key: str, old: Record | None, new: Record | None, topics: list[Topic]
    ) -> list[Topic]:
        groups = {topic for topic in topics if isinstance(topic, Bucket)}
        left, joined = (self._cron_job_of(each) if table is self.pods else None for each in (old, new))
        moved: list[Topic] = []
        for group in groups.union(filter(None, (left, joined))) & self.rankings.keys():
            is_member = new and (group == joined or group.index(new) == group.value)
            for ranking in self.rankings[group].values():
                moved += map(Rank, ranking.update(key, new if is_member else None))
            self._forget_if_empty(group)
        return moved

    def _rerank_cron_jobs(self, old: Record | None, new: Record | None) -> Iterator[Topic]:
        groups = {Bucket(PODS, by_owner, by_owner(job)) for job in (old, new) if job}
        for group in groups & self.rankings.keys():
            for ranking in self.rankings[group].values():
                yield from map(Rank, ranking.refill())
            self._forget_if_empty(group)

    def _forget_if_empty(self, group: Bucket) -> None:
        if not any(ranking.top for ranking in self.rankings[group].values()):
            del self.rankings[group]
