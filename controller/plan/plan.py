"""What a policy would do to everything in a snapshot."""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from controller.plan.jobs import jobs_of, kind_of, taken_along, with_its_job
from controller.plan.snapshot import Snapshot
from controller.plan.stuck import as_stuck, find_stuck
from policies.base.causes import Cause
from policies.decision.changes import Foresight, handed_on
from policies.decision.decide import decide
from policies.decision.gang import GangReport
from policies.decision.gang_reports import gangs, in_order
from policies.decision.needs import job_sources, takes
from policies.decision.stuck import Stuck
from policies.gangs.membership import keys_of
from policies.gangs.record import State
from policies.gangs.settings import settings_of
from policies.gangs.shape import GangKey
from policies.records.base import Record
from policies.records.kubeflow import REPLICA_SERVICES
from policies.spec.policy import Policy
from policies.spec.verdict import UNCLAIMED, Action, Verdict
from policies.store.view import View


class Stage(IntEnum):
    NOW = 0
    LATER = 1
    HELD = 2
    UNCLAIMED = 3


class Entry(NamedTuple):
    record: Record
    verdict: Verdict


class Plan(NamedTuple):
    policy: Policy
    at: float
    pods: list[Entry]  # by namespace and name
    services: list[Entry]  # only those that a rule claims
    gangs: list[GangReport]
    # By key: the `label` verdict of each pod that, with its owner's label, a later rule goes on to remove.
    labelled_first: Mapping[str, Verdict]
    jobs: list[Entry]  # of every kind that a rule takes
    job_kinds: Mapping[str, str]  # by UID
    unseen: Mapping[str, str]  # the kinds of job that could not be listed, and why
    stuck: Mapping[str, Stuck]  # by the pod's key

    def name_of(self, record: Record) -> str:
        kind = self.job_kinds.get(record.uid)
        return f"{kind} {record.key}" if kind else record.key

    def own(self, entry: Entry) -> Verdict:
        """The verdict without what its job adds. The widening brake counts a job and its pods as one."""
        record, verdict = entry
        along = verdict.action is Action.DELETE and verdict.together and verdict.together.job is not record
        return UNCLAIMED if along else verdict

    def with_jobs_of(self, other: "Plan") -> "Plan":
        """So that two plans line up, also where only one's policy takes a kind."""
        jobs = {each.record.uid: Entry(each.record, UNCLAIMED) for each in other.jobs}
        jobs |= {each.record.uid: each for each in self.jobs}
        in_order = [jobs[record.uid] for record in _in_order(each.record for each in jobs.values())]
        return self._replace(jobs=in_order, job_kinds={**other.job_kinds, **self.job_kinds})


def compared(old: Plan, new: Plan) -> Iterator[tuple[Entry, Verdict]]:
    """Each pod and job of the new plan, with its verdict in the old one."""
    old, new = old.with_jobs_of(new), new.with_jobs_of(old)
    for before, after in zip((*old.pods, *old.jobs), (*new.pods, *new.jobs), strict=True):
        yield Entry(after.record, new.own(after)), old.own(before)


def stage_of(verdict: Verdict, at: float) -> Stage:
    """A pod that is due and must wait its turn counts as held, and so does one that only gets a label."""
    due = verdict.removal_time
    if due is None:
        return Stage.UNCLAIMED if verdict.cause is Cause.UNCLAIMED else Stage.HELD
    if due > at:
        return Stage.LATER
    return Stage.NOW if verdict.cause in (None, Cause.ARCHIVE) else Stage.HELD  # storing takes a moment


def with_gaps_as_doubt(verdict: Verdict, snapshot: Snapshot) -> Verdict:
    """An owner that could not be read is unknown, which is not the same as known to be busy."""
    if verdict.cause is Cause.OWNER_NOT_DONE and verdict.reason in snapshot.origin.gaps:
        return replace(verdict, cause=Cause.UNREADABLE)
    return verdict


