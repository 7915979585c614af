"""What rule kinds that take conditions have in common."""

from collections.abc import Iterable
from typing import Any

from policies.records.pod import FINISHED_PHASES, Pod
from policies.rules.conditions.base import Candidate
from policies.rules.conditions.states import PHASES
from policies.rules.conditions.table import Conditions
from policies.spec.needs import Need, to_judge
from policies.spec.policy import Policy, Rule
from policies.spec.problems import Problems, empty_keys, under
from policies.spec.rule_kind import Case, Pods, RuleKind
from policies.spec.verdict import Skip
from policies.store.view import View


class Conditional(RuleKind[Pod], Conditions, frozen=True, kw_only=True):
    def unmet(self, pod: Pod, now: float, view: View | None = None) -> Skip | None:
        """Without `view`, the conditions that the pod alone answers; with it, the others."""
        pending = None
        for condition, wanted in self.of_cluster if view else self.of_pod:
            if skip := condition.unmet(wanted, Candidate(pod, self.roles, now, view)):
                if skip.again is None:
                    return skip
                pending = pending or skip  # a timer is of use only if all the others are met
        return pending

    def describe(self, case: Case[Pod]) -> str:
        """What a pod that meets the conditions was claimed for."""
        pod, candidate = case.record, Candidate(case.record, self.roles, case.now, case.view)
        words = [pod.phase, pod.reason] if pod.reason and not (self.reasons or self.states) else [pod.phase]
        for condition, wanted in self.asked.values():
            words += condition.words(wanted, candidate)
        return ", ".join(dict.fromkeys(words))

    def needs(self, rule: Rule, policy: Policy) -> Iterable[Need]:
        return (to_judge(rule, source) for condition, _ in self.asked.values() for source in condition.reads)

    def problems(self) -> Problems:
        yield from empty_keys(self)
        for index, phase in enumerate(self.phases or ()):
            if phase not in self._seen_phases():
                other = "finished" if phase in FINISHED_PHASES else "live"
                yield (
                    ("phases", index),
                    f"a `{self.traits.key}` rule never sees a {phase} pod; use a `{other}` rule",
                )
        for key, (condition, wanted) in self.asked.items():
            yield from under((key,), condition.problems(wanted))

    def contradictions(self, rule: Rule) -> Iterable[str]:
        phases = set(self.phases or self._seen_phases())
        # Unknown is also a reason that container runtimes give.
        if self.states and set(self.states) <= set(PHASES) - {"Unknown"} - phases:
            yield f"its `states` has only phases that it never sees; it sees {', '.join(sorted(phases))}"
        if self.scheduled is False:
            if self.node_ready is not None or rule.node_selector:
                yield "`scheduled: false` asks for no node, and `nodeReady` or `nodeSelector` for one"
            if self.restarts or self.exit_codes or phases == {"Running"}:
                yield "a pod that is not scheduled has never run"

    def warnings(self, rule: Rule) -> Iterable[str]:
        for condition, wanted in self.asked.values():
            yield from condition.warnings(wanted)

    def shadowed_by(self, earlier: RuleKind[Any]) -> bool:
        if not isinstance(earlier, type(self)):
            return earlier.traits.removal is None
        return all(
            key in self.asked
            and condition.covers(wide, self.asked[key][1])
            and (earlier.roles == self.roles or not condition.by_container)
            for key, (condition, wide) in earlier.asked.items()
        )

    def _seen_phases(self) -> list[str]:
        sees = self.traits.removes
        return [p for p in PHASES if (Pods.FINISHED if p in FINISHED_PHASES else Pods.LIVE) in sees]
