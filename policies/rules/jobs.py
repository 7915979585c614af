"""`jobs` deletes finished Jobs, Workflows and training jobs. `decision/together.py` then asks their pods."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal

from policies.base.causes import Cause
from policies.records.core import JOB
from policies.records.jobs import JOB_SOURCES, SCHEDULES, AnyJob, Outcome
from policies.rules.overrides import wait_of
from policies.rules.retention import GroupBy, KeepAtMost, KeepLast, retained, retention_problems
from policies.spec.keys import Duration, Section, doc
from policies.spec.policy import Rule
from policies.spec.problems import Problems, empty_keys
from policies.spec.rule_kind import Case, Pods, RuleKind, Traits, varying
from policies.spec.scope import covers_owners
from policies.spec.verdict import Answer, Hold, Removal, Skip, Wait
from policies.spec.writes import DELETE
from policies.store.view import View

JobKind = Literal["Job", "Workflow", "PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"]

_NOT_FINISHED = Skip("it has not finished")
_ARCHIVING_STATUS = "workflows.argoproj.io/workflow-archiving-status"


def _scheduled_for(job: AnyJob, schedule_name: str) -> float:
    """A run's name ends in its time: minutes for a CronJob, seconds for Argo. 0 for one made by hand."""
    stem, _, digits = job.name.rpartition("-")
    at = int(digits) * (60 if job.kind == JOB else 1) if stem == schedule_name and digits.isdecimal() else 0
    return at if at <= job.created + 60 else 0


def _still_needed(job: AnyJob, view: View) -> Hold | None:
    """Why its owner or its own controller is not done with it."""
    source = SCHEDULES.get(job.kind)
    for ref in job.owners:
        if source is None or ref.kind != source.kind:
            return Hold(Cause.OWNED, f"{ref} owns it, and may create it again")
        schedule = view.owner(source, job.namespace, ref)
        if schedule and job.uid in schedule.active:
            return Hold(Cause.OWNER_NOT_DONE, f"{ref} has not seen it finish")
        if schedule and schedule.last_run < _scheduled_for(job, ref.name):
            return Hold(Cause.OWNER_NOT_DONE, f"{ref} has not stored this run, and would start it again")
    if job.labels.get(_ARCHIVING_STATUS) == "Pending":
        return Hold(Cause.OWNER_NOT_DONE, "Argo has yet to archive it")
    if job.finalizers:
        return Hold(Cause.OWNER_NOT_DONE, f"it has the finalizer {job.finalizers[0]}")
    return None


def _of_its_kinds(body: "Jobs", traits: Traits) -> Traits:
    return replace(traits, takes=tuple(each for each in traits.takes if each.kind.name in body.kinds))


class Jobs(RuleKind[AnyJob], Section, frozen=True, kw_only=True):
    traits = varying(
        Traits(
            key="jobs",
            doc="Deletes finished jobs, with their pods.",
            removal=DELETE,
            removes=Pods.FINISHED | Pods.LIVE,  # only a cache of all pods shows that none of a job's runs
            takes=tuple(JOB_SOURCES.values()),
            protections=frozenset({"managed"}),
        ),
        _of_its_kinds,
    )

    kinds: Annotated[tuple[JobKind, ...], doc("The kinds of job.")] = ("Job",)
    outcome: Annotated[Outcome | None, doc("Only jobs that ended so. Leave it out for both.")] = None
    after: Annotated[Duration, doc("The wait from the job's end to its deletion.")]
    keep_last: KeepLast = None
    keep_at_most: KeepAtMost = None
    group_by: GroupBy = None

    def skips(self, record: AnyJob, now: float) -> Skip | None:
        if record.outcome is None:
            return _NOT_FINISHED
        return None if self.outcome in (None, record.outcome) else Skip(f"it has {record.outcome}")

    def answer(self, case: Case[AnyJob]) -> Answer:
        job = case.record
        if hold := _still_needed(job, case.view):
            return hold
        found = wait_of(job, case.view, case.policy, self.after)
        if isinstance(found, Hold):
            return found
        wait, words = found
        removal = Removal(
            DELETE, f"it has {job.outcome}{words}", Wait.after(job, job.ended, wait, "the job's end")
        )
        return retained(self, case, JOB_SOURCES[type(job)], job.owner, removal)

    def always_claims(self, record: AnyJob) -> bool:
        return not self.skips(record, record.created)

    def problems(self) -> Problems:
        yield from empty_keys(self)
        yield from retention_problems(self)

    def rule_problems(self, rule: Rule) -> Problems:
        for key, value in (
            ("nodeSelector", rule.node_selector),
            ("protect", set(rule.protect) - {"managed"} or None),
            ("priorityThreshold", rule.priority_threshold),
            ("minReplicas", rule.min_replicas),
            ("minPodAge", rule.min_pod_age),
        ):
            if value is not None:
                yield (key,), f"`{key}` is about pods, and a `jobs` rule selects jobs; use a `keep` rule"

    def contradictions(self, rule: Rule) -> Iterable[str]:
        schedules = [source.kind for source in SCHEDULES.values()]
        if rule.owner_kinds and rule.owner_kinds.include and not covers_owners(rule.owner_kinds, schedules):
            yield "its `ownerKinds` selects by the job's owner, and only CronJobs' and CronWorkflows' go"

    def shadowed_by(self, earlier: RuleKind[Any]) -> bool:
        if not isinstance(earlier, Jobs):
            return earlier.traits.removal is None
        return set(self.kinds) <= set(earlier.kinds) and earlier.outcome in (None, self.outcome)
