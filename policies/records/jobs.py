"""Jobs, Workflows and training jobs as objects that are judged and removed, and what schedules them.

Their own sources, so that a policy which only asks whether an owner is done caches none of this.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar, Literal

import msgspec

from policies.base.times import Timestamp, seconds
from policies.records.base import (
    Json,
    Kind,
    Meta,
    Object,
    OwnerRef,
    Record,
    Source,
    Wire,
    WireCondition,
    share,
)
from policies.records.core import CRON_JOB, JOB, JOB_CONTROLLER
from policies.records.kubeflow import TRAINING_JOBS, TrainingJob
from policies.records.marks import Mark, Markable, split_mark
from policies.records.workflow import COMPLETED, ENDED_PHASES, WORKFLOW, WORKFLOW_LABEL

Outcome = Literal["succeeded", "failed"]
CRON_WORKFLOW = Kind("argoproj.io", "CronWorkflow")
# The `activeDeadlineSeconds` with which podsweep fails a Job.
LOWERED_DEADLINE = 1


class AnyJob(Markable, frozen=True, gc=False):
    """Each kind has a subclass, by which its target is found."""

    kind: ClassVar[Kind]
    outcome: Outcome | None  # None until it has finished
    ended: float | None
    pod_selector: str  # finds its pods, and perhaps others

    def __str__(self) -> str:
        return f"{self.kind.name}/{self.name}"

    @property
    def scheduled(self) -> bool:
        return self.owner is not None and self.owner.kind in (CRON_JOB, CRON_WORKFLOW)


class BatchJob(AnyJob, frozen=True, gc=False):
    kind = JOB
    active: int  # its pods, as its controller has counted them
    counted: int
    ending: bool  # its outcome is settled, or its deadline already lowered
    unfailable: str | None  # why a deadline would do nothing


class WholeWorkflow(AnyJob, frozen=True, gc=False):
    kind = WORKFLOW


_Fields = tuple[
    str,
    str,
    str,
    str,
    bool,
    tuple[OwnerRef, ...],
    Mapping[str, str],
    Mapping[str, str],
    Mark | None,
    tuple[str, ...],
    float,
]


def _markable(meta: Meta) -> _Fields:
    """The fields of `Markable`."""
    created = seconds(meta.creation_timestamp)
    if created is None:
        raise ValueError("it has no creationTimestamp")
    return *meta.record(), *split_mark(meta), share(meta.finalizers or ()), created


class _Selector(Wire):
    match_labels: dict[str, str] = msgspec.field(default_factory=dict)


class _JobSpec(Wire):
    selector: _Selector = msgspec.field(default_factory=_Selector)
    managed_by: str | None = None
    suspend: bool | None = None
    active_deadline_seconds: int | None = None


class _Status(Wire):
    conditions: list[WireCondition] | None = None

    def holding(self) -> dict[str, float | None]:
        """The conditions that are true, with the time since when."""
        return {c.type: seconds(c.last_transition_time) for c in self.conditions or () if c.status == "True"}


class _JobStatus(_Status):
    active: int = 0
    succeeded: int = 0
    failed: int = 0


class _Job(Object):
    spec: _JobSpec = msgspec.field(default_factory=_JobSpec)
    status: _JobStatus = msgspec.field(default_factory=_JobStatus)


def _parse_job(raw: Json) -> BatchJob:
    wire = msgspec.json.decode(raw, type=_Job)
    spec, status, holding = wire.spec, wire.status, wire.status.holding()
    foreign = spec.managed_by not in (None, JOB_CONTROLLER)
    return BatchJob(
        *_markable(wire.metadata),
        outcome="failed" if "Failed" in holding else "succeeded" if "Complete" in holding else None,
        ended=holding.get("Failed") or holding.get("Complete"),
        pod_selector=",".join(f"{key}={value}" for key, value in spec.selector.match_labels.items()),
        active=status.active,
        counted=status.succeeded + status.failed,
        ending=spec.active_deadline_seconds == LOWERED_DEADLINE
        or not holding.keys().isdisjoint(("FailureTarget", "SuccessCriteriaMet")),
        unfailable="is run by another controller" if foreign else "is suspended" if spec.suspend else None,
    )


class _WorkflowStatus(Wire):
    phase: str | None = None
    finished_at: Timestamp | None = None


class _Workflow(Object):
    status: _WorkflowStatus | None = None


def _parse_workflow(raw: Json) -> WholeWorkflow:
    wire = msgspec.json.decode(raw, type=_Workflow)
    meta, status = wire.metadata, wire.status or _WorkflowStatus()
    complete = status.phase in ENDED_PHASES and meta.label_map().get(COMPLETED) == "true"
    return WholeWorkflow(
        *_markable(meta),
        outcome=None if not complete else "succeeded" if status.phase == "Succeeded" else "failed",
        ended=seconds(status.finished_at),
        pod_selector=f"{WORKFLOW_LABEL}={meta.name}",
    )


class _TrainingJob(Object):
    status: _Status | None = None


def _parse_training_job(record: type[AnyJob], raw: Json) -> AnyJob:
    wire, job = msgspec.json.decode(raw, type=_TrainingJob), TRAINING_JOBS[record.kind].parse(raw)
    assert isinstance(job, TrainingJob)
    # With both conditions, it counts as failed: those are the ones that people keep longer.
    failed = "Failed" in (wire.status or _Status()).holding()
    return record(
        *_markable(wire.metadata),
        outcome=None if not job.finished else "failed" if failed else "succeeded",
        ended=job.finished_at,
        pod_selector=f"training.kubeflow.org/job-name={wire.metadata.name}",
    )


def _training_job(kind: Kind) -> tuple[type[AnyJob], Callable[[Json], AnyJob]]:
    record: type[AnyJob] = msgspec.defstruct(  # type: ignore[assignment]
        kind.name, (), bases=(AnyJob,), namespace={"kind": kind}, frozen=True, gc=False
    )
    return record, partial(_parse_training_job, record)


BATCH_JOBS = Source(JOB, _parse_job)
JOB_SOURCES: dict[type[AnyJob], Source[AnyJob]] = {
    BatchJob: BATCH_JOBS,
    WholeWorkflow: Source(WORKFLOW, _parse_workflow),
    **{record: Source(record.kind, parse) for record, parse in map(_training_job, TRAINING_JOBS)},
}


class Schedule(Record, frozen=True, gc=False):
    """A CronJob or a CronWorkflow."""

    active: tuple[str, ...]  # UIDs of the jobs whose end it has not seen
    last_run: float  # the latest scheduled time of which it has stored the start


class _Reference(Wire):
    uid: str = ""


class _ScheduleStatus(Wire):
    active: list[_Reference] | None = None
    last_schedule_time: Timestamp | None = None
    last_scheduled_time: Timestamp | None = None  # Argo's spelling


class _Schedule(Object):
    status: _ScheduleStatus | None = None


def _parse_schedule(raw: Json) -> Schedule:
    wire = msgspec.json.decode(raw, type=_Schedule)
    status = wire.status or _ScheduleStatus()
    last_run = seconds(status.last_schedule_time or status.last_scheduled_time) or 0.0
    return Schedule(*wire.metadata.record(), tuple(each.uid for each in status.active or ()), last_run)


# By the kind of job that each makes.
SCHEDULES = {JOB: Source(CRON_JOB, _parse_schedule), WORKFLOW: Source(CRON_WORKFLOW, _parse_schedule)}
