"""`live` evicts pods that have not finished, once they have matched for long enough."""

from collections.abc import Iterable
from typing import Annotated

from policies.records.pod import Pod
from policies.rules.conditional import Conditional
from policies.rules.conditions.base import Candidate
from policies.spec.keys import Duration, doc
from policies.spec.policy import Rule
from policies.spec.problems import Problems
from policies.spec.rule_kind import Case, Pods, Traits
from policies.spec.verdict import Answer, Removal, Skip, Wait
from policies.spec.writes import EVICT

_FINISHED = Skip("it has finished")
_GATED = Skip("it waits behind a scheduling gate")


class Live(Conditional, frozen=True, kw_only=True):
    traits = Traits(
        key="live",
        doc="Evicts pods that have not finished.",
        removal=EVICT,
        removes=Pods.LIVE,
        by_health=True,
        protections=frozenset({"critical", "daemonSet", "localStorage", "bare", "activeOwner"}),
    )

    after: Annotated[Duration, doc("The wait from the first match to the eviction.")] = 0.0
    grace_period: Annotated[
        Duration | None, doc("Replaces the pod's own termination grace period.", may_be_blank=True)
    ] = None

    def skips(self, record: Pod, now: float) -> Skip | None:
        if record.finished:
            return _FINISHED
        return _GATED if record.spec.gated else self.unmet(record, now)

    def answer(self, case: Case[Pod]) -> Answer:
        if unmet := self.unmet(case.record, case.now, case.view):
            return unmet
        candidate = Candidate(case.record, self.roles, case.now, case.view)
        recoveries = (
            condition.recovered_until(wanted, candidate) for condition, wanted in self.asked.values()
        )
        return Removal(
            EVICT,
            self.describe(case),
            Wait(self.after, clock="it was first seen to match"),
            restart_before=max(filter(None, recoveries), default=None),
            grace=self.grace_period,
        )

    def unhealthy_for(self) -> float:
        return max((match.lasting or 0.0 for match in self.conditions or ()), default=0.0)

    def lingers(self, record: Pod) -> bool:
        """A crash-looping pod stops matching during each restart, which must not reset its clock."""
        return not record.finished

    def problems(self) -> Problems:
        yield from super().problems()
        if not self.asked:
            cause = "a `live` rule needs a condition such as `states`, or `restarts` or `age` above 0"
            yield (), f"{cause}; without one it would evict every pod"

    def warnings(self, rule: Rule) -> Iterable[str]:
        narrowed = self.after or rule.notice or rule.min_pod_age or rule.node_selector
        if not narrowed and not any(
            condition.spares_healthy(wanted) for condition, wanted in self.asked.values()
        ):
            yield "matches healthy pods, and each replacement at once; add `age` or `after`"
