"""What to change so that a pod that stays goes, or one that goes stays."""

from collections.abc import Iterator
from typing import get_args

from policies.base.causes import Cause
from policies.base.names import KEEP
from policies.decision.decide import Trace
from policies.records.pod import Pod
from policies.spec.advice import Advice, kubectl
from policies.spec.policy import Protection
from policies.spec.scope import answer_to
from policies.spec.verdict import Skip, Verdict


def _untouchable(pod: Pod) -> Iterator[Advice]:
    for verb, present in (("label", pod.labels), ("annotate", pod.annotations)):
        if present.get(KEEP, "false") != "false":
            yield Advice("To let the rules decide:", kubectl(verb, pod, f"{KEEP}-"))
    if pod.spec.static:
        yield Advice("Only its kubelet can remove it: take its manifest off the node.")


def _protected(trace: Trace) -> Iterator[Advice]:
    for rule, outcome in trace:
        if isinstance(outcome, Skip) and (key := outcome.protection):
            if key in get_args(Protection) and key not in rule.protect:
                yield Advice(f"To let rule {rule.name} claim it, add to that rule:", f"unprotect: [{key}]")
            else:
                yield Advice(f"To let rule {rule.name} claim it, take `{key}` out of that rule.")


def _new_rule(pod: Pod) -> Advice:
    if not pod.finished:
        return Advice("It has not finished. Only a `live` or `gang` rule removes such a pod.")
    scope = f"ownerKinds: {{include: [{pod.owner.kind.name}]}}" if pod.owner else "unprotect: [bare]"
    rule = f"- name: {pod.phase.lower()}\n  {scope}\n  finished: {{phases: [{pod.phase}], after: 24h}}"
    return Advice("To have such pods removed, widen a rule or add one:", rule)


def advise(pod: Pod, verdict: Verdict, trace: Trace) -> Iterator[Advice]:
    rule = next((rule for rule, _ in trace if rule.name == verdict.rule), None)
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
        case Cause.TERMINATING:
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
