"""The outage brake. When many nodes fall silent at once, the fault is seldom with their pods."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from policies.base.causes import Cause
from policies.base.words import counted
from policies.records.base import Record
from policies.records.core import NODES, Node
from policies.records.pod import Pod
from policies.spec.needs import FOLLOW, Need
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Case
from policies.spec.verdict import Hold
from policies.store.cluster import Outage
from policies.store.view import View

# Fewer nodes than this are no outage, unless they are all there are. The node controller has the same figure.
_FEWEST = 3
# An outage lasts this long after enough nodes are back, for the others and for their pods to report in.
SETTLING = 60.0
# Nodes that fall silent together are noticed up to this far apart: 10 s to renew, and 5 s between checks.
_NEXT_FAILURE_WITHIN = 15.0
_LONGEST_ONSET = 600.0  # where nodes fail all the time, a lost one must still be dealt with
# A node that became Ready later than this after its creation had been away, and not just joining.
_JOINS_WITHIN = 1800.0
_SKEW = 60.0  # a time further ahead than this comes from a wrong clock


class NodeCount(NamedTuple):
    down: int
    total: int  # without those that are still joining

    def __str__(self) -> str:
        return f"{self.down:,} of {counted(self.total, 'node')} not Ready"


def assess(records: Iterable[Record], share: float, last: Outage, now: float) -> tuple[Outage, NodeCount]:
    """`share` is the policy's, in percent."""
    nodes = [node for node in records if isinstance(node, Node) and not node.joining]
    down = [node for node in nodes if not node.ready]
    enough = min(max(math.ceil(len(nodes) * share / 100 - 1e-9), _FEWEST), len(nodes))

    def changes(which: Iterable[Node]) -> list[float]:
        times = (node.ready_changed for node in which)
        return sorted((at for at in times if at and at < now + _SKEW), reverse=True)

    until = now + SETTLING if last.until == math.inf else last.until
    if down and len(down) >= enough:
        until = math.inf
    elif nodes:
        # The nodes' own times show an outage that nobody watched: it lasted until enough of them were back.
        returns = changes(
            n for n in nodes if n.ready and (n.ready_changed or 0.0) > n.created + _JOINS_WITHIN
        )
        failures = changes(down)
        for away, at in enumerate(returns, 1):
            while failures and failures[0] > at:
                del failures[0]
            if away + len(failures) >= enough:
                until = max(until, at + SETTLING)
                break
    return Outage(until, max(changes(down), default=0.0)), NodeCount(len(down), len(nodes))


def watches_nodes(rule: Rule, policy: Policy) -> bool:
    return rule.body.traits.by_health and policy.brakes.outage is not None


def outage_needs(rule: Rule) -> Iterable[Need]:
    yield Need(NODES.kind, FOLLOW, f"rule {rule.name} holds its pods, as it cannot tell an outage")


def outage_hold(view: View, now: float) -> Hold | None:
    until = view.outage().until
    if until == math.inf:
        return Hold(Cause.OUTAGE, "too many nodes are not Ready (`brakes.outage`)")
    return (
        Hold(Cause.OUTAGE, "the nodes have only just come back (`brakes.outage`)", until)
        if now < until
        else None
    )


def outage_edges(case: Case[Pod], due: float) -> Hold | None:
    """Holds a pod while an outage may be beginning, and until it has been unwell long enough after one."""
    pod, rule, view, _, now = case
    outage = view.outage()
    if now < (until := outage.until + rule.body.unhealthy_for()):
        return Hold(Cause.OUTAGE, "its wait started afresh when the outage ended", until)
    nodes = view.cluster.tables.get(NODES)  # `plan` goes on without them
    node = view.find(NODES, "", pod.node) if pod.node and nodes and not nodes.doubt else None
    if node and not node.ready and node.ready_changed:
        until = min(outage.last_failure + _NEXT_FAILURE_WITHIN, node.ready_changed + _LONGEST_ONSET)
        if now < until:
            return Hold(Cause.OUTAGE, "nodes are failing, and this may be the start of an outage", until)
    return None
