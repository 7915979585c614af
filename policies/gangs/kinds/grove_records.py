"""Records of Grove's three kinds. Its conditions are not read: they do not tell broken from unscheduled."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from policies.base.durations import parse_go_duration
from policies.records.base import Json, Kind, Object, Record, Source, Wire


class Size(NamedTuple):
    replicas: int
    minimum: int


class GroupTemplate(NamedTuple):
    name: str
    size: Size
    cliques: tuple[str, ...]


class CliqueSet(Record, frozen=True, gc=False):
    replicas: int
    cliques: Mapping[str, Size]
    groups: tuple[GroupTemplate, ...]
    termination_delay: float
    revision: frozenset[str]
    updating: frozenset[int]  # replica indexes


class Scaled(Record, frozen=True, gc=False):
    """A PodClique, which counts pods, or a PodCliqueScalingGroup, which counts its replicas."""

    size: Size
    updating: bool


class _Replica(Wire):
    replica_index: int = 0
    update_ended_at: str | None = None


class _UpdateProgress(Wire):
    update_ended_at: str | None = None
    currently_updating: list[_Replica] | None = None


class _Status(Wire):
    current_generation_hash: str | None = None
    update_progress: _UpdateProgress | None = None

    def running_update(self) -> _UpdateProgress | None:
        return (
            self.update_progress
            if self.update_progress and not self.update_progress.update_ended_at
            else None
        )


class _Sized(Wire):
    replicas: int = 1
    min_available: int | None = None

    def size(self) -> Size:
        return Size(self.replicas, self.replicas if self.min_available is None else self.min_available)


class _CliqueSpec(_Sized):
    pod_spec: object = None


class _Clique(Wire):
    name: str
    spec: _CliqueSpec


class _Group(_Sized):
    name: str = ""
    min_available: int | None = 1
    clique_names: tuple[str, ...] = ()


class _Template(Wire):
    cliques: list[_Clique]
    pod_clique_scaling_groups: list[_Group] | None = None
    termination_delay: str = "4h"


class _SetSpec(Wire):
    template: _Template
    replicas: int = 0


class _Set(Object):
    spec: _SetSpec
    status: _Status = msgspec.field(default_factory=_Status)


class _Scaled(Object):
    spec: _Sized
    status: _Status = msgspec.field(default_factory=_Status)


def _parse_set(raw: Json) -> CliqueSet:
    wire = msgspec.json.decode(raw, type=_Set)
    template, update = wire.spec.template, wire.status.running_update()
    delay = parse_go_duration(template.termination_delay)
    if delay is None:
        raise ValueError(f"its terminationDelay {template.termination_delay[:64]!r} is not a duration")
    # Grove's own hash comes only once the operator has seen the change.
    pod_specs = msgspec.json.encode({c.name: c.spec.pod_spec for c in template.cliques}, order="sorted")
    hashes = hashlib.sha256(pod_specs).hexdigest()[:16], wire.status.current_generation_hash
    updating = (update.currently_updating if update else None) or ()
    return CliqueSet(
        *wire.metadata.record(),
        wire.spec.replicas,
        {clique.name: clique.spec.size() for clique in template.cliques},
        tuple(
            GroupTemplate(g.name, g.size(), g.clique_names) for g in template.pod_clique_scaling_groups or ()
        ),
        delay,
        frozenset(filter(None, hashes)),
        frozenset(replica.replica_index for replica in updating if not replica.update_ended_at),
    )


def _parse_scaled(raw: Json) -> Scaled:
    wire = msgspec.json.decode(raw, type=_Scaled)
    return Scaled(*wire.metadata.record(), wire.spec.size(), wire.status.running_update() is not None)


CLIQUE_SETS = Source(Kind("grove.io", "PodCliqueSet"), _parse_set)
CLIQUES = Source(Kind("grove.io", "PodClique"), _parse_scaled)
SCALING_GROUPS = Source(Kind("grove.io", "PodCliqueScalingGroup"), _parse_scaled)
