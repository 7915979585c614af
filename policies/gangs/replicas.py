"""How many pods an owner wants. Nothing else tells a scale-in from a loss of pods."""

from collections.abc import Callable

import msgspec

from policies.base.causes import Cause, Doubt
from policies.records.base import Json, Kind, OwnerRef, Source, Wire, decode_object, one_per_kind
from policies.records.core import JOB, WORKLOADS, Workload
from policies.records.kubeflow import TRAINING_JOBS
from policies.records.pod import POD
from policies.store.view import View

_VOLCANO_JOB = Kind("batch.volcano.sh", "Job")


class _Replicated(Wire):
    replicas: int | None = None


class _Suspendable(Wire):
    suspend: bool | None = None


class _JobSpec(_Suspendable):
    parallelism: int = 1
    completions: int | None = None


class _VolcanoSpec(Wire):
    tasks: list[_Replicated]


class _Specified(Wire):
    spec: msgspec.Raw


def _of_job(spec: msgspec.Raw) -> int:
    job = msgspec.json.decode(spec, type=_JobSpec)
    if job.suspend:
        return 0
    return job.parallelism if job.completions is None else min(job.parallelism, job.completions)


def _of_volcano_job(spec: msgspec.Raw) -> int:
    return sum(task.replicas or 0 for task in msgspec.json.decode(spec, type=_VolcanoSpec).tasks)


def _of_training_job(spec: msgspec.Raw) -> int:
    fields = msgspec.json.decode(spec, type=dict[str, msgspec.Raw])
    if "runPolicy" in fields and msgspec.json.decode(fields["runPolicy"], type=_Suspendable).suspend:
        return 0
    # Each kind has its own name for this field, such as `pytorchReplicaSpecs`.
    name = next((name for name in fields if name.endswith("ReplicaSpecs")), None)
    if name is None:
        raise ValueError("it has no replica specs")
    roles = msgspec.json.decode(fields[name], type=dict[str, _Replicated]).values()
    return sum(1 if role.replicas is None else role.replicas for role in roles)


def _of_any_other(spec: msgspec.Raw) -> int:
    replicas = msgspec.json.decode(spec, type=_Replicated).replicas
    if replicas is None:
        raise ValueError("it has no spec.replicas")
    return replicas


_READERS: dict[Kind, Callable[[msgspec.Raw], int]] = {
    JOB: _of_job,
    _VOLCANO_JOB: _of_volcano_job,
    **dict.fromkeys(TRAINING_JOBS, _of_training_job),
}


@one_per_kind
def _source(kind: Kind) -> Source[Workload]:
    def parse(raw: Json) -> Workload:
        desired = _READERS.get(kind, _of_any_other)(msgspec.json.decode(raw, type=_Specified).spec)
        return Workload(*decode_object(raw).metadata.record(), desired=desired, revision=None)

    return WORKLOADS.get(kind) or Source(kind, parse, optional=True)


def wanted(ref: OwnerRef | None, namespace: str, view: View) -> int:
    """Raises `Doubt` if it cannot be told."""
    if ref is None or ref.kind == POD:
        raise Doubt(Cause.OWNER_UNKNOWN, "a member has no owner that states its replicas")
    owner = view.owner(_source(ref.kind), namespace, ref, can_resume=True)
    return owner.desired if owner and not owner.terminating else 0
