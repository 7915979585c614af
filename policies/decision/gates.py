"""The checks between "due" and the write. Each gives a cause and, if it knows one, a time to look again."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from policies.base.causes import Doubt
from policies.decision.pacing import pace, pacing_needs
from policies.spec.needs import Need
from policies.spec.policy import Rule
from policies.spec.rule_kind import Case
from policies.spec.verdict import Hold
from policies.spec.writes import EVICT


class Gate(NamedTuple):
    applies: Callable[[Rule], bool]
    check: Callable[[Case[Any], float], Hold | None]  # is given the due time
    needs: Callable[[Rule], Iterable[Need]] = lambda _: ()


GATES = (
    Gate(lambda _: True, lambda case, _: case.rule.body.gate(case)),
    Gate(lambda rule: rule.body.traits.removal is EVICT, pace, pacing_needs),
)


def closed_gate(case: Case[Any], due: float) -> Hold | None:
    try:
        for gate in GATES:
            if gate.applies(case.rule) and (hold := gate.check(case, due)):
                return hold
    except Doubt as doubt:
        return Hold(doubt.cause, doubt.reason)
    return None
