"""Label, then delete: where a claimed object stands, and so which write comes next.

    UNLABELLED --mark--> LABELLED --its wait ends, and the gates are open--> DUE --delete or evict--> gone

The stage is worked out anew at each decision, from the rule's answer and the mark that the object carries. An
object that is held, or no longer claimed, loses its mark.
"""

import math
from enum import Enum, auto

from msgspec.structs import replace

from policies.base.causes import Cause
from policies.base.durations import format_duration
from policies.base.times import earlier
from policies.decision.gates import closed_gate
from policies.decision.outage import watches_nodes
from policies.decision.targets import TARGETS
from policies.decision.windows import in_window, promised
from policies.records.containers import STEADY_RUN
from policies.records.marks import Mark, Markable
from policies.spec.rule_kind import Case
from policies.spec.verdict import Action, Hold, Removal, Skip, Verdict, Wait
from policies.spec.writes import MARK, UNMARK
from policies.store.cluster import Outage
from policies.store.mark_memory import REAL, MarkMemory
from policies.store.view import View

# How long a mark and its clock outlast a match, under a rule that lingers.
LINGER = STEADY_RUN
_LONG_AGO = 0.0  # a mark that lapsed then never counts again


class Stage(Enum):
    UNLABELLED = auto()  # the mark is missing or out of date
    LABELLED = auto()  # the wait runs, or a gate is closed
    DUE = auto()


def own_mark(record: Markable, view: View, slot: str = REAL) -> Mark | None:
    """The mark that this podsweep holds in memory or, failing that, has on the object."""
    mark = view.cluster.marks.unwritten_mark(record.uid, slot) or (record.mark if slot == REAL else None)
    return mark if mark and mark.by == view.cluster.name else None


def _present(case: Case[Markable]) -> Mark | None:
    return own_mark(case.record, case.view, case.rule.name if case.rule.dry_run else REAL)


def _counting(case: Case[Markable]) -> Mark | None:
    """The mark, if its clock counts for this rule."""
    mark = _present(case)
    if mark is None or mark.rule != case.rule.name or mark.since is None:
        return None
    if not case.record.created <= mark.since <= case.now:
        return None
    lapsed = earlier(mark.lapsed, case.view.cluster.marks.lapses.get(case.record.uid, {}).get(mark.since))
    if lapsed is None:
        return mark
    return replace(mark, lapsed=lapsed) if lapsed <= case.now < lapsed + LINGER else None


def lapses_after(verdict: Verdict, record: Markable, memory: MarkMemory, now: float) -> dict[float, float]:
    """Its entry in `MarkMemory.lapses`, so that a clock stops even if the verdict is never written."""
    known, wanted, lapses = memory.lapses.get(record.uid, {}), verdict.mark, {}
    for mark in (record.mark, memory.unwritten_mark(record.uid, REAL)):
        if mark is None or mark.since is None or mark.since > now:
            continue
        if wanted and (wanted.rule, wanted.since) == (mark.rule, mark.since):
            lapsed = wanted.lapsed
        else:
            lapsed = _LONG_AGO if wanted or verdict.write is UNMARK else known.get(mark.since)
        if lapsed is not None:
            lapses[mark.since] = lapsed
    return lapses


def _stamp(now: float) -> float:
    """`now` as it reads back from an annotation."""
    return math.floor(now * 1000) / 1000


def lingering(case: Case[Markable], skip: Skip) -> Hold | Skip:
    """Keeps the label and clock of an object that has stopped matching, for a while."""
    mark = _counting(case)
    if mark is None:
        return skip
    lapsed = _stamp(case.now) if mark.lapsed is None else mark.lapsed
    reason = f"it no longer matches; its label stays for {format_duration(LINGER)} in case it does again"
    again = earlier(lapsed + LINGER, skip.again)
    return Hold(Cause.NOT_MATCHING, reason, again, mark=replace(mark, lapsed=lapsed))


def held(hold: Hold, case: Case[Markable]) -> Verdict:
    write = hold.write
    if write is None and hold.mark != _present(case):
        write = MARK if hold.mark else UNMARK
    action, due = (Action.LABEL, case.now) if write and write.labels else (Action.KEEP, None)
    return Verdict(action, hold.reason, case.rule.name, hold.cause, due, hold.again, write, hold.mark)


def scheduled(removal: Removal, case: Case[Markable]) -> Verdict:
    record, rule, view, policy, now = case
    target, name = TARGETS[type(record)], view.cluster.name
    if record.mark and record.mark.by != name:
        return held(Hold(Cause.OTHER_NAME, f"the podsweep named {record.mark.by!r} has labelled it"), case)

    mark = _counting(case)
    outage = view.cluster.outage
    restarts = (
        removal.restart_before,
        isinstance(outage, Outage) and watches_nodes(rule, policy) and outage.until,
    )
    if mark and mark.since and any(at and at <= now and mark.since < _stamp(at) for at in restarts):
        mark = None
    # A label from before the object's creation would not count, which matters where clocks differ.
    since = mark.since if mark and mark.since else max(_stamp(now), record.created)

    waits = [removal.wait, *removal.others, *target.margins(case, since)]
    if rule.notice and target.labelled:
        waits.append(Wait(rule.notice, clock="the label (notice)"))
        # A label is a promise. If the due time comes forward, the notice starts again, but ends as promised
        # at the latest. The new label promises that end, so the next decision arrives at the same time.
        if (
            mark
            and mark.delete_after
            and promised(case, max(wait.until(since) for wait in waits), since) < mark.delete_after
        ):
            renewed = min(mark.delete_after - rule.notice, now)
            waits.append(Wait(rule.notice, renewed, "its due time came forward (notice)"))
    longest = max(waits, key=lambda wait: wait.until(since))
    due = ends = longest.until(since)
    after_label = max((wait.seconds for wait in waits if wait.start is None), default=0.0)
    # People could see the label only once it was stored, a little after its `since`.
    if after_label and (stored := view.cluster.marks.stored.get(record.uid)) and stored[0] == since:
        ends = max(due, stored[1] + after_label)
    hold, clock_stopped = closed_gate(case, due)
    if removal.behind and ends <= now and (hold is None or hold.cause is Cause.ARCHIVE):  # storing comes last
        hold = removal.behind
    wanted = Mark(name, rule.name, since, promised(case, due, since)) if target.labelled else None

    if ends <= now and not hold and (mark or not wanted or not policy.label_overdue):
        stage = Stage.DUE
    elif ends <= now and hold and hold.cause is Cause.ARCHIVE and not policy.label_overdue:
        stage = Stage.LABELLED  # it goes as soon as it is stored, so it needs no label
    else:
        stage = Stage.UNLABELLED if mark != wanted and since <= now and not clock_stopped else Stage.LABELLED
    next_write = {
        Stage.UNLABELLED: MARK,
        Stage.LABELLED: None,
        Stage.DUE: target.before_removal(record, removal.write) or removal.write,
    }
    again = since if since > now else hold.again if hold else ends
    verdict = Verdict(
        Action(removal.write.name),
        f"{removal.reason}; {hold.reason}" if hold else removal.reason,
        rule.name,
        hold.cause if hold else None,
        due,
        again if again and again > now and stage is not Stage.DUE else None,
        next_write[stage],
        wanted,
        f"{format_duration(longest.seconds)} after {longest.clock}",
        after_label,
        removal.grace,
        removal.limited,
        removal.together,
    )
    return in_window(verdict, case, due) if rule.schedule else verdict
