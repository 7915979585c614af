"""Volcano's PodGroup: a minimum for the whole, and one for each task."""

from policies.gangs.kinds.loose import loose_shape
from policies.gangs.kinds.pod_group import PodGroup, parse_pod_group
from policies.gangs.quorum import Quorum
from policies.gangs.shape import Adapter, Observed, Pause, Shape
from policies.records.base import Kind, Source
from policies.records.pod import Pod

POD_GROUPS = Source(Kind("scheduling.volcano.sh", "PodGroup"), parse_pod_group)
_TASK = "volcano.sh/task-spec"
# Volcano makes a PodGroup with `minMember: 1` for every ordinary workload that it schedules.
_NO_GANG = Pause("its pods need not run together")


def _claim(pod: Pod) -> tuple[str, str] | None:
    annotations = pod.annotations
    name = annotations.get("scheduling.k8s.io/group-name") or annotations.get(
        "scheduling.volcano.sh/group-name"
    )
    return (name, "") if name else None


def _shape(seen: Observed, group: PodGroup) -> Shape:
    parts = [Quorum("it", group.minimum, seen.pods, batch=True)]
    # Where the tasks' minimums add up to more than the whole's, the gang was admitted without them.
    if sum(group.task_minimums.values()) <= group.minimum:
        by_task: dict[str | None, list[Pod]] = {}
        for pod in seen.pods:
            by_task.setdefault(pod.annotations.get(_TASK) or pod.labels.get(_TASK), []).append(pod)
        parts += (
            Quorum(f"task {task}", minimum, by_task.get(task, ()), batch=True)
            for task, minimum in group.task_minimums.items()
        )
    quorum = Quorum("it", len(parts), parts=parts, overlapping=True)
    pause = _NO_GANG if group.minimum == 1 else group.pause
    return loose_shape(seen, quorum, (f"{part.name}: {part.minimum}" for part in parts), pause)


# No selector finds an annotation.
ADAPTER = Adapter(_claim, _shape, lambda _: "", (POD_GROUPS,), loose=True)
