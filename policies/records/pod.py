"""The pod record. A cluster has up to 150,000, so whatever repeats between pods is shared."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

import msgspec

from policies import names
from policies.records.base import (
    Json,
    Kind,
    Labelled,
    Meta,
    Source,
    Wire,
    WireCondition,
    decode_object,
    share,
)
from policies.records.depth import at_any_depth
from policies.times import Timestamp, parse_time, seconds

POD = Kind("", "Pod")
ARGO_NODE_NAME = "workflows.argoproj.io/node-name"  # hashed to find a step, so needed in full
FINISHED_PHASES = ("Succeeded", "Failed")
# A container that ran this long was not in a crash loop: the kubelet resets its own backoff then.
STEADY_RUN = 600.0


class Role(IntEnum):
    MAIN = 0
    INIT = 1
    EPHEMERAL = 2


class Container(NamedTuple):
    role: Role
    reason: str  # of the current waiting or terminated state
    exit_code: int | None  # None unless terminated now
    restarts: int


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


class Mark(msgspec.Struct, frozen=True, gc=False):
    """podsweep's label and its annotations. Anyone can write them, so they are never authority."""

    by: str
    rule: str
    since: float | None
    delete_after: float | None
    lapsed: float | None = None  # when a live pod last stopped matching its rule


class Pod(Labelled, frozen=True, gc=False):
    """`labels` and `annotations` leave out the mark, so that writing it changes no selector's answer."""

    mark: Mark | None
    finalizers: tuple[str, ...]
    created: float
    node: str
    spec: Spec
    phase: str
    finished: bool
    ready: bool
    reason: str
    started: float | None
    ended: float | None  # the latest container end or condition change
    steady_until: float | None  # the latest end of a container run of STEADY_RUN or more
    containers: tuple[Container, ...]
    condition_states: tuple[Condition, ...]
    condition_times: tuple[float | None, ...]

    def conditions(self) -> Iterator[tuple[Condition, float | None]]:
        """Each condition, with the time of its last change."""
        return zip(self.condition_states, self.condition_times, strict=True)

    @property
    def exit_codes(self) -> list[int]:
        return [container.exit_code for container in self.containers if container.exit_code is not None]

    def with_metadata(self, raw: Json) -> "Pod":
        """This pod after a patch of its metadata, given the server's reply."""
        meta = at_any_depth(decode_object, raw).metadata
        labels, annotations, mark = _split_mark(meta)
        return msgspec.structs.replace(
            self,
            version=meta.resource_version,
            labels=labels,
            annotations=annotations,
            mark=mark,
            finalizers=share(meta.finalizers or ()),
        )


class _Present(Wire):
    pass


class _VolumeClaim(Wire):
    claim_name: str = ""


class _Volume(Wire):
    empty_dir: _Present | None = None
    host_path: _Present | None = None
    persistent_volume_claim: _VolumeClaim | None = None


class _Spec(Wire):
    node_name: str | None = None
    priority: int | None = None
    restart_policy: str | None = None
    volumes: list[_Volume] | None = None
    scheduling_gates: list[_Present] | None = None
    resource_claims: list[_Present] | None = None


class _Waiting(Wire):
    reason: str | None = None


class _Terminated(_Waiting):
    exit_code: int = 0
    started_at: Timestamp | None = None
    finished_at: Timestamp | None = None


class _State(Wire):
    waiting: _Waiting | None = None
    terminated: _Terminated | None = None


class _ContainerStatus(Wire):
    state: _State | None = None
    last_state: _State | None = None
    restart_count: int = 0


class _Status(Wire):
    phase: str | None = None
    reason: str | None = None
    start_time: Timestamp | None = None
    conditions: list[WireCondition] | None = None
    container_statuses: list[_ContainerStatus] | None = None
    init_container_statuses: list[_ContainerStatus] | None = None
    ephemeral_container_statuses: list[_ContainerStatus] | None = None


