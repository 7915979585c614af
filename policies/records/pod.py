"""The pod record. A cluster has up to 150,000, so whatever repeats between pods is shared."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from policies.base.times import Timestamp, seconds
from policies.records.base import (
    Json,
    Kind,
    Meta,
    Source,
    Wire,
    WireCondition,
    share,
)
from policies.records.containers import Container, ContainerSpecs, ContainerStatuses, read_containers
from policies.records.details import Details, read_details
from policies.records.marks import Markable, split_mark

POD = Kind("", "Pod")
FINISHED_PHASES = ("Succeeded", "Failed")
# A node's clock counts as wrong if it is further behind than this.
_SKEW = 60.0
# A clock that was this far behind, and then gives a time after the pod's creation, has been set right.
_YEAR = 365 * 86400.0
_SCHEDULED = "PodScheduled"


class Condition(NamedTuple):
    type: str
    status: str
    reason: str


class Spec(NamedTuple):
    priority: int
    restart_policy: str
    static: bool
    gated: bool
    local_storage: bool
    resource_claims: bool
    volume_claims: tuple[str, ...]


class Deletion(NamedTuple):
    at: float  # `deletionTimestamp`: the end of its grace period
    forced: bool  # it has no grace period, so the API server waits for no kubelet


class Pod(Markable, frozen=True, gc=False):
    deletion: Deletion | None
    node: str
    spec: Spec
    phase: str
    finished: bool
    ready: bool
    reason: str
    started: float | None
    ended: float | None  # None unless it has finished, and its status shows when
    steady_until: float | None  # the latest end of a container run of STEADY_RUN or more
    containers: tuple[Container, ...]
    condition_states: tuple[Condition, ...]
    condition_times: tuple[float | None, ...]
    details: Details

    def conditions(self) -> Iterator[tuple[Condition, float | None]]:
        """Each condition, with the time of its last change."""
        return zip(self.condition_states, self.condition_times, strict=True)

    @property
    def exit_codes(self) -> list[int]:
        return [container.exit_code for container in self.containers if container.exit_code is not None]


class _Present(Wire):
    pass


class _VolumeClaim(Wire):
    claim_name: str = ""


class _Volume(Wire):
    name: str = ""
    ephemeral: _Present | None = None
    empty_dir: _Present | None = None
    host_path: _Present | None = None
    persistent_volume_claim: _VolumeClaim | None = None


class _Spec(ContainerSpecs):
    node_name: str | None = None
    priority: int | None = None
    volumes: list[_Volume] | None = None
    scheduling_gates: list[_Present] | None = None
    resource_claims: list[_Present] | None = None


class _Status(ContainerStatuses):
    phase: str | None = None
    reason: str | None = None
    message: str | None = None
    start_time: Timestamp | None = None
    conditions: list[WireCondition] | None = None


class _Pod(Wire):
    metadata: Meta
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Pod).decode


def _spec(spec: _Spec, name: str, annotations: Mapping[str, str]) -> Spec:
    local, claims = False, []
    for volume in spec.volumes or ():
        if volume.empty_dir is not None or volume.host_path is not None:
            local = True
        elif volume.persistent_volume_claim is not None:
            claims.append(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral is not None:  # a claim that is deleted with the pod
            local = True
            claims.append(f"{name}-{volume.name}")
    static = (
        "kubernetes.io/config.mirror" in annotations
        or annotations.get("kubernetes.io/config.source", "api") != "api"
    )
    restart_policy = spec.restart_policy or "Always"
    gated, devices = bool(spec.scheduling_gates), bool(spec.resource_claims)
    return share(Spec(spec.priority or 0, restart_policy, static, gated, local, devices, tuple(claims)))


def _clock_lag(started: float | None, created: float, conditions: Iterable[WireCondition]) -> float:
    """The node says when the pod started, which cannot be before the API server created and bound it."""
    for condition in conditions:
        if condition.type == _SCHEDULED:
            created = max(created, seconds(condition.last_transition_time) or 0.0)
            break
    lag = created - started if started else 0.0
    return lag if lag > _SKEW else 0.0


def parse_pod(raw: Json) -> Pod:
    wire = _decode(raw)
    meta, spec, status = wire.metadata, wire.spec or _Spec(), wire.status or _Status()
    created = seconds(meta.creation_timestamp)
    if created is None:
        raise ValueError("it has no creationTimestamp")
    labels, annotations, mark = split_mark(meta)
    phase, slim = share(status.phase or "Pending"), _spec(spec, meta.name, annotations)
    finished = phase in FINISHED_PHASES
    containers, conditions = read_containers(status, spec, finished=finished), status.conditions or ()
    started = seconds(status.start_time)
    lag, overdue = _clock_lag(started, created, conditions), seconds(meta.deletion_timestamp)
    # Most times in a status can be from long before the end. A container's end and a disruption do mark it.
    latest, marks_end = containers.last_end, containers.end_of_work
    states, times, ready = [], [], False
    for condition in conditions:
        states.append(Condition(condition.type, condition.status, condition.reason or ""))
        changed = seconds(condition.last_transition_time) or 0.0
        behind = lag and changed and condition.type != _SCHEDULED and (lag < _YEAR or changed < created)
        corrected = changed + lag if behind else changed
        times.append(share(corrected) if corrected >= created - _SKEW else None)
        latest = max(latest, changed)
        if condition.type == "Ready":
            ready = condition.status == "True"
        elif condition.type == "DisruptionTarget" and condition.status == "True":
            marks_end = max(marks_end, changed)
    return Pod(
        *meta.record(),
        labels,
        annotations,
        mark,
        share(meta.finalizers or ()),
        share(created),
        Deletion(overdue, not meta.deletion_grace_period_seconds) if overdue else None,
        share(spec.node_name or ""),
        slim,
        phase,
        finished,
        ready,
        share(status.reason or ""),
        share(started and max(started + lag, created)),
        latest if finished and marks_end >= created and not lag else None,
        containers.steady_until or None,
        containers.states,
        share(tuple(states)),
        tuple(times),
        read_details(raw, spec, status, status.message or ""),
    )


PODS = Source(POD, parse_pod)
