"""`live` evicts pods that have not finished, once they have matched for long enough."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any

from policies.records.pod import Pod
from policies.rules import fail_job
from policies.rules.conditional import Conditional
from policies.rules.conditions.base import Candidate
from policies.spec.keys import Duration, doc
from policies.spec.needs import Need
from policies.spec.policy import Policy, Rule
from policies.spec.problems import Problems
from policies.spec.rule_kind import Case, Pods, RuleKind, Traits, varying
from policies.spec.verdict import Answer, Removal, Skip, Wait
from policies.spec.writes import EVICT, FAIL_JOB

_FINISHED = Skip("it has finished")
_GATED = Skip("it waits behind a scheduling gate")


def _failing_jobs(body: "Live", traits: Traits) -> Traits:
    if not body.fail_job:
        return traits
    return replace(traits, removal=FAIL_JOB, protections=traits.protections - {"activeOwner", "localStorage"})


class Live(Conditional, frozen=True, kw_only=True):
    traits = varying(
        Traits(
            key="live",
            doc="Evicts pods that have not finished.",
            removal=EVICT,
            removes=Pods.LIVE,
            by_health=True,
            protections=frozenset({"critical", "daemonSet", "localStorage", "bare", "activeOwner"}),
        ),
        _failing_jobs,
    )

    after: Annotated[Duration, doc("The wait from the first match to the eviction.")] = 0.0
    grace_period: Annotated[
        Duration | None, doc("Replaces the pod's own termination grace period.", may_be_blank=True)
    ] = None
    fail_job: Annotated[bool, doc("Fails the pod's Job, once all of its unfinished pods are due.")] = False

    def skips(self, record: Pod, now: float) -> Skip | None:
        if record.finished:
            return _FINISHED
        if self.fail_job and not fail_job.has_job(record):
            return fail_job.NO_JOB
        return _GATED if record.spec.gated else self.unmet(record, now)

    def answer(self, case: Case[Pod]) -> Answer:
        if unmet := self.unmet(case.record, case.now, case.view):
            return unmet
        candidate = Candidate(case.record, self.roles, case.now, case.view)
        recoveries = (
            condition.recovered_until(wanted, candidate) for condition, wanted in self.asked.values()
        )
        eviction = Removal(
            EVICT,
            self.describe(case),
            Wait(self.after, clock="it was first seen to match"),
            restart_before=max(filter(None, recoveries), default=None),
            grace=self.grace_period,
        )
        return fail_job.instead_of(eviction, case) if self.fail_job else eviction

    def unhealthy_for(self) -> float:
        return max((match.lasting or 0.0 for match in self.conditions or ()), default=0.0)

    def lingers(self, record: Pod) -> bool:
        """A crash-looping pod stops matching during each restart, which must not reset its clock."""
        return not record.finished

    def needs(self, rule: Rule, policy: Policy) -> Iterable[Need]:
        yield from super().needs(rule, policy)
        if self.fail_job:
            yield from fail_job.needs(rule)

    def contradictions(self, rule: Rule) -> Iterable[str]:
        yield from super().contradictions(rule)
        if self.fail_job and "activeOwner" in rule.protections:
            yield "`failJob` takes only pods of unfinished Jobs, and `activeOwner` protects those"

    def shadowed_by(self, earlier: RuleKind[Any]) -> bool:
        narrower = earlier.traits.removal is FAIL_JOB and not self.fail_job
        return not narrower and super().shadowed_by(earlier)

    def problems(self) -> Problems:
        yield from super().problems()
        if self.fail_job and self.grace_period is not None:
            yield ("gracePeriod",), "with `failJob`, Kubernetes deletes the pods, with their own grace period"

    def rule_problems(self, rule: Rule) -> Problems:
        yield from super().rule_problems(rule)
        if not (self.asked or rule.when):
            cause = "a `live` rule needs a condition such as `states`, or `restarts` or `age` above 0"
            yield (self.traits.key,), f"{cause}; without one it would evict every pod"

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