class _Pod(Wire):
    metadata: Meta
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Pod).decode
_NO_STATE = _State()


def _split_mark(meta: Meta) -> tuple[Mapping[str, str], Mapping[str, str], Mark | None]:
    labels, annotations = meta.label_map(), meta.annotation_map(whole=ARGO_NODE_NAME)
    if names.MARKED not in labels:
        return labels, annotations, None
    times = (
        parse_time(annotations[key]) if key in annotations else None for key in names.MARK_ANNOTATIONS[1:]
    )
    return (
        {key: value for key, value in labels.items() if key != names.MARKED},
        {key: value for key, value in annotations.items() if key not in names.MARK_ANNOTATIONS},
        Mark(labels[names.MARKED], annotations.get(names.RULE, ""), *times),
    )


def _spec(spec: _Spec, annotations: Mapping[str, str]) -> Spec:
    local, claims = False, []
    for volume in spec.volumes or ():
        if volume.empty_dir is not None or volume.host_path is not None:
            local = True
        elif volume.persistent_volume_claim is not None:
            claims.append(volume.persistent_volume_claim.claim_name)
    static = (
        "kubernetes.io/config.mirror" in annotations
        or annotations.get("kubernetes.io/config.source", "api") != "api"
    )
    restart_policy = spec.restart_policy or "Always"
    gated, devices = bool(spec.scheduling_gates), bool(spec.resource_claims)
    return share(Spec(spec.priority or 0, restart_policy, static, gated, local, devices, tuple(claims)))


def _containers(status: _Status) -> tuple[tuple[Container, ...], float, float]:
    """The containers, their latest end, and the latest end of a steady run; 0 where there is none."""
    containers, ended, steady = [], 0.0, 0.0
    for role, statuses in (
        (Role.MAIN, status.container_statuses),
        (Role.INIT, status.init_container_statuses),
        (Role.EPHEMERAL, status.ephemeral_container_statuses),
    ):
        for container in statuses or ():
            state = container.state or _NO_STATE
            end = state.terminated
            if end is not None:
                containers.append(Container(role, end.reason or "", end.exit_code, container.restart_count))
                ended = max(ended, seconds(end.finished_at) or 0.0)
            else:
                reason = state.waiting.reason if state.waiting else ""
                containers.append(Container(role, reason or "", None, container.restart_count))
            for run in filter(None, (end, (container.last_state or _NO_STATE).terminated)):
                start, stop = seconds(run.started_at), seconds(run.finished_at)
                if start and stop and stop - start >= STEADY_RUN:
                    steady = max(steady, stop)
    return share(tuple(containers)), ended, steady


def _parse(raw: Json) -> Pod:
    wire = _decode(raw)
    meta, spec, status = wire.metadata, wire.spec or _Spec(), wire.status or _Status()
    created = seconds(meta.creation_timestamp)
    if created is None:
        raise ValueError("it has no creationTimestamp")
    labels, annotations, mark = _split_mark(meta)
    containers, ended, steady = _containers(status)
    states, times, ready = [], [], False
    for condition in status.conditions or ():
        states.append(Condition(condition.type, condition.status, condition.reason or ""))
        changed = share(seconds(condition.last_transition_time))
        times.append(changed)
        if changed and changed > ended:
            ended = changed
        if condition.type == "Ready":
            ready = condition.status == "True"
    phase = share(status.phase or "Pending")
    return Pod(
        *meta.record(),
        labels,
        annotations,
        mark,
        share(meta.finalizers or ()),
        share(created),
        share(spec.node_name or ""),
        _spec(spec, annotations),
        phase,
        phase in FINISHED_PHASES,
        ready,
        share(status.reason or ""),
        share(seconds(status.start_time)),
        ended or None,
        steady or None,
        containers,
        share(tuple(states)),
        tuple(times),
    )


PODS = Source(POD, _parse)
