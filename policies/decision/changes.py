"""What a change of policy means for an object, for `plan --against` and the widening brake."""

import copy
from enum import StrEnum

from msgspec.structs import replace

from policies.base.causes import Cause
from policies.base.words import counted
from policies.decision.decide import Trace, decide
from policies.decision.gang import decide_as_keeper
from policies.gangs.membership import keys_of
from policies.gangs.record import RECORDS, Stored
from policies.gangs.shape import GangKey
from policies.records.base import Record
from policies.records.jobs import AnyJob
from policies.records.marks import Markable
from policies.spec.policy import Policy
from policies.spec.verdict import Action, Verdict
from policies.store.cluster import Cluster, Outage
from policies.store.mark_memory import REAL
from policies.store.table import Table
from policies.store.topics import Synced
from policies.store.view import View


class Change(StrEnum):
    REMOVED = "newly-removed"
    SOONER = "sooner"
    LATER = "later"
    SPARED = "newly-spared"


def change_of(before: Verdict, after: Verdict, at: float) -> Change | None:
    old, new = before.removal_time, after.removal_time
    if old is None:
        return None if new is None else Change.REMOVED
    if new is None:
        return Change.SPARED
    old, new = max(old, at), max(new, at)
    return None if old == new else Change.SOONER if new < old else Change.LATER


def handed_on(
    pod: Record, first: Verdict, view: View, policy: Policy, at: float, trace: Trace | None = None
) -> Verdict | None:
    """The removal, if any, that follows a `label` verdict. That label hands the pod on to later rules."""
    if first.action is not Action.LABEL or first.write is None or not isinstance(pod, Markable):
        return None
    then = decide(first.write.foreseen(pod, view.cluster.name), view, policy, at, trace)
    return None if then.removal_time is None else then


def _awaits_fetch(view: View) -> bool:
    tables = (view.cluster.tables.get(topic.source) for topic in view.reads if isinstance(topic, Synced))
    syncing = any(
        table and (doubt := table.doubt_in(view.namespace)) and doubt[0] is Cause.SYNCING for table in tables
    )
    return syncing or bool(view.missing_sources or view.missing_owners)


class Foresight:
    """What becomes of objects under a policy that need not be in force. It works on a copy of the cluster."""

    def __init__(self, cluster: Cluster, policy: Policy, at: float) -> None:
        self._cluster, self._policy, self._at = copy.copy(cluster), policy, at
        self._cluster.rankings = {}  # they hold one policy's rules
        self._cluster.outage = Outage()  # it would hide what an edit does to gangs once the outage ends
        self._gangs: dict[GangKey, View | None] = {}  # the view of each that awaits a fetch
        self._records = Table(RECORDS)
        if stored := cluster.tables.get(RECORDS):
            self._cluster.tables = cluster.tables | {RECORDS: self._records}
            self._records.doubt = stored.doubt
            # Under another version, what a pause holds in memory for the policy in force does not apply.
            self._records.records = {k: replace(v, version="foreseen") for k, v in stored.records.items()}

    def fate(self, record: Record) -> Verdict | View:
        """A view if the answer has to wait for what that view found missing."""
        policy, at = self._policy, self._at
        for key in keys_of(record, policy):
            if key.slot == REAL and key not in self._gangs:
                self._gangs[key] = self._advance(key)
            if waiting := self._gangs.get(key):
                return waiting
        verdict = decide(record, view := View(self._cluster), policy, at)
        verdict = handed_on(record, verdict, view, policy, at) or verdict
        # A rule for jobs or lost nodes is often added before the permissions that it needs.
        unread = verdict.cause is Cause.UNREADABLE and (isinstance(record, AnyJob) or record.terminating)
        awaits = verdict.cause is Cause.SYNCING or (verdict.removal_time is None and _awaits_fetch(view))
        return view if awaits or unread else verdict

    def as_member(self, pod: Record, verdict: Verdict) -> Verdict:
        """`verdict` goes by the gang's stored record, whose due time another policy may have set."""
        if verdict.removal_time is None:
            return verdict
        fate = self.fate(pod)
        return fate if isinstance(fate, Verdict) and fate.removal_time is not None else verdict

    def _advance(self, key: GangKey) -> View | None:
        """Members go by their gang's record, so this policy has to have its say on that first."""
        decision = decide_as_keeper(key, view := View(self._cluster), self._policy, self._at)
        if decision.memory is None:
            return view if _awaits_fetch(view) else None
        if isinstance(stored := decision.memory.stored, Stored):
            self._records.swap(stored.key, replace(stored, record=decision.record))
        return None


def widens(before: Verdict, after: Verdict, at: float) -> bool:
    return change_of(before, after, at) in (Change.REMOVED, Change.SOONER)


def braked_reason(count: int, policy: Policy) -> str:
    removed = counted(count, "object")
    return f"the policy removes {removed} anew or sooner; `brakes.widening` allows {policy.brakes.widening:,}"
