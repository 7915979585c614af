"""Conditions on the state of a pod's containers."""

from collections.abc import Iterable

from policies.base.text import near_miss, quoted
from policies.records.containers import CRASH_LOOP, Container, Role
from policies.rules.conditions.base import AnyOf, Candidate, Condition, V
from policies.rules.conditions.states import STATES, mistaken_reason, status_advice
from policies.spec.problems import Problems
from policies.spec.verdict import Skip


def _informative(candidate: Candidate) -> list[Container]:
    """Every healthy pod has init containers that exited 0, so their state says nothing."""
    return [
        c
        for c in candidate.pod.containers
        if c.role in candidate.roles
        and (c.role is not Role.INIT or c.exit_code != 0 or CRASH_LOOP in c.reasons)
    ]


def _reasons(candidate: Candidate) -> set[str]:
    reasons = {candidate.pod.reason}
    for container in _informative(candidate):
        reasons.update(container.reasons)
    return reasons


def _restarts(candidate: Candidate) -> int:
    return sum(c.restarts for c in candidate.pod.containers if c.role in candidate.roles)


class _ContainerState(AnyOf[V]):
    by_container = True

    def spares_healthy(self, wanted: tuple[V, ...]) -> bool:
        return True

    def recovered_until(self, wanted: tuple[V, ...], candidate: Candidate) -> float | None:
        return candidate.pod.steady_until


class Reasons(_ContainerState[str]):
    doc = "The pod or a container has one of these reasons. Any text."

    def unmet(self, wanted: tuple[str, ...], candidate: Candidate) -> Skip | None:
        return Skip("it has none of `reasons`") if _reasons(candidate).isdisjoint(wanted) else None

    def words(self, wanted: tuple[str, ...], candidate: Candidate) -> Iterable[str]:
        return sorted(_reasons(candidate).intersection(wanted))

    def problems(self, wanted: tuple[str, ...]) -> Problems:
        return (
            ((at,), "an entry of `reasons` is empty") for at, text in enumerate(wanted) if not text.strip()
        )

    def warnings(self, wanted: tuple[str, ...]) -> Iterable[str]:
        for reason in wanted:
            if advice := mistaken_reason(reason):
                yield f"has {quoted(reason)} in `reasons`, which no pod has as a reason; {advice}"


class States(Reasons):
    doc = "Phases and well-known reasons, checked for typos."

    def unmet(self, wanted: tuple[str, ...], candidate: Candidate) -> Skip | None:
        met = candidate.pod.phase in wanted or not _reasons(candidate).isdisjoint(wanted)
        return None if met else Skip("it is in none of `states`")

    def spares_healthy(self, wanted: tuple[str, ...]) -> bool:
        return "Running" not in wanted

    def recovered_until(self, wanted: tuple[str, ...], candidate: Candidate) -> float | None:
        return None if candidate.pod.phase in wanted else candidate.pod.steady_until

    def problems(self, wanted: tuple[str, ...]) -> Problems:
        for index, state in enumerate(wanted):
            if state not in STATES:
                advice = status_advice(state) or near_miss(state, STATES) or "`reasons` takes any text"
                yield (index,), f"unknown state {quoted(state)}; {advice}"

    def warnings(self, wanted: tuple[str, ...]) -> Iterable[str]:
        return ()


class ExitCodes(_ContainerState[int]):
    doc = "A container is terminated with one of these codes."

    def unmet(self, wanted: tuple[int, ...], candidate: Candidate) -> Skip | None:
        met = any(c.exit_code in wanted for c in _informative(candidate) if c.role is not Role.EPHEMERAL)
        return None if met else Skip("it has none of `exitCodes`")


class Restarts(Condition[int]):
    doc = "The containers' restarts add up to at least this."
    by_container = True

    def unmet(self, wanted: int, candidate: Candidate) -> Skip | None:
        restarts = _restarts(candidate)
        return Skip(f"it has {restarts} restarts, fewer than {wanted}") if restarts < wanted else None

    def words(self, wanted: int, candidate: Candidate) -> Iterable[str]:
        return [f"{_restarts(candidate)} restarts"]

    def spares_healthy(self, wanted: int) -> bool:
        return True

    def covers(self, wide: int, narrow: int) -> bool:
        return wide <= narrow
