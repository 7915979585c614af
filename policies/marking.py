"""Label, then delete: turns a rule's answer and the pod's present mark into the next write."""

import math

import msgspec

from policies.cluster import REAL
from policies.durations import format_duration
from policies.owners.margins import owner_margins
from policies.records.containers import STEADY_RUN
from policies.records.pod import Mark, Pod
from policies.records.workflow import STATUS_FINALIZER
from policies.rules.base import Case
from policies.times import earlier
from policies.verdict import Action, Cause, Doubt, Hold, Removal, Verdict, Wait, Write
from policies.view import View

# A crash loop leaves its state on each attempt, so a live pod's label outlasts a match by this long.
LINGER = STEADY_RUN
_LONG_AGO = 0.0  # a mark that lapsed then never counts again


def own_mark(pod: Pod, view: View, slot: str = REAL) -> Mark | None:
    """The mark that this podsweep holds in memory or, failing that, has on the pod."""
    mark = view.remembered_mark(pod, slot) or (pod.mark if slot == REAL else None)
    return mark if mark and mark.by == view.cluster.name else None


def _present(case: Case) -> Mark | None:
    return own_mark(case.pod, case.view, case.rule.name if case.rule.dry_run else REAL)


def _counting(case: Case) -> Mark | None:
    """The mark, if its clock counts for this rule."""
    mark = _present(case)
    if mark is None or mark.rule != case.rule.name or mark.since is None:
        return None
    if not case.pod.created <= mark.since <= case.now:
        return None
    lapsed = earlier(mark.lapsed, case.view.cluster.lapses.get(case.pod.key, {}).get(mark.since))
    if lapsed is None:
        return mark
    return msgspec.structs.replace(mark, lapsed=lapsed) if lapsed <= case.now < lapsed + LINGER else None


def lapses_after(verdict: Verdict, pod: Pod, view: View, now: float) -> dict[float, float]:
    """The pod's entry in `Cluster.lapses`, so that a clock stops even if the verdict is never written."""
    known, wanted, lapses = view.cluster.lapses.get(pod.key, {}), verdict.mark, {}
    for mark in (pod.mark, view.remembered_mark(pod, REAL)):
        if mark is None or mark.since is None or mark.since > now:
            continue
        if wanted and (wanted.rule, wanted.since) == (mark.rule, mark.since):
            lapsed = wanted.lapsed
        else:
            lapsed = _LONG_AGO if wanted or verdict.write is Write.UNMARK else known.get(mark.since)
        if lapsed is not None:
            lapses[mark.since] = lapsed
    return lapses


def _stamp(now: float) -> float:
    """`now` as it reads back from an annotation."""
    return math.floor(now * 1000) / 1000


def lingering(case: Case) -> Hold | None:
    """Keeps the label and clock of a live pod that has stopped matching, for a while."""
    mark = None if case.pod.finished else _counting(case)
    if mark is None:
        return None
    lapsed = _stamp(case.now) if mark.lapsed is None else mark.lapsed
    reason = f"it no longer matches; its label stays for {format_duration(LINGER)} in case it does again"
    return Hold(
        Cause.NOT_MATCHING, reason, lapsed + LINGER, mark=msgspec.structs.replace(mark, lapsed=lapsed)
    )


def held(hold: Hold, case: Case) -> Verdict:
    write, present = hold.write, _present(case)
    if write is None and hold.mark != present:
        write = Write.MARK if hold.mark else Write.UNMARK
    action = Action.LABEL if write is Write.COMPLETE else Action.KEEP
    due = case.now if action is Action.LABEL else None
    return Verdict(action, hold.reason, case.rule.name, hold.cause, due, hold.again, write, hold.mark)


def _gate(removal: Removal, due: float) -> Hold | None:
    try:
        return removal.gate(due) if removal.gate else None
    except Doubt as doubt:
        return Hold(doubt.cause, doubt.reason)


def _last_write(removal: Removal, pod: Pod) -> Write:
    if removal.action is Action.EVICT:
        return Write.EVICT
    # Only a finished pod has passed the owner guard, which is what makes the finalizer safe to take.
    return Write.RELEASE if pod.finished and STATUS_FINALIZER in pod.finalizers else Write.DELETE


def scheduled(removal: Removal, case: Case) -> Verdict:
    pod, rule, view, policy, now = case
    if pod.mark and pod.mark.by != view.cluster.name:
        return held(Hold(Cause.OTHER_NAME, f"the podsweep named {pod.mark.by!r} has labelled it"), case)
    mark = _counting(case)
    if mark and mark.since and removal.restart_before and mark.since < removal.restart_before <= now:
        mark = None
    # A label from before the pod's creation would not count, which matters where clocks differ.
    since = mark.since if mark and mark.since else max(_stamp(now), pod.created)
    waits = [removal.wait, *owner_margins(pod, view, since, by_pod_gc=rule.argo is not None)]
    if rule.notice:
        waits.append(Wait(rule.notice, clock="the label (notice)"))
    longest = max(waits, key=lambda wait: wait.until(since))
    due = longest.until(since)
    wanted = Mark(view.cluster.name, rule.name, since, float(math.ceil(due)))
    hold = _gate(removal, due) if due <= now else None
    again, write = hold.again if hold else due, None
    if due <= now and not hold and (mark or not policy.label_overdue):
        again, write = None, _last_write(removal, pod)
    elif since > now:
        again = since
    elif mark != wanted:
        write = Write.MARK
    return Verdict(
        removal.action,
        f"{removal.reason}; {hold.reason}" if hold else removal.reason,
        rule.name,
        hold.cause if hold else None,
        due,
        again if again and again > now else None,
        write,
        wanted,
        f"{format_duration(longest.seconds)} after {longest.clock}",
        max((wait.seconds for wait in waits if wait.start is None), default=0.0),
        removal.grace,
        removal.limited,
    )
