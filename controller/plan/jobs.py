"""The verdicts on jobs, and what they mean for the jobs' pods."""

from collections.abc import Iterable

from msgspec.structs import replace

from controller.plan.snapshot import Snapshot
from policies.base.causes import Cause
from policies.decision.decide import decide
from policies.decision.needs import job_sources
from policies.records.base import Record
from policies.records.jobs import JOB_SOURCES, AnyJob
from policies.records.pod import PODS, Pod
from policies.spec.policy import Policy
from policies.spec.verdict import Action, Verdict
from policies.store.view import View

_DEEPEST = 4  # owners above a pod


def kind_of(job: Record, snapshot: Snapshot) -> str:
    """Also of one that is unreadable."""
    if isinstance(job, AnyJob):
        return job.kind.name
    tables = snapshot.cluster.tables
    holders = (each for each in JOB_SOURCES.values() if each in tables)
    return next(each.kind.name for each in holders if tables[each].records.get(job.key) is job)


async def jobs_of(snapshot: Snapshot, policy: Policy) -> list[Record]:
    return [job for source in job_sources(policy) for job in (await snapshot.records(source)).values()]


def taken_along(verdicts: Iterable[Verdict]) -> dict[str, Verdict]:
    """By a pod's key, the verdict whose write would take it."""
    return {pod.key: each for each in verdicts if each.together for pod in each.together.pods}


def with_its_job(own: Verdict, taking: Verdict | None) -> Verdict:
    """A pod's own verdict does not know what becomes of its job."""
    if taking is None or taking is own or taking.together is None:
        return own
    if taking.action is Action.FAIL_JOB:
        if own.cause is not Cause.WHOLE_JOB:
            return own
        # The Job counts against `limits` once.
        return replace(own, reason=taking.reason, cause=taking.cause, limited=False)
    if own.cause is not Cause.UNCLAIMED:
        return own
    reason = f"it goes with {taking.together.job}: {taking.reason}"
    return replace(taking, reason=reason, write=None, mark=None, limited=False, dry_runs=own.dry_runs)


async def taking_verdict(snapshot: Snapshot, pod: Record, policy: Policy, at: float) -> Verdict | None:
    """As `taken_along`, for one pod."""
    if not isinstance(pod, Pod) or pod.owner is None:
        return None
    known = {each.uid: each for each in (*await jobs_of(snapshot, policy), *(await snapshot.pods()).values())}
    above: list[Record] = [pod]
    while len(above) <= _DEEPEST and (ref := above[-1].owner) and ref.uid in known:
        above.append(known[ref.uid])
    siblings = (each for each in snapshot.cluster.tables[PODS].records.values() if each.owner == pod.owner)
    unfinished = [each for each in siblings if isinstance(each, Pod) and not each.finished]
    asked = above[1:] if pod.finished else [min(unfinished, key=lambda each: each.key)]

    def verdict(record: Record, view: View) -> Verdict:
        return decide(record, view, policy, at)

    return taken_along(await snapshot.ask_each(asked, verdict)).get(pod.key)
