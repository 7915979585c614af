"""What `plan` and `explain` say of pods that should have ended, whatever the policy."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from controller.plan.snapshot import Snapshot
from policies.base.causes import Cause
from policies.base.words import counted
from policies.decision.decide import Trace
from policies.decision.stuck import Stuck, StuckOn, is_overdue, kept_alive_by_sidecar, stuck_terminating
from policies.records.base import Record
from policies.records.core import NODES, Node
from policies.records.pod import Pod
from policies.spec.advice import Advice
from policies.spec.verdict import Verdict
from policies.spec.writes import FORCE_DELETE

_MOST_NAMED = 3


async def find_stuck(snapshot: Snapshot, pods: Iterable[Record], at: float) -> dict[str, Stuck]:
    """By key. The nodes are listed only if a pod is overdue."""
    found = {}
    for pod in pods:
        if isinstance(pod, Pod) and is_overdue(pod, at):
            node = (await snapshot.records(NODES)).get(f"/{pod.node}")
            if stuck := stuck_terminating(pod, node if isinstance(node, Node) else None, at):
                if stuck.on is StuckOn.KUBELET and (doubt := snapshot.cluster.tables[NODES].doubt):
                    stuck = stuck._replace(reason=f"{stuck.reason}; its node may be lost, but {doubt[1]}")
                found[pod.key] = stuck
    return found


def as_stuck(verdict: Verdict, stuck: Stuck | None) -> Verdict:
    if stuck and verdict.cause is Cause.TERMINATING and not verdict.rule:
        return replace(verdict, reason=stuck.reason)
    return verdict


def stuck_notes(stuck: Mapping[str, Stuck]) -> Iterator[str]:
    reasons = Counter(each.reason for each in stuck.values())
    for reason, count in reasons.most_common(_MOST_NAMED):
        yield f"{counted(count, 'pod')} {'is' if count == 1 else 'are'} {reason}."
    if rest := sum(count for _, count in reasons.most_common()[_MOST_NAMED:]):
        yield f"{rest:,} more {'is' if rest == 1 else 'are'} stuck Terminating."


def stuck_advice(pod: Pod, verdict: Verdict, trace: Trace, stuck: Stuck | None) -> Iterator[Advice]:
    if stuck and stuck.on is StuckOn.LOST_NODE and verdict.cause is Cause.TERMINATING:
        yield Advice(
            f"No kubelet will stop it. If {pod.node} is surely off, delete the Node, and Kubernetes frees "
            "its pods. One that is only cut off may still run them."
        )
        kept = pod.kept or any(isinstance(outcome, Verdict) for _, outcome in trace)
        if not (kept or any(rule.body.traits.removal is FORCE_DELETE for rule, _ in trace)):
            yield Advice(
                "To have such pods freed, add a rule:", "- name: lost-nodes\n  terminating: {after: 15m}"
            )
    if kept_alive_by_sidecar(pod):
        yield Advice(
            f"One of its containers has succeeded while another runs on. If that is a sidecar, it keeps "
            f"{pod.owner} from completing, and an eviction would run the work again. Make it a native "
            "sidecar, which Kubernetes stops by itself: move it to `initContainers`, with",
            "restartPolicy: Always",
        )
