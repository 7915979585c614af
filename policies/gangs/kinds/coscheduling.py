"""The PodGroup of scheduler-plugins' coscheduling."""

from policies.gangs.kinds.loose import loose_shape
from policies.gangs.kinds.pod_group import PodGroup, parse_pod_group
from policies.gangs.quorum import Quorum
from policies.gangs.shape import Adapter, Observed, Shape
from policies.records.base import Kind, Source
from policies.records.pod import Pod

POD_GROUPS = Source(Kind("scheduling.x-k8s.io", "PodGroup"), parse_pod_group)
_GROUP = "scheduling.x-k8s.io/pod-group"


def _claim(pod: Pod) -> tuple[str, str] | None:
    return (name, "") if (name := pod.labels.get(_GROUP)) else None


def _shape(seen: Observed, group: PodGroup) -> Shape:
    quorum = Quorum("it", group.minimum, seen.pods, batch=True)
    return loose_shape(seen, quorum, [str(group.minimum)], group.pause)


ADAPTER = Adapter(_claim, _shape, lambda key: f"{_GROUP}={key.name}", (POD_GROUPS,), loose=True)
