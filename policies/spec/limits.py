"""The policy's `limits`, and the counters that one removal draws on."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

from policies.spec.keys import Count, Duration, Section, doc
from policies.spec.verdict import Action


class Allowance(Section, frozen=True, kw_only=True):
    total: Annotated[Count | None, doc("The most in one window. 0 allows none.")] = None
    per_namespace: Annotated[Count | None, doc("The most in one window and namespace.")] = None
    per_node: Annotated[Count | None, doc("The most in one window on one node.")] = None


DEFAULT_EVICTIONS = 30


def counted_as(action: Action) -> Action:
    """Whatever ends a pod that may still be running is an eviction."""
    return Action.EVICT if action in (Action.FORCE_DELETE, Action.FAIL_JOB) else action


class Limits(Section, frozen=True, kw_only=True):
    window: Annotated[Duration, doc("The time over which removals are counted.")] = 60.0
    # `total` is DEFAULT_EVICTIONS when unset, so that adding `perNode` never lifts it.
    evictions: Annotated[Allowance, doc("For live pods. `total` is 30 unless set.")] = Allowance()
    deletions: Annotated[Allowance, doc("For deleted pods and jobs. No limit unless set.")] = Allowance()

    def drawn_on(self, action: Action, namespace: str, nodes: Iterable[str]) -> "list[Draw]":
        """A gang is one eviction, on each of its nodes."""
        scopes = [*(("node", node) for node in nodes if node), ("namespace", namespace), ("total", "")]
        return [draw for scope in scopes if (draw := self.on_bucket((counted_as(action), *scope)))]

    def on_bucket(self, bucket: tuple[str, str, str]) -> "Draw | None":
        evicts = bucket[0] == Action.EVICT
        allowance = self.evictions if evicts else self.deletions
        total = DEFAULT_EVICTIONS if evicts and allowance.total is None else allowance.total
        most = {"node": allowance.per_node, "namespace": allowance.per_namespace, "total": total}.get(
            bucket[1]
        )
        return None if most is None else Draw(bucket, most, self.window)


class Draw(NamedTuple):
    bucket: tuple[str, str, str]  # the action, the scope, and the node's or namespace's name
    allowed: int
    window: float
