"""The one decision. `run`, `plan` and `explain` all call `decide()`."""

from typing import Any

import msgspec

from policies import marking
from policies.file.schema import Argo, Finished, Gang, Keep, Kubeflow, Live, Policy, Rule
from policies.names import KEEP
from policies.owners.argo import still_watched
from policies.owners.guard import owner_hold
from policies.protections import protection
from policies.records.base import Record, Unreadable
from policies.records.pod import Pod
from policies.records.workflow import STATUS_FINALIZER
from policies.rules import argo, finished, gang, keep, kubeflow, live
from policies.rules.base import Case, RuleKind
from policies.scope import covers_namespace, outside_own_scope, outside_surroundings
from policies.times import earlier
from policies.verdict import UNCLAIMED, Action, Answer, Cause, Doubt, Hold, Pass, Removal, Verdict, Write
from policies.view import View

RULE_KINDS: dict[type, RuleKind[Any]] = {
    Keep: keep,
    Finished: finished,
    Live: live,
    Argo: argo,
    Kubeflow: kubeflow,
    Gang: gang,
}

# Each rule that was asked, in order, with its answer.
Trace = list[tuple[Rule, Pass | Verdict]]

_TERMINATING = Verdict(Action.KEEP, "it is already being deleted", cause=Cause.TERMINATING)


def untouchable(pod: Pod, policy: Policy) -> str | None:
    """Why no rule may have this pod."""
    if pod.kept:
        return f"it has {KEEP}"
    if pod.spec.static:
        return "it is a static pod"
    if not pod.finished and pod.labels.get("app.kubernetes.io/name") == "podsweep":
        return "it is podsweep's own"
    if policy.namespaces and not covers_namespace(policy.namespaces, pod.namespace):
        return "its namespace is outside the policy's `namespaces`"
    return None


def _answer(kind: RuleKind[Any], case: Case) -> Answer:
    """What a rule says of a pod that is its kind of pod. Whatever it says, the owner guard comes on top."""
    pod, rule, view, policy, now = case
    if outside := outside_surroundings(rule, pod.namespace, pod.node, view):
        return outside
    answer = kind.answer(rule.body, case)
    if isinstance(answer, Pass):
        return answer
    if protected := protection(pod, rule, view, policy, now):
        return protected
    if isinstance(answer, Removal) and pod.finished:
        return owner_hold(pod, view, policy) or (None if rule.argo else still_watched(pod, view)) or answer
    return answer


def _ask(rule: Rule, pod: Pod, view: View, policy: Policy, now: float) -> Pass | Verdict:
    body = rule.body
    kind = RULE_KINDS[type(body)]
    if outside := outside_own_scope(rule, pod):
        return outside
    unmet = kind.passes(body, pod, now)
    if unmet and not (rule.live and (pod.mark or view.cluster.remembered)):
        return unmet
    case = Case(pod, rule, view, policy, now)
    try:
        answer = unmet or _answer(kind, case)
        if (
            isinstance(answer, Pass)
            and rule.live
            and not answer.protected
            and (hold := marking.lingering(case))
        ):
            answer = msgspec.structs.replace(hold, again=earlier(hold.again, answer.again))
        if isinstance(answer, Pass):
            return answer
        return marking.held(answer, case) if isinstance(answer, Hold) else marking.scheduled(answer, case)
    except Doubt as doubt:
        return Verdict(Action.KEEP, doubt.reason, rule.name, doubt.cause)


def _first_claim(pod: Pod, view: View, policy: Policy, now: float, trace: Trace | None) -> Verdict:
    verdict, again, rehearsals = UNCLAIMED, None, []
    for rule in policy.rules:
        outcome = _ask(rule, pod, view, policy, now)
        if trace is not None:
            trace.append((rule, outcome))
        if outcome.again is not None:
            again = earlier(again, outcome.again)
        if isinstance(outcome, Pass):
            if outcome.protected and verdict is UNCLAIMED:
                verdict = Verdict(Action.KEEP, f"rule {rule.name}: {outcome.reason}", cause=Cause.PROTECTED)
        elif rule.dry_run:
            rehearsals.append(outcome)
        else:
            verdict = outcome
            break
    if again == verdict.again and not rehearsals:
        return verdict
    return msgspec.structs.replace(verdict, again=again, rehearsals=tuple(rehearsals))


def decide(pod: Record, view: View, policy: Policy, now: float, trace: Trace | None = None) -> Verdict:
    """Rules are tried in order, and the first that claims the pod decides, even if only to hold it."""
    if not isinstance(pod, Pod):
        problem = pod.problem if isinstance(pod, Unreadable) else "it is not a pod"
        return Verdict(Action.KEEP, f"it is unreadable: {problem}", cause=Cause.MALFORMED)
    why = untouchable(pod, policy)
    if pod.terminating:
        if why or STATUS_FINALIZER not in pod.finalizers:
            return _TERMINATING
        verdict = _first_claim(pod, view, policy, now, trace)
        return verdict if verdict.cause is Cause.TERMINATING else _TERMINATING
    if why:
        verdict = Verdict(Action.KEEP, why, cause=Cause.UNTOUCHABLE)
    else:
        verdict = _first_claim(pod, view, policy, now, trace)
    if verdict.rule is None and marking.own_mark(pod, view):
        return msgspec.structs.replace(verdict, write=Write.UNMARK)
    return verdict
