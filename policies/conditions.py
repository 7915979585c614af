"""The conditions that `finished` and `live` rules share."""

from collections.abc import Iterator

from policies.durations import format_duration
from policies.file.schema import ConditionMatch, Conditions
from policies.records.containers import CRASH_LOOP, Container, Role
from policies.records.core import NODES
from policies.records.pod import Pod
from policies.verdict import Pass
from policies.view import View


def _counted(wanted: Conditions, pod: Pod) -> list[Container]:
    roles = (True, wanted.init_containers, wanted.ephemeral_containers)
    return [container for container in pod.containers if roles[container.role]]


def _telling(wanted: Conditions, pod: Pod) -> list[Container]:
    """Every healthy pod has init containers that exited 0, so their state says nothing."""
    counted = _counted(wanted, pod)
    return [c for c in counted if c.role is not Role.INIT or c.exit_code != 0 or CRASH_LOOP in c.reasons]


def _reasons(wanted: Conditions, pod: Pod) -> set[str]:
    return {pod.reason}.union(*(container.reasons for container in _telling(wanted, pod))) - {""}


def _exit_codes(wanted: Conditions, pod: Pod) -> set[int | None]:
    return {c.exit_code for c in _telling(wanted, pod) if c.role is not Role.EPHEMERAL}


def _restarts(wanted: Conditions, pod: Pod) -> int:
    return sum(container.restarts for container in _counted(wanted, pod))


def _times_met(matches: tuple[ConditionMatch, ...], pod: Pod) -> Iterator[float]:
    """From when each pairing of a wanted and a present condition holds."""
    for condition, changed in pod.conditions():
        for match in matches:
            asked = (match.type, match.status, match.reason)
            if any(want is not None and want != have for want, have in zip(asked, condition, strict=True)):
                continue
            if match.lasting is None:
                yield 0.0
            elif changed is not None:
                yield changed + match.lasting


def unmet_by_pod(wanted: Conditions, pod: Pod, now: float) -> Pass | None:
    """The conditions that the pod alone answers. Those that time will meet come last, and say when."""
    if wanted.phases and pod.phase not in wanted.phases:
        return Pass(f"its phase {pod.phase} is not in `phases`")
    if wanted.restarts and (restarts := _restarts(wanted, pod)) < wanted.restarts:
        return Pass(f"it has {restarts} restarts, fewer than {wanted.restarts}")
    if wanted.reasons and _reasons(wanted, pod).isdisjoint(wanted.reasons):
        return Pass("it has none of `reasons`")
    if wanted.states and pod.phase not in wanted.states and _reasons(wanted, pod).isdisjoint(wanted.states):
        return Pass("it is in none of `states`")
    if wanted.exit_codes and _exit_codes(wanted, pod).isdisjoint(wanted.exit_codes):
        return Pass("it has none of `exitCodes`")
    if wanted.scheduled is not None and wanted.scheduled != bool(pod.node):
        return Pass("it is scheduled" if pod.node else "it is not scheduled")
    if wanted.conditions:
        met = min(_times_met(wanted.conditions, pod), default=None)
        if met is None:
            return Pass("it has none of `conditions`")
        if met > now:
            return Pass("its condition has not lasted long enough", met)
    if wanted.age and (of_age := pod.created + wanted.age) > now:
        return Pass("it is younger than `age`", of_age)
    return None


def unmet_by_node(wanted: Conditions, pod: Pod, view: View) -> Pass | None:
    if wanted.node_ready is None or (pod.node and view.get(NODES, "", pod.node).ready is wanted.node_ready):
        return None
    return Pass(f"it is not on a {'Ready' if wanted.node_ready else 'NotReady'} node")


def describe(wanted: Conditions, pod: Pod) -> str:
    """What a pod that meets the conditions was claimed for."""
    asked = {*(wanted.reasons or ()), *(wanted.states or ())}
    facts = [pod.phase, *sorted(_reasons(wanted, pod) & (asked or {pod.reason}))]
    if wanted.restarts:
        facts.append(f"{_restarts(wanted, pod)} restarts")
    if wanted.age:
        facts.append(f"older than {format_duration(wanted.age)}")
    if wanted.scheduled is False:
        facts.append("not scheduled")
    if wanted.node_ready is False:
        facts.append("node NotReady")
    return ", ".join(facts)
