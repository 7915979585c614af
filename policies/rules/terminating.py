"""`terminating` frees pods that are stuck Terminating on a lost node. No other rule deletes without grace."""

from collections.abc import Iterable
from typing import Annotated, Any

from policies.base.durations import format_duration
from policies.records.core import NODES
from policies.records.leases import LEASE, NODE_LEASE_NAMESPACE
from policies.records.pod import POD, Pod
from policies.spec.keys import Duration, Section, doc
from policies.spec.needs import READ, Need
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Case, Pods, RuleKind, Traits
from policies.spec.verdict import Answer, Removal, Skip, Wait
from policies.spec.writes import FORCE_DELETE, was_set_failed

_NOT_TERMINATING = Skip("it is not being deleted")
# The taint manager gives a node as long to return before it deletes its pods.
_SHORTEST_ADVISED = 300.0


class Terminating(RuleKind[Pod], Section, frozen=True, kw_only=True):
    traits = Traits(
        key="terminating",
        doc="Force-deletes pods that are stuck Terminating on a lost node.",
        removal=FORCE_DELETE,
        removes=Pods.FINISHED | Pods.LIVE,
        by_health=True,
        # Such a pod may still run, and each of these would then have a twin.
        protections=frozenset({"statefulSet", "pvc", "resourceClaims", "daemonSet", "activeOwner"}),
    )

    after: Annotated[Duration, doc("How long the pod must be overdue, and its node silent.")] = 900.0

    def skips(self, record: Pod, now: float) -> Skip | None:
        if record.deletion is None:
            return _NOT_TERMINATING
        if record.deletion.forced and record.finished and record.finalizers:
            return Skip("only its finalizers hold it")
        return None if record.node else Skip("it is on no node")

    def answer(self, case: Case[Pod]) -> Answer:
        pod, view, now = case.record, case.view, case.now
        assert pod.deletion
        node = view.find(NODES, "", pod.node)
        if node is None:
            return Skip(f"its node {pod.node} is gone, so Kubernetes removes it")
        if not node.silent or node.ready_changed is None:
            return Skip(f"its node {pod.node} still reports")
        renewed = view.heartbeat(pod.node).renewed
        if renewed > node.ready_changed and now < renewed + self.after:
            return Skip(f"its node {pod.node} still renews its Lease", renewed + self.after)
        start, clock = max(
            (pod.deletion.at, "its deletionTimestamp"),
            (node.ready_changed, "its node fell silent"),
            (renewed, "its node last renewed its Lease"),
        )
        if start + self.after <= now:  # an earlier read does not show that the silence has lasted
            view.heartbeat(pod.node, since=start + self.after)
        reason = f"stuck Terminating on the lost node {pod.node}"
        # The first of its two writes has been counted.
        return Removal(FORCE_DELETE, reason, Wait(self.after, start, clock), limited=not was_set_failed(pod))

    def archived(self, case: Case[Pod]) -> bool:
        """The receipt from before the first write serves for the second: its node has nothing to add."""
        return was_set_failed(case.record) and case.record.uid in case.view.cluster.receipts.given

    def unhealthy_for(self) -> float:
        return self.after

    def needs(self, rule: Rule, policy: Policy) -> Iterable[Need]:
        loss = f"rule {rule.name} frees no pod; the chart grants this with `rbac.forceDelete`"
        yield Need(NODES.kind, READ, loss)
        yield Need(LEASE, ("get",), loss, namespace=NODE_LEASE_NAMESPACE)
        yield Need(POD, ("patch",), loss, subresource="status")

    def warnings(self, rule: Rule) -> Iterable[str]:
        if self.after < _SHORTEST_ADVISED:
            wait = format_duration(self.after)
            yield f"gives a node only {wait} to return; a pod that is forced out may still be running"

    def shadowed_by(self, earlier: RuleKind[Any]) -> bool:
        return isinstance(earlier, Terminating) or earlier.traits.removal is None
