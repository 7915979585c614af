"""Records of Kubeflow's training jobs and of their replicas' Services."""

from functools import partial

import msgspec

from policies.base.times import Timestamp, seconds
from policies.records.base import Json, Kind, Object, Record, Source, Wire, WireCondition, decode_object
from policies.records.marks import Markable


class TrainingJob(Record, frozen=True, gc=False):
    finished: bool
    finished_at: float | None
    clean_pod_policy: str | None


class _RunPolicy(Wire):
    clean_pod_policy: str | None = None


class _Spec(_RunPolicy):
    """MPIJob v1 also takes the policy at this level."""

    run_policy: _RunPolicy | None = None


class _Status(Wire):
    conditions: list[WireCondition] | None = None
    completion_time: Timestamp | None = None


class _Job(Object):
    api_version: str = ""
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Job).decode


def _parse(kind: str, raw: Json) -> TrainingJob:
    wire = _decode(raw)
    spec, status = wire.spec or _Spec(), wire.status or _Status()
    ends = [c for c in status.conditions or () if c.type in ("Succeeded", "Failed") and c.status == "True"]
    completed = seconds(status.completion_time)
    # mpi-operator sets Failed when a worker is evicted, and may go on to succeed.
    finished = bool(ends) and (completed is not None or not wire.api_version.endswith("/v2beta1"))
    changed = max(filter(None, (seconds(end.last_transition_time) for end in ends)), default=None)
    policy = spec.run_policy.clean_pod_policy if spec.run_policy else None
    if policy is None and kind == "MPIJob" and wire.api_version.endswith("/v1"):
        policy = spec.clean_pod_policy
    return TrainingJob(*wire.metadata.record(), finished, completed or changed, policy)


TRAINING_JOBS = {
    kind: Source(kind, partial(_parse, name))
    for name in ("PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob")
    for kind in [Kind("kubeflow.org", name)]
}

# Only a replica's Service has an index. It bears the name of the replica's pod.
REPLICA_INDEX = "training.kubeflow.org/replica-index"


class Service(Markable, frozen=True, gc=False):
    pass


def _parse_service(raw: Json) -> Service:
    meta = decode_object(raw).metadata
    created = seconds(meta.creation_timestamp) or 0.0
    return Service(*meta.record(), meta.label_map(), meta.annotation_map(), None, (), created)


REPLICA_SERVICES = Source(Kind("", "Service"), _parse_service, REPLICA_INDEX, metadata_only=True)
