"""`plan` for people: a summary by rule and namespace, then the pods."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from controller.cli.views import phrases
from controller.cli.views.plan_report import Report
from controller.plan.plan import Entry, Plan, Stage, compared, stage_of
from controller.terminal import Column, Screen
from policies.base.causes import Cause
from policies.base.times import format_time
from policies.base.words import counted
from policies.decision.changes import Change, change_of
from policies.spec.verdict import Verdict

T = TypeVar("T")

# On a terminal, without --all.
_MOST_LISTED = 10
_MOST_NAMESPACES = 5

_NO_RULE = "(none)"
_DRY_RUN = " (dry run)"
_COUNTED = (Stage.NOW, Stage.LATER, Stage.HELD)
_SECTIONS = {
    Stage.NOW: ("Due now", "red"),
    Stage.LATER: ("Due later", "yellow"),
    Stage.HELD: ("Held", "green"),
}
_CHANGES = {
    Change.REMOVED: ("Newly removed", "red"),
    Change.SOONER: ("Removed sooner", "yellow"),
    Change.LATER: ("Removed later", "green"),
    Change.SPARED: ("Newly spared", "green"),
}


class _Tables:
    def __init__(self, screen: Screen, plan: Plan, *, capped: bool) -> None:
        self._screen, self._plan, self._capped, self._at = screen, plan, capped, plan.at
        self._order = {rule.name: place for place, rule in enumerate(plan.policy.rules)}

    def overview(self, notes: Sequence[str]) -> None:
        stages: dict[Stage, list[Entry]] = {stage: [] for stage in Stage}
        entries = (*self._plan.pods, *self._plan.jobs)
        for entry in entries:
            stages[stage_of(entry.verdict, self._at)].append(entry)
        dry_runs = [Entry(record, each) for record, verdict in entries for each in verdict.dry_runs]
        now, later, held, unclaimed = (len(stages[stage]) for stage in Stage)
        self._screen.heading(
            f"{self._total()}: {now:,} due now, {later:,} due later, {held:,} held, {unclaimed:,} unclaimed"
        )
        self._summary([*(entry for stage in _COUNTED for entry in stages[stage]), *dry_runs])
        self._holds(stages[Stage.HELD])
        self._notes(notes)
        for stage, (title, style) in _SECTIONS.items():
            self._entries(title, style, stages[stage])
        self._entries("Dry run, so only reported", "cyan", dry_runs)
        self._entries("Services", "yellow", self._plan.services)
        self._section(
            "Gangs",
            [Column(), Column(style="dim"), Column()],
            self._plan.gangs,
            lambda gang: (f"{gang.namespace}/{gang.name}", gang.kind, phrases.gang_status(gang, self._at)),
        )
        self._section(
            "Unclaimed",
            [Column()],
            stages[Stage.UNCLAIMED],
            lambda entry: (self._plan.name_of(entry.record),),
        )

    def changes(self, old_plan: Plan, notes: Sequence[str]) -> None:
        changed: dict[Change, list[tuple[Entry, Verdict]]] = {change: [] for change in _CHANGES}
        self._plan = self._plan.with_jobs_of(old_plan)
        for new, old in compared(old_plan, self._plan):
            if change := change_of(old, new.verdict, self._at):
                changed[change].append((new, old))
        totals = [
            f"{len(changed[change]):,} {title.lower()}"
            for change, (title, _) in _CHANGES.items()
            if changed[change]
        ]
        self._screen.heading(f"{self._total()}: {', '.join(totals) or 'no removal changes'}")
        tallies: dict[str, dict[str, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
        for column, (change, pairs) in enumerate(changed.items()):
            for (pod, new_verdict), old_verdict in pairs:
                rule = (old_verdict if change is Change.SPARED else new_verdict).rule
                tallies[rule or _NO_RULE][pod.namespace][column] += 1
        self._tallies(tallies, ["REMOVED", "SOONER", "LATER", "SPARED"])
        self._notes(notes)
        for change, (title, style) in _CHANGES.items():
            self._section(
                title,
                [Column(style=style), Column(), Column(), Column(style="dim")],
                changed[change],
                self._change,
            )

    def _total(self) -> str:
        pods, jobs = counted(len(self._plan.pods), "pod"), self._plan.jobs
        return f"{pods} and {counted(len(jobs), 'job')}" if jobs else pods

    def _change(self, pair: tuple[Entry, Verdict]) -> Sequence[str]:
        (pod, new), old = pair
        was = f"before: {phrases.fate(old, self._at)}" + (f" ({old.rule})" if old.rule else "")
        return (
            phrases.fate(new, self._at),
            new.rule or _NO_RULE,
            self._plan.name_of(pod),
            f"{was}; now: {new.reason}",
        )

    def _summary(self, entries: list[Entry]) -> None:
        tallies: dict[str, dict[str, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
        for pod, verdict in entries:
            tallies[verdict.rule or _NO_RULE][pod.namespace][stage_of(verdict, self._at)] += 1
        self._tallies(tallies, ["DUE NOW", "LATER", "HELD"])

    def _tallies(self, tallies: dict[str, dict[str, Counter[int]]], titles: Sequence[str]) -> None:
        dry = {rule.name for rule in self._plan.policy.rules if rule.dry_run}
        rows = [
            (
                rule + _DRY_RUN * (rule in dry),
                place,
                *(f"{counts[at]:,}" if counts[at] else "-" for at in range(len(titles))),
                "",
            )
            for rule in sorted(tallies, key=lambda rule: self._order.get(rule, len(self._order)))
            for place, counts in self._busiest(tallies[rule])
        ]
        if rows:
            self._screen.blank()
            numbers = (Column(title, right=True) for title in titles)
            self._screen.table([Column("RULE"), Column("NAMESPACE"), *numbers, Column()], rows)

    def _busiest(self, by_namespace: dict[str, Counter[int]]) -> Iterator[tuple[str, Counter[int]]]:
        ranked = sorted(by_namespace.items(), key=lambda item: (-item[1][0], -item[1].total(), item[0]))
        if not self._capped or len(ranked) <= _MOST_NAMESPACES + 1:
            yield from ranked
            return
        yield from ranked[:_MOST_NAMESPACES]
        rest = Counter[int]()
        for _, counts in ranked[_MOST_NAMESPACES:]:
            rest.update(counts)
        yield f"({len(ranked) - _MOST_NAMESPACES:,} more)", rest

    def _holds(self, held: list[Entry]) -> None:
        holds = Counter[tuple[str | None, Cause | None]]((verdict.rule, verdict.cause) for _, verdict in held)
        if holds:
            self._screen.blank()
            rows = [
                (f"{count:,}", rule or _NO_RULE, cause.summary if cause else "")
                for (rule, cause), count in holds.most_common()
            ]
            self._screen.table([Column("HELD", right=True), Column("RULE"), Column("WHY")], rows)

    def _notes(self, notes: Sequence[str]) -> None:
        if notes:
            self._screen.blank()
            self._screen.table([Column(style="yellow"), Column()], [("Note", note) for note in notes])

    def _entries(self, title: str, style: str, entries: list[Entry]) -> None:
        def row(entry: Entry) -> Sequence[str]:
            record, verdict = entry
            first = self._plan.labelled_first.get(self._plan.name_of(record))
            reason = f"{verdict.reason}; {phrases.handed_on(first)}" if first else verdict.reason
            return (
                phrases.fate(verdict, self._at),
                verdict.rule or _NO_RULE,
                self._plan.name_of(record),
                reason,
            )

        def order(entry: Entry) -> tuple[float, int]:
            verdict = entry.verdict
            return max(verdict.due or 0.0, self._at), self._order.get(verdict.rule or "", len(self._order))

        self._section(
            title,
            [Column(style=style), Column(), Column(), Column(style="dim")],
            sorted(entries, key=order),
            row,
        )

    def _section(
        self, title: str, columns: Sequence[Column], items: Sequence[T], row: Callable[[T], Sequence[str]]
    ) -> None:
        if not items:
            return
        shown = items[:_MOST_LISTED] if self._capped and len(items) > 2 * _MOST_LISTED else items
        self._screen.heading(f"{title} ({len(items):,})")
        self._screen.table(columns, [row(item) for item in shown])
        if rest := len(items) - len(shown):
            self._screen.text(f"and {rest:,} more; --all lists them", "dim", 2)


def print_table(report: Report, *, everything: bool) -> None:
    screen, plan = Screen(), report.plan
    scope = f" (namespace {', '.join(report.namespaces)})" if report.namespaces else ""
    head = [("Policy", str(report.chosen)), *[("Against", str(report.older))] * bool(report.older)]
    head += [("Pods", report.origin + scope), ("At", format_time(int(plan.at)))]
    screen.table([Column(style="dim"), Column()], head, 0)
    tables = _Tables(screen, plan, capped=screen.interactive and not everything)
    if report.old_plan:
        tables.changes(report.old_plan, report.notes)
    else:
        tables.overview(report.notes)
