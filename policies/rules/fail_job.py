"""`failJob` in a `live` rule: the pod's Job is failed, where an eviction would only recreate the pod."""

from collections.abc import Iterable

from msgspec.structs import replace

from policies.base.causes import Cause
from policies.base.names import KEEP
from policies.records.core import JOB
from policies.records.jobs import BATCH_JOBS, BatchJob
from policies.records.pod import Pod
from policies.spec.needs import READ, Need
from policies.spec.policy import Rule
from policies.spec.rule_kind import Case
from policies.spec.verdict import Answer, Hold, Removal, Skip
from policies.spec.writes import FAIL_JOB

NO_JOB = Skip("no Job controls it")


def has_job(pod: Pod) -> bool:
    return pod.owner is not None and pod.owner.controller and pod.owner.kind == JOB


def job_of(case: Case[Pod]) -> BatchJob | None:
    return case.view.owner(BATCH_JOBS, case.record.namespace, case.record.owners[0])


def instead_of(eviction: Removal, case: Case[Pod]) -> Answer:
    pod, job = case.record, job_of(case)
    if job is None or job.terminating:
        return Skip(f"{pod.owner} is gone")
    if job.outcome:
        return Skip(f"{job} has finished")
    if job.unfailable:
        return Skip(f"{job} {job.unfailable}")
    if job.kept:
        return Hold(Cause.UNTOUCHABLE, f"{job} has {KEEP}")
    if job.ending:
        # The label stays, as taking it off would race with the Job controller's delete.
        own = pod.mark and pod.mark.by == case.view.cluster.name and not case.rule.dry_run
        return Hold(Cause.OWNER_NOT_DONE, f"{job} is ending", mark=pod.mark if own else None)
    return replace(eviction, write=FAIL_JOB)


def needs(rule: Rule) -> Iterable[Need]:
    yield Need(JOB, READ, f"rule {rule.name} holds its pods")
    yield Need(JOB, ("patch",), f"rule {rule.name} fails no Job; the chart grants this with `rbac.jobs`")
