"""Conditions on a pod as a whole, and on its node."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec

from policies.base.durations import format_duration
from policies.records.core import NODES
from policies.records.pod import Pod
from policies.rules.conditions.base import AnyOf, Candidate, Condition
from policies.spec.keys import Duration, Section, Status, doc
from policies.spec.problems import Problems
from policies.spec.verdict import Skip

_HEALTHY = (None, "Ready", "ContainersReady", "Initialized", "PodScheduled")


class ConditionMatch(Section, frozen=True, kw_only=True):
    type: Annotated[str | None, doc("The pod condition's type, such as Ready.")] = None
    status: Annotated[Status | None, doc("The condition's status.")] = None
    reason: Annotated[str | None, doc("The condition's reason, such as Unschedulable.")] = None
    lasting: Annotated[Duration | None, doc("The least time since the condition last changed.")] = (
        msgspec.field(default=None, name="for")
    )


def _unwatched(transitions: Iterable[float | None], candidate: Candidate) -> float | None:
    """The last change that no watch saw. Until then, the pod may have been well for long."""
    watched_since = candidate.view.cluster.watched_since
    return max((at for at in transitions if at and at < watched_since), default=None)


class Phases(AnyOf[str]):
    doc = "The pod is in one of these phases."

    def unmet(self, wanted: tuple[str, ...], candidate: Candidate) -> Skip | None:
        phase = candidate.pod.phase
        return None if phase in wanted else Skip(f"its phase {phase} is not in `phases`")

    def spares_healthy(self, wanted: tuple[str, ...]) -> bool:
        return "Running" not in wanted


class PodConditions(AnyOf[ConditionMatch]):
    doc = "The pod has one of these conditions."

    def unmet(self, wanted: tuple[ConditionMatch, ...], candidate: Candidate) -> Skip | None:
        met = min(self._times_met(wanted, candidate.pod), default=None)
        if met is None:
            return Skip("it has none of `conditions`")
        return Skip("its condition has not lasted long enough", met) if met > candidate.now else None

    def spares_healthy(self, wanted: tuple[ConditionMatch, ...]) -> bool:
        return not any(
            c.type in _HEALTHY and c.status in (None, "True") and not (c.reason or c.lasting) for c in wanted
        )

    def recovered_until(self, wanted: tuple[ConditionMatch, ...], candidate: Candidate) -> float | None:
        pod, types = candidate.pod, {match.type for match in wanted}
        changes = [at for condition, at in pod.conditions() if at and types & {None, condition.type}]
        # Without a readiness probe each attempt of a crash loop is Ready, so only a steady run counts.
        if any(container.restarts and container.reasons for container in pod.containers):
            changes = [min(at, pod.steady_until or 0.0) for at in changes]
        return _unwatched(changes, candidate)

    def problems(self, wanted: tuple[ConditionMatch, ...]) -> Problems:
        for index, match in enumerate(wanted):
            if not (match.type or match.status or match.reason):
                yield (index,), "an entry of `conditions` needs `type`, `status` or `reason`"

    def _times_met(self, wanted: tuple[ConditionMatch, ...], pod: Pod) -> Iterator[float]:
        """From when each pairing of a wanted and a present condition holds."""
        for condition, changed in pod.conditions():
            for match in wanted:
                asked = (match.type, match.status, match.reason)
                if any(
                    want is not None and want != have for want, have in zip(asked, condition, strict=True)
                ):
                    continue
                if match.lasting is None:
                    yield 0.0
                elif changed is not None:
                    yield changed + match.lasting


class Age(Condition[float]):
    doc = "The least time since the pod was created."

    def unmet(self, wanted: float, candidate: Candidate) -> Skip | None:
        of_age = candidate.pod.created + wanted
        return Skip("it is younger than `age`", of_age) if of_age > candidate.now else None

    def words(self, wanted: float, candidate: Candidate) -> Iterable[str]:
        return [f"older than {format_duration(wanted)}"]

    def spares_healthy(self, wanted: float) -> bool:
        return True

    def covers(self, wide: float, narrow: float) -> bool:
        return wide <= narrow


class Scheduled(Condition[bool]):
    doc = "Whether the pod has a node."

    def unmet(self, wanted: bool, candidate: Candidate) -> Skip | None:
        if wanted == bool(candidate.pod.node):
            return None
        return Skip("it is not scheduled" if wanted else "it is scheduled")

    def words(self, wanted: bool, candidate: Candidate) -> Iterable[str]:
        return [] if wanted else ["not scheduled"]

    def spares_healthy(self, wanted: bool) -> bool:
        return not wanted


class NodeReady(Condition[bool]):
    doc = "Whether the pod's node is Ready."
    reads = (NODES,)

    def unmet(self, wanted: bool, candidate: Candidate) -> Skip | None:
        if candidate.pod.node and candidate.view.get(NODES, "", candidate.pod.node).ready is wanted:
            return None
        return Skip(f"it is not on a {'Ready' if wanted else 'NotReady'} node")

    def words(self, wanted: bool, candidate: Candidate) -> Iterable[str]:
        return [] if wanted else ["node NotReady"]

    def spares_healthy(self, wanted: bool) -> bool:
        return not wanted

    def recovered_until(self, wanted: bool, candidate: Candidate) -> float | None:
        return _unwatched([candidate.view.get(NODES, "", candidate.pod.node).ready_changed], candidate)
