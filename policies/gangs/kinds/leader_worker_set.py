"""LeaderWorkerSet: each group is a gang, and needs all its pods."""

import re

import msgspec

from policies.gangs.quorum import Quorum
from policies.gangs.shape import DELETING, UPDATING, WHOLE, Adapter, Observed, Shape, Unit
from policies.records.base import Json, Kind, Object, Record, Source, Wire, WireCondition
from policies.records.pod import Pod

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_NAME, _GROUP, _WORKER = f"{_PREFIX}name", f"{_PREFIX}group-index", f"{_PREFIX}worker-index"
_SIZE, _REVISION = f"{_PREFIX}size", f"{_PREFIX}template-revision-hash"
_NUMBER = re.compile("[0-9]{1,9}")


class LeaderWorkerSet(Record, frozen=True, gc=False):
    replicas: int
    size: int
    updating: bool


class _Template(Wire):
    size: int = 1


class _Spec(Wire):
    leader_worker_template: _Template
    replicas: int = 1


class _Status(Wire):
    conditions: list[WireCondition] | None = None


class _Set(Object):
    spec: _Spec
    status: _Status = msgspec.field(default_factory=_Status)


def _parse(raw: Json) -> LeaderWorkerSet:
    wire = msgspec.json.decode(raw, type=_Set)
    updating = any(c.type == "UpdateInProgress" and c.status == "True" for c in wire.status.conditions or ())
    spec = wire.spec
    return LeaderWorkerSet(*wire.metadata.record(), spec.replicas, spec.leader_worker_template.size, updating)


SETS = Source(Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet"), _parse)


def _claim(pod: Pod) -> tuple[str, str] | None:
    name, group = pod.labels.get(_NAME), pod.labels.get(_GROUP)
    return (name, group) if name and group else None


def _shape(seen: Observed, owner: LeaderWorkerSet) -> Shape | None:
    numbered = _NUMBER.fullmatch(seen.key.part) is not None
    if numbered and int(seen.key.part) >= owner.replicas:
        return None
    leaders = [pod for pod in seen.pods if pod.labels.get(_WORKER) == "0" and not pod.terminating]
    # A group keeps the size that it was made with until an update reaches it.
    stated = leaders[0].annotations.get(_SIZE, "") if leaders else ""
    size = int(stated) if _NUMBER.fullmatch(stated) else owner.size
    # `UpdateInProgress` is about the whole set, and stays true until every group is Ready. An update reaches
    # one group by deleting its leader, and the old workers may outlast the new leader's creation.
    revisions = {pod.labels.get(_REVISION) for pod in seen.pods if not pod.terminating} - {None}
    updating = len(revisions) > 1 or (owner.updating and not leaders)
    pause = DELETING if owner.terminating else UPDATING if updating else None
    unit = Unit(
        Quorum("it", max(size, 1), seen.pods), seen.pods, pause, frozenset(pod.uid for pod in leaders)
    )
    revision = frozenset(pod.labels[_REVISION] for pod in seen.pods if _REVISION in pod.labels)
    return Shape({WHOLE: unit}, revision | {f"size {size}"}, ephemeral=not numbered)


ADAPTER = Adapter(_claim, _shape, lambda key: f"{_NAME}={key.name},{_GROUP}={key.part}", (SETS,))
