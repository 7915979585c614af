"""`keep` claims everything in its scope, so that no later rule can."""

from collections.abc import Iterable

from policies.base.causes import Cause
from policies.records.marks import Markable
from policies.spec.advice import Advice
from policies.spec.keys import Section
from policies.spec.policy import Rule
from policies.spec.rule_kind import Case, Pods, RuleKind, Traits
from policies.spec.verdict import Hold, Verdict


class Keep(RuleKind[Markable], Section, frozen=True, kw_only=True):
    traits = Traits(key="keep", doc="Holds every pod in scope.", removal=None, removes=Pods.NONE, takes=())

    def skips(self, record: Markable, now: float) -> None:
        return None

    def answer(self, case: Case[Markable]) -> Hold:
        return Hold(Cause.KEEP_RULE, "a `keep` rule holds it")

    def warnings(self, rule: Rule) -> Iterable[str]:
        if rule.dry_run:
            yield "keeps nothing: with `dryRun`, later rules still get its pods"

    def advice(self, rule: Rule, record: Markable, verdict: Verdict) -> Iterable[Advice]:
        if verdict.cause is Cause.KEEP_RULE:
            yield Advice(
                f"To let it go, narrow rule {rule.name}, or put a rule that claims the pod above it."
            )
