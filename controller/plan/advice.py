"""What to change so that a pod that stays goes, or one that goes stays."""

from collections.abc import Iterator
from typing import get_args

from controller.plan.stuck import stuck_advice
from policies.base.causes import Cause
from policies.base.names import KEEP
from policies.decision.decide import Trace
from policies.decision.stuck import Stuck
from policies.records.marks import Markable
from policies.records.pod import Pod
from policies.spec.advice import Advice, kubectl
from policies.spec.policy import Protection
from policies.spec.scope import answer_to
from policies.spec.verdict import Skip, Verdict


def _untouchable(pod: Markable) -> Iterator[Advice]:
    for verb, present in (("label", pod.labels), ("annotate", pod.annotations)):
        if present.get(KEEP, "false") != "false":
            yield Advice("To let the rules decide:", kubectl(verb, pod, f"{KEEP}-"))
    if isinstance(pod, Pod) and pod.spec.static:
        yield Advice("Only its kubelet can remove it: take its manifest off the node.")


def _protected(trace: Trace) -> Iterator[Advice]:
    for rule, outcome in trace:
        if isinstance(outcome, Skip) and (key := outcome.protection):
            if key in get_args(Protection) and key not in rule.protect:
                yield Advice(f"To let rule {rule.name} claim it, add to that rule:", f"unprotect: [{key}]")
            else:
                yield Advice(f"To let rule {rule.name} claim it, take `{key}` out of that rule.")


def _new_rule(pod: Markable) -> Advice:
    if not isinstance(pod, Pod):
        return Advice("Only a `jobs` rule that lists its kind removes it, once it has finished.")
    if not pod.finished:
        return Advice("It has not finished. Only a `live` or `gang` rule removes such a pod.")
    scope = f"ownerKinds: {{include: [{pod.owner.kind.name}]}}" if pod.owner else "unprotect: [bare]"
    rule = f"- name: {pod.phase.lower()}\n  {scope}\n  finished: {{phases: [{pod.phase}], after: 24h}}"
    return Advice("To have such pods removed, widen a rule or add one:", rule)


def advise(pod: Markable, verdict: Verdict, trace: Trace, stuck: Stuck | None) -> Iterator[Advice]:
    rule = next((rule for rule, _ in trace if rule.name == verdict.rule), None)
    if isinstance(pod, Pod) and (found := list(stuck_advice(pod, verdict, trace, stuck))):
        yield from found
        if verdict.cause in (Cause.TERMINATING, Cause.UNCLAIMED):
            return
    match verdict.cause:
        case Cause.UNTOUCHABLE:
            yield from _untouchable(pod)
            if rule:
                yield Advice(f"To let the rules decide, take {KEEP} off the object that the reason names.")
        case Cause.MALFORMED if rule and isinstance(answer_to(rule, pod), str):
            yield Advice(
                f"Mend `when` in rule {rule.name}. Ask before you read what an object may lack, as in:",
                "has(object.metadata.labels) && 'app' in object.metadata.labels",
            )
        case Cause.TERMINATING if pod.finalizers:
            yield Advice(f"It is gone once these finalizers are taken off: {', '.join(pod.finalizers)}.")
        case Cause.TERMINATING if isinstance(pod, Pod):
            yield Advice(f"It is gone once the kubelet of {pod.node or 'its node'} has stopped it.")
        case Cause.PROTECTED:
            yield from _protected(trace)
        case Cause.UNCLAIMED:
            yield _new_rule(pod)
        case cause if cause and cause.advice:
            yield Advice(cause.advice)
    if verdict.removal_time is not None:
        yield Advice("To keep it:", kubectl("label", pod, f"{KEEP}=true"))
    if rule:
        yield from rule.body.advice(rule, pod, verdict)