def _is_held(report: GangReport) -> bool:
    return report.state == State.BREACHED and report.due is None


def with_its_gang(verdict: Verdict, reports: Iterable[GangReport]) -> Verdict:
    """A member's own verdict does not know that another member holds their gang."""
    own = [report for report in reports if report.rule == verdict.rule]
    held = next(filter(_is_held, own), None)
    if held is None or verdict.action is Action.KEEP or any(report.due for report in own):
        return verdict
    return replace(verdict, action=Action.KEEP, cause=Cause.GANG, reason=held.reason, due=None, clock=None)


def _in_order(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (record.namespace, record.key, record.uid))


async def _services(snapshot: Snapshot, policy: Policy, at: float, pods: list[Entry]) -> list[Entry]:
    services = _in_order((await snapshot.records(REPLICA_SERVICES)).values())
    records = snapshot.cluster.pods.records
    leaving = {pod.key: due for pod, verdict in pods if (due := verdict.removal_time)} if services else {}

    def once_its_pod_went(service: Record, view: View) -> Verdict:
        key = service.key
        if key not in leaving:
            return decide(service, view, policy, at)
        pod = records[key]
        records[key] = replace(pod, terminating=True)
        verdict = decide(service, view, policy, at)
        records[key] = pod
        return verdict if verdict.due is None else replace(verdict, due=max(verdict.due, leaving[key]))

    verdicts = await snapshot.ask_each(services, once_its_pod_went)
    return [
        Entry(service, verdict) for service, verdict in zip(services, verdicts, strict=True) if verdict.rule
    ]


async def _gangs(snapshot: Snapshot, policy: Policy, at: float) -> dict[GangKey, tuple[GangReport, ...]]:
    if not any(map(settings_of, policy.rules)):
        return {}
    return await snapshot.ask(policy, lambda policy, view: gangs(view, policy, at))


async def make_plan(snapshot: Snapshot, policy: Policy, at: float) -> Plan:
    snapshot.cluster.rankings.clear()  # they may hold another policy's rules
    records = _in_order((await snapshot.pods()).values())
    labelled_first: dict[str, Verdict] = {}

    def entry(pod: Record, view: View) -> Entry:
        verdict = decide(pod, view, policy, at)
        if then := handed_on(pod, verdict, view, policy, at):
            labelled_first[pod.key], verdict = verdict, then
        return Entry(pod, with_gaps_as_doubt(verdict, snapshot))

    pods = await snapshot.ask_each(records, entry)
    jobs = await snapshot.ask_each(_in_order(await jobs_of(snapshot, policy)), entry)
    along, stuck = taken_along(each for _, each in (*pods, *jobs)), await find_stuck(snapshot, records, at)
    for place, (pod, verdict) in enumerate(pods if along or stuck else ()):
        pods[place] = Entry(pod, as_stuck(with_its_job(verdict, along.get(pod.key)), stuck.get(pod.key)))
    services = await _services(snapshot, policy, at, pods) if takes(policy, REPLICA_SERVICES) else []
    reports = await _gangs(snapshot, policy, at)
    held = {key: found for key, found in reports.items() if any(map(_is_held, found))}
    foresight = Foresight(snapshot.cluster, policy, at)
    for place, (pod, verdict) in enumerate(pods if reports else ()):
        if keys := tuple(keys_of(pod, policy)):
            found = chain.from_iterable(held.get(key, ()) for key in keys)
            pods[place] = Entry(pod, with_its_gang(foresight.as_member(pod, verdict), found))
    kinds = {job.uid: kind_of(job, snapshot) for job, _ in jobs}
    tables = snapshot.cluster.tables
    unseen = {each.kind.name: doubt[1] for each in job_sources(policy) if (doubt := tables[each].doubt)}
    return Plan(policy, at, pods, services, in_order(reports), labelled_first, jobs, kinds, unseen, stuck)
