"""The checks between "due" and the write. Each gives a cause and, if it knows one, a time to look again."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from policies.base.causes import Cause, Doubt
from policies.decision.archive import archive_needs, archives, stored
from policies.decision.outage import outage_edges, outage_hold, outage_needs, watches_nodes
from policies.decision.pacing import pace, pacing_needs
from policies.decision.windows import outside_window
from policies.records.base import Kind, Record
from policies.records.jobs import AnyJob
from policies.spec.needs import Need
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Case
from policies.spec.verdict import Hold
from policies.spec.writes import EVICT
from policies.store.topics import Braking


class Gate(NamedTuple):
    applies: Callable[[Rule, Policy], bool]
    check: Callable[[Case[Any], float], Hold | None]  # is given the due time
    needs: Callable[[Rule], Iterable[Need]] = lambda _: ()
    stops_clock: bool = (
        False  # it is asked before the due time too, and no label is written while it is closed
    )


def part_name(kind: Kind, namespace: str = "") -> str:
    """Stands for a kind's objects in one namespace, or in all."""
    return f"{kind}/{namespace}"


def parts_of(record: Record) -> tuple[str, ...]:
    """The parts of the cluster that the widening brake counts it with."""
    if not isinstance(record, AnyJob):
        return (record.namespace,)
    return record.namespace, part_name(record.kind), part_name(record.kind, record.namespace)


def _widening(case: Case[Any], _due: float) -> Hold | None:
    cluster, record = case.view.cluster, case.record
    if not (
        cluster.widening
        or record.uid in cluster.uncounted
        or record.namespace in cluster.uncounted_namespaces
        or (cluster.uncounted and not cluster.uncounted.isdisjoint(parts_of(record)))
    ):
        return None
    case.view.reads.append(Braking(Cause.WIDENING))
    return Hold(Cause.WIDENING, cluster.widening or "the widening brake has yet to count it")


GATES = (
    Gate(watches_nodes, lambda case, _: outage_hold(case.view, case.now), outage_needs, stops_clock=True),
    Gate(watches_nodes, outage_edges),
    Gate(lambda *_: True, _widening),
    Gate(lambda rule, _: rule.schedule is not None, outside_window),
    Gate(lambda *_: True, lambda case, _: case.rule.body.gate(case)),
    Gate(lambda rule, _: rule.body.traits.removal is EVICT, pace, pacing_needs),
    Gate(archives, stored, archive_needs),  # last, so that a live pod is stored only when it is about to go
)


def closed_gate(case: Case[Any], due: float) -> tuple[Hold | None, bool]:
    """The hold of the first gate that is closed, and whether that stops the clock."""
    for gate in GATES:
        if (gate.stops_clock or due <= case.now) and gate.applies(case.rule, case.policy):
            try:
                hold = gate.check(case, due)
            except Doubt as doubt:
                hold = Hold(doubt.cause, doubt.reason)
            if hold:
                return hold, gate.stops_clock
    return None, False
