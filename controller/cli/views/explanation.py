"""`explain`, for a pod that is there."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from controller.cli.inputs import Chosen
from controller.cli.views import phrases
from controller.plan.advice import advise
from controller.plan.brakes import BrakeStatus
from controller.plan.explanation import Explanation
from controller.plan.notes import PAUSED
from controller.terminal import Column, Screen
from policies.base.causes import Cause
from policies.base.names import MARKED
from policies.base.times import format_time
from policies.base.words import counted, relative
from policies.records.marks import Markable
from policies.records.pod import Pod
from policies.spec.policy import Policy
from policies.spec.scope import answer_to
from policies.spec.verdict import Skip, Verdict


def moment(instant: float, at: float) -> str:
    if 0 <= at - instant < 1:
        return "now"
    return f"{format_time(math.ceil(instant))} ({relative(instant, at)})"


def _headline(key: str, verdict: Verdict, at: float) -> tuple[str, str]:
    due, done = verdict.removal_time, verdict.action.done
    if verdict.cause is Cause.TERMINATING:
        return f"{key} is already being deleted.", "yellow"
    if due is None:
        return f"{key} stays.", "green"
    if due > at:
        return f"{key} will be {done} {relative(due, at)}.", "yellow"
    if verdict.cause not in (None, Cause.ARCHIVE):
        return f"{key} is due to be {done}, and has to wait.", "yellow"
    return f"{key} is due to be {done} now.", "red"


def state(pod: Pod) -> str:
    reasons = (reason for container in pod.containers for reason in container.reasons)
    facts = [pod.phase, *dict.fromkeys(filter(None, (pod.reason, *reasons)))]
    if restarts := sum(each.restarts for each in pod.containers):
        facts.append(counted(restarts, "restart"))
    facts.append(f"owned by {' and '.join(map(str, pod.owners))}" if pod.owners else "no owner")
    return ", ".join([*facts, f"on {pod.node}" if pod.node else "on no node"])


def _label(pod: Markable, name: str) -> str:
    mark = pod.mark
    if mark is None:
        return "none"
    facts = [f"{MARKED}={mark.by}" + " (not this --name)" * (mark.by != name), f"rule {mark.rule or '?'}"]
    times = (("since", mark.since), ("delete-after", mark.delete_after), ("lapsed", mark.lapsed))
    return ", ".join(facts + [f"{key} {format_time(int(instant))}" for key, instant in times if instant])


def _facts(explanation: Explanation, chosen: Chosen, at: float, name: str) -> Iterator[tuple[str, str]]:
    pod, verdict, _, gangs, first, unheeded, _ = explanation
    yield "Why", verdict.reason
    if verdict.rule:
        yield "Rule", verdict.rule
    if verdict.cause and verdict.cause not in (Cause.UNCLAIMED, Cause.TERMINATING):
        yield "Guard", verdict.cause.summary
    if (due := verdict.removal_time) is not None:
        yield "Due", moment(due, at)
        yield "Clock", verdict.clock or ""
    rule = next((rule for rule in chosen.policy.rules if rule.name == verdict.rule), None)
    if rule and rule.schedule:
        opens, closes = rule.schedule.window(at)
        now = f"the next opens {moment(opens, at)}" if at < opens else f"open until {moment(closes, at)}"
        yield "Window", f"{rule.schedule}; {now}"
    yield from (("Ignored", text) for text in unheeded)
    if first:
        yield "Next", phrases.handed_on(first)
    elif verdict.write:
        yield "Next", f"podsweep {verdict.write.words}"
    if verdict.again and verdict.again != due:
        yield "Review", f"{moment(verdict.again, at)}, when time alone may change this"
    if isinstance(pod, Pod):
        yield "State", state(pod)
        if pod.finished and pod.ended:
            yield "Ended", moment(pod.ended, at)
    if isinstance(pod, Markable):
        yield "Label", _label(pod, name)
    for gang in gangs:
        yield "Gang", f"{gang.name} is {phrases.gang_status(gang, at)}"
    yield "Policy", str(chosen)


def _answers(explanation: Explanation, policy: Policy, at: float) -> Iterator[tuple[str, str, str]]:
    for rule, outcome in explanation.trace:
        if rule.when and isinstance(pod := explanation.pod, Markable) and answer_to(rule, pod) is True:
            outcome = replace(outcome, reason=f"`when` is true; {outcome.reason}")
        if isinstance(outcome, Skip):
            until = f" (until {moment(outcome.again, at)})" if outcome.again else ""
            yield rule.name, "skips", outcome.reason + until
        elif rule.dry_run:
            yield rule.name, "dry run", f"would {phrases.fate(outcome, at)}: {outcome.reason}"
        else:
            yield rule.name, "holds" if outcome.removal_time is None else "claims", outcome.reason
    for rule in policy.rules[len(explanation.trace) :]:
        yield rule.name, "-", "not asked"


def print_explanation(
    explanation: Explanation, chosen: Chosen, at: float, name: str, brakes: BrakeStatus
) -> None:
    screen, (pod, verdict, trace, *_, stuck) = Screen(), explanation
    screen.text(*_headline(pod.key, verdict, at))
    if chosen.paused:
        screen.text(PAUSED, "yellow")
    for note in (*brakes.engaged, *brakes.notes) if verdict.removal_time is not None else ():
        screen.text(note, "yellow")
    screen.blank()
    screen.table([Column(style="dim"), Column()], list(_facts(explanation, chosen, at, name)))
    if trace:
        screen.heading("Rules, in order")
        screen.table(
            [Column(), Column(style="cyan"), Column()], list(_answers(explanation, chosen.policy, at))
        )
    if isinstance(pod, Markable) and (advice := list(advise(pod, verdict, trace, stuck))):
        screen.heading("What to change")
        for text, example in advice:
            screen.text(text, indent=2)
            screen.verbatim(example, "cyan", 4)
