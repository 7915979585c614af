"""Records of the built-in kinds that scopes, protections and pacing look at."""

from collections.abc import Mapping

import msgspec

from policies.base.selectors import Selector
from policies.base.times import seconds
from policies.records.base import (
    Json,
    Kind,
    Labelled,
    Object,
    Record,
    Source,
    Wire,
    WireCondition,
    decode_object,
    one_per_kind,
)

JOB = Kind("batch", "Job")
CRON_JOB = Kind("batch", "CronJob")
REPLICA_SET = Kind("apps", "ReplicaSet")
STATEFUL_SET = Kind("apps", "StatefulSet")
DAEMON_SET = Kind("apps", "DaemonSet")
REPLICATION_CONTROLLER = Kind("", "ReplicationController")
JOB_CONTROLLER = "kubernetes.io/job-controller"


def _parse_labelled(raw: Json) -> Labelled:
    meta = decode_object(raw).metadata
    return Labelled(*meta.record(), meta.label_map(), meta.annotation_map())


NAMESPACES = Source(Kind("", "Namespace"), _parse_labelled, metadata_only=True)


@one_per_kind
def existence_of(kind: Kind) -> Source[Record]:
    """For a kind of which nothing matters but whether an object is there."""
    return Source(
        kind, lambda raw: Record(*decode_object(raw).metadata.record()), metadata_only=True, optional=True
    )


class _Conditions(Wire):
    conditions: list[WireCondition] | None = None


class _WithConditions(Object):
    status: _Conditions | None = None

    def conditions(self) -> dict[str, str]:
        return {c.type: c.status for c in (self.status and self.status.conditions) or ()}


_decode_conditions = msgspec.json.Decoder(_WithConditions).decode


class Node(Record, frozen=True, gc=False):
    labels: Mapping[str, str]
    ready: bool | None  # None until the node has reported
    ready_changed: float | None
    created: float
    joining: bool  # it has never been Ready
    silent: bool = False  # Ready is Unknown: its kubelet has stopped reporting


def _parse_node(raw: Json) -> Node:
    wire = _decode_conditions(raw)
    meta, listed = wire.metadata, (wire.status.conditions if wire.status else None) or ()
    created, ready = (
        seconds(meta.creation_timestamp) or 0.0,
        next((c for c in listed if c.type == "Ready"), None),
    )
    if ready is None:
        return Node(*meta.record(), meta.label_map(), None, None, created, True)
    changed = seconds(ready.last_transition_time)
    # A kubelet registers its node as not Ready, so that condition is as old as the node.
    as_registered = ready.reason == "KubeletNotReady" and (changed or 0.0) <= created + 5
    joining = ready.status != "True" and (as_registered or ready.reason == "NodeStatusNeverUpdated")
    silent = ready.status == "Unknown"
    return Node(*meta.record(), meta.label_map(), ready.status == "True", changed, created, joining, silent)


NODES = Source(Kind("", "Node"), _parse_node)


class Job(Record, frozen=True, gc=False):
    finished: bool
    foreign: bool  # `managedBy` names a controller other than Kubernetes' own


class _JobSpec(Wire):
    managed_by: str | None = None


class _Job(_WithConditions):
    spec: _JobSpec = msgspec.field(default_factory=_JobSpec)


def _parse_job(raw: Json) -> Job:
    wire = msgspec.json.decode(raw, type=_Job)
    conditions = wire.conditions()
    finished = "True" in (conditions.get("Complete"), conditions.get("Failed"))
    return Job(*wire.metadata.record(), finished, wire.spec.managed_by not in (None, JOB_CONTROLLER))


JOBS = Source(JOB, _parse_job)


class Workload(Record, frozen=True, gc=False):
    desired: int
    revision: str | None  # the one that a StatefulSet is bringing its pods to


class _Replicas(Wire):
    replicas: int = 1


class _WorkloadStatus(Wire):
    desired_number_scheduled: int | None = None
    update_revision: str | None = None


class _Workload(Object):
    spec: _Replicas = msgspec.field(default_factory=_Replicas)
    status: _WorkloadStatus = msgspec.field(default_factory=_WorkloadStatus)


def _parse_workload(raw: Json) -> Workload:
    wire = msgspec.json.decode(raw, type=_Workload)
    daemons = wire.status.desired_number_scheduled
    desired = wire.spec.replicas if daemons is None else daemons
    return Workload(*wire.metadata.record(), desired, wire.status.update_revision)


WORKLOADS = {
    kind: Source(kind, _parse_workload)
    for kind in (REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET, DAEMON_SET)
}


class Budget(Record, frozen=True, gc=False):
    selector: Selector | None  # None selects no pod, and an empty one every pod


class _BudgetSpec(Wire):
    selector: Selector | None = None


class _Budget(Object):
    spec: _BudgetSpec


def _parse_budget(raw: Json) -> Budget:
    wire = msgspec.json.decode(raw, type=_Budget)
    return Budget(*wire.metadata.record(), wire.spec.selector)


BUDGETS = Source(Kind("policy", "PodDisruptionBudget"), _parse_budget)


class VolumeClaim(Record, frozen=True, gc=False):
    storage_class: str | None


class _VolumeClaimSpec(Wire):
    storage_class_name: str | None = None


class _VolumeClaim(Object):
    spec: _VolumeClaimSpec


def _parse_volume_claim(raw: Json) -> VolumeClaim:
    wire = msgspec.json.decode(raw, type=_VolumeClaim)
    return VolumeClaim(*wire.metadata.record(), wire.spec.storage_class_name)


VOLUME_CLAIMS = Source(Kind("", "PersistentVolumeClaim"), _parse_volume_claim)


class PriorityClass(Record, frozen=True, gc=False):
    value: int


class _PriorityClass(Object):
    value: int


def _parse_priority_class(raw: Json) -> PriorityClass:
    wire = msgspec.json.decode(raw, type=_PriorityClass)
    return PriorityClass(*wire.metadata.record(), wire.value)


PRIORITY_CLASSES = Source(Kind("scheduling.k8s.io", "PriorityClass"), _parse_priority_class)
