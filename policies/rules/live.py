"""`live` evicts pods that have not finished, once they have matched for long enough."""

from collections.abc import Iterable
from typing import Annotated

from policies.records.pod import Pod
from policies.rules.conditional import Conditional
from policies.rules.conditions.base import Candidate
from policies.spec.keys import Duration, doc
from policies.spec.policy import Rule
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

    def unbounded(self) -> str | None:
        cause = "a `live` rule needs a condition such as `states`, or `restarts` or `age` above 0"
        return None if self.asked else f"{cause}; without one it would evict every pod"

    def warnings(self, rule: Rule) -> Iterable[str]:
        yield from super().warnings(rule)
        sparing = [key for key, (condition, wanted) in self.asked.items() if condition.spares_healthy(wanted)]
        picks = rule.when or rule.selector or rule.annotation_selector or rule.owner_kinds
        if "bare" in rule.unprotect and not picks and set(sparing) <= {"age"} and (sparing or self.after):
            yield (
                "takes every healthy pod of that age, since `unprotect: [bare]` only adds those without an "
                'owner; for them alone, add `when: "!has(object.metadata.ownerReferences)"`'
            )
        by_status = rule.expression and rule.expression.reads_status
        narrowed = by_status or self.after or rule.notice or rule.min_pod_age or rule.node_selector
        if not (narrowed or sparing):
            yield "matches healthy pods, and each replacement at once; add `age` or `after`"
