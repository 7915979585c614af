"""The one decision. `run`, `plan` and `explain` all call `decide()`."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from policies.base.causes import Cause, Doubt
from policies.base.names import KEEP
from policies.base.times import earlier
from policies.decision import marking, together
from policies.decision.targets import TARGETS
from policies.records.base import Record, Unreadable
from policies.records.jobs import AnyJob
from policies.records.marks import Markable
from policies.records.pod import Pod
from policies.rules.overrides import inherited_keep
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Case
from policies.spec.scope import covers_namespace, outside_own_scope, unanswered
from policies.spec.verdict import UNCLAIMED, Action, Hold, Removal, Skip, Verdict
from policies.spec.writes import FAIL_JOB, FORCE_DELETE, UNMARK
from policies.store.view import View

# Each rule that was asked, in order, with its answer.
Trace = list[tuple[Rule, Skip | Verdict]]

_TERMINATING = Verdict(Action.KEEP, "it is already being deleted", cause=Cause.TERMINATING)


def untouchable(record: Markable, policy: Policy) -> str | None:
    """Why no rule may have this object."""
    if record.kept:
        return f"it has {KEEP}"
    if why := TARGETS[type(record)].untouchable(record):
        return why
    if policy.namespaces and not covers_namespace(policy.namespaces, record.namespace):
        return "its namespace is outside the policy's `namespaces`"
    return None


def _with_others(removal: Removal, case: Case[Any]) -> Hold | Removal:
    if isinstance(case.record, AnyJob):
        return together.with_its_pods(removal, case, decide)
    return together.with_its_siblings(removal, case, decide) if removal.write is FAIL_JOB else removal


def _ask(rule: Rule, record: Markable, view: View, policy: Policy, now: float) -> Skip | Verdict:
    """What the object alone answers comes first, so that only likely candidates read other objects."""
    body, target = rule.body, TARGETS[type(record)]
    if body.traits.removal and target.source not in body.traits.takes:
        return Skip(f"it takes no {target.noun}")
    if outside := outside_own_scope(rule, record):
        return outside
    skipped = body.skips(record, now)
    # An object that has a mark may keep it for a while after it has stopped matching.
    may_linger = (record.mark or view.cluster.marks.unwritten) and body.lingers(record)
    if skipped and not may_linger:
        return skipped
    case = Case(record, rule, view, policy, now)
    try:
        answer = skipped or target.before_rule(case) or body.answer(case)
        if not isinstance(answer, Skip):
            answer = target.after_rule(case, answer)
        if isinstance(answer, Removal):
            answer = _with_others(answer, case)
        if isinstance(answer, Skip) and may_linger and not answer.protection:
            answer = marking.lingering(case, answer)
        if isinstance(answer, Skip):
            return answer
        if rule.when:
            answer = unanswered(rule, record) or answer
        if policy.overrides.inherits and body.traits.removal:
            answer = inherited_keep(record, view, policy) or answer
        return marking.held(answer, case) if isinstance(answer, Hold) else marking.scheduled(answer, case)
    except Doubt as doubt:
        return Verdict(Action.KEEP, doubt.reason, rule.name, doubt.cause)


def _ask_to_force(rule: Rule, record: Markable, view: View, policy: Policy, now: float) -> Skip | Verdict:
    asked = rule.body.traits.removal in (None, FORCE_DELETE)
    return _ask(rule, record, view, policy, now) if asked else Skip(_TERMINATING.reason)


def _first_claim(
    record: Markable,
    view: View,
    policy: Policy,
    now: float,
    trace: Trace | None,
    ask: Callable[[Rule, Markable, View, Policy, float], Skip | Verdict] = _ask,
) -> Verdict:
    verdict, again, dry_runs = UNCLAIMED, None, []
    for rule in policy.rules:
        outcome = ask(rule, record, view, policy, now)
        if trace is not None:
            trace.append((rule, outcome))
        if outcome.again is not None:
            again = earlier(again, outcome.again)
        if isinstance(outcome, Skip):
            if outcome.protection and verdict is UNCLAIMED:
                verdict = Verdict(Action.KEEP, f"rule {rule.name}: {outcome.reason}", cause=Cause.PROTECTED)
        elif rule.dry_run:
            dry_runs.append(outcome)
        else:
            verdict = outcome
            break
    if again == verdict.again and not dry_runs:
        return verdict
    return replace(verdict, again=again, dry_runs=tuple(dry_runs))


def _while_terminating(
    record: Markable, view: View, policy: Policy, now: float, trace: Trace | None
) -> Verdict:
    """What is left to do: take off a finalizer that holds up the deletion, or force it."""
    allowed = not untouchable(record, policy)
    forcing = [rule.name for rule in policy.rules if rule.body.traits.removal is FORCE_DELETE]
    if allowed and any(rule.body.frees(record) for rule in policy.rules):
        verdict = _first_claim(record, view, policy, now, trace)
        if verdict.cause is Cause.TERMINATING:
            return verdict
    if not (forcing and isinstance(record, Pod)):
        return _TERMINATING
    if trace:
        trace.clear()
    verdict = _first_claim(record, view, policy, now, trace, _ask_to_force) if allowed else _TERMINATING
    if verdict.rule in forcing:
        return verdict
    if verdict.cause is not Cause.PROTECTED:
        verdict = replace(_TERMINATING, again=verdict.again, dry_runs=verdict.dry_runs)
    # The label of the rule that removed it is still true.
    mark = marking.own_mark(record, view)
    return replace(verdict, write=UNMARK) if mark and mark.rule in forcing else verdict


def decide(record: Record, view: View, policy: Policy, now: float, trace: Trace | None = None) -> Verdict:
    """Rules are tried in order, and the first that claims the object decides, even if only to hold it."""
    if isinstance(record, Unreadable):
        return Verdict(Action.KEEP, f"it is unreadable: {record.problem}", cause=Cause.MALFORMED)
    assert isinstance(record, Markable)
    view.namespace = record.namespace
    if record.terminating:
        return _while_terminating(record, view, policy, now, trace)
    if why := untouchable(record, policy):
        verdict = Verdict(Action.KEEP, why, cause=Cause.UNTOUCHABLE)
    else:
        verdict = _first_claim(record, view, policy, now, trace)
    if verdict.rule is None and marking.own_mark(record, view):
        return replace(verdict, write=UNMARK)
    return verdict
