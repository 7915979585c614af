"""The brakes and the state record, as `plan`, `explain` and `check` see them."""

import math
import time
from typing import Self

from controller.plan.plan import Plan, make_plan
from controller.plan.snapshot import Snapshot
from policies.base.words import relative
from policies.decision.changes import Foresight, braked_reason, widens
from policies.decision.expressions import asked_by
from policies.decision.outage import SETTLING, assess, watches_nodes
from policies.formats.policy.dump import approval, policy_hash, widening_limit
from policies.formats.state import StateRecord
from policies.records.core import NODES
from policies.spec.policy import Policy
from policies.spec.verdict import Verdict
from policies.store.cluster import Outage


class BrakeStatus:
    """Gives a snapshot what `run` would know besides the objects, and gathers what to say of that."""

    def __init__(self, snapshot: Snapshot, policy: Policy, at: float) -> None:
        self._snapshot, self._policy, self._at = snapshot, policy, at
        self.notes: list[str] = []
        self.engaged: list[str] = []  # one sentence for each brake that holds
        self.stored: StateRecord | None = None
        self.outage: bool | None = None  # None if the brake has no part, or no sight of the nodes
        self.widened: int | None = None  # None if there was nothing to compare with
        self.approval: str | None = None  # set while the widening brake holds

    async def load(self) -> Self:
        """Before the pods are read, as they answer both policies' expressions then."""
        cluster = self._snapshot.cluster
        found = await self._snapshot.origin.state(cluster)
        if isinstance(found, StateRecord):
            self.stored, cluster.evictions = found, found.state.last_evictions(self._at)
            if found.problem:
                self.notes.append(f"The state record {found.key} cannot be relied on: {found.problem}.")
        cluster.questions.add(asked_by(self._policy, self.stored.accepted if self.stored else None))
        if any(watches_nodes(rule, self._policy) for rule in self._policy.rules):
            await self._assess_outage()
        return self

    def heed_record(self) -> None:
        """Takes the controller's word that it is braked, where one namespace is too little to count by."""
        braked = self.stored.state.braked if self.stored else None
        if braked and braked.hash == policy_hash(self._policy):
            self._judge(braked.count)
            self._hold()

    async def plan(self) -> Plan:
        """As `run` would act: held, if this policy removes too much that the last accepted one does not."""
        self.heed_record()
        plan, accepted = (
            await make_plan(self._snapshot, self._policy, self._at),
            self.stored and self.stored.accepted,
        )
        if accepted and not self.approval and policy_hash(accepted) != policy_hash(self._policy):
            self.compare(await make_plan(self._snapshot, accepted, self._at), plan)
            if self._hold():
                return await make_plan(self._snapshot, self._policy, self._at)
        return plan

    def compare(self, old: Plan, new: Plan) -> None:
        """Counts as `run` does. Making the plans has fetched all that this reads."""
        before, after = (Foresight(self._snapshot.cluster, plan.policy, self._at) for plan in (old, new))
        removed = (
            (pod, fate)
            for pod, _ in (*new.pods, *new.jobs)
            if isinstance(fate := after.fate(pod), Verdict) and fate.removal_time is not None
        )
        self._judge(
            sum(
                not isinstance(was := before.fate(pod), Verdict) or widens(was, fate, self._at)
                for pod, fate in removed
            )
        )

    def _judge(self, widened: int) -> None:
        policy, self.widened = self._policy, widened
        limit = widening_limit(policy)
        if limit is not None and widened > limit:
            self.approval = approval(policy)
            self.engaged.append(
                f"The widening brake holds this policy: {braked_reason(widened, policy)}. "
                f"To go ahead, add this line to it: {self.approval}"
            )

    def _hold(self) -> bool:
        if self.approval:
            self._snapshot.cluster.widening = braked_reason(self.widened or 0, self._policy)
        return bool(self.approval)

    async def _assess_outage(self) -> None:
        cluster, nodes = self._snapshot.cluster, await self._snapshot.records(NODES)
        if doubt := cluster.tables[NODES].doubt:
            self.notes.append(f"No outage is assumed, as the nodes cannot be seen: {doubt[1]}.")
            return
        # One that the record says is going on has ended just now, if the nodes are back.
        now = min(self._at, time.time())
        last = min(self.stored.state.last_outage(now), now + SETTLING) if self.stored else 0.0
        outage, count = assess(nodes.values(), self._policy.brakes.outage or 0.0, Outage(last), self._at)
        cluster.outage, self.outage = outage, self._at < outage.until
        if self.outage:
            ends = (
                "a minute after they are back"
                if outage.until == math.inf
                else relative(outage.until, self._at)
            )
            self.engaged.append(
                f"The outage brake holds every rule that goes by health: {count}. It ends {ends}."
            )
