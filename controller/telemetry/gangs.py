"""What is told of gangs: metrics, log lines and Events."""

import logging
from collections import Counter
from collections.abc import Callable

from controller.kube.resources import PODS, Resource
from controller.logs import log
from controller.telemetry.events import Events, Subject
from controller.telemetry.metrics import Metrics
from policies.decision.gang import UNKNOWN, GangDecision, GangReport, Termination
from policies.gangs.kinds import ADAPTERS
from policies.gangs.record import GangRecord
from policies.gangs.shape import GangKey
from policies.records.base import Record, Source
from policies.store.mark_memory import REAL

_SPARED, _LIMITED = "spared", "limit"


class GangReporter:
    def __init__(
        self, metrics: Metrics, events: Events, resource_of: Callable[[Source[Record]], Resource | None]
    ) -> None:
        self._events, self._resource_of = events, resource_of
        self.policy = ""  # the hash of the one in force
        self._statuses: dict[GangKey, dict[str, tuple[str, str, str | None]]] = {}  # rule, state, stuck
        # Each thing is told once while a unit stays in its state: the unit's name, the state, a word for it.
        self._told: dict[GangKey, set[tuple[str, str, str]]] = {}
        by_place = ("rule", "namespace")
        self._terminations = metrics.counter("podsweep_gang_terminations", "Gangs terminated.", *by_place)
        self._spared = metrics.counter(
            "podsweep_dry_run_gang_terminations", "Gangs that a dry run or a pause spared.", *by_place
        )
        by_state = ("rule", "state")
        metrics.tally("podsweep_gangs", "Gangs by state.", by_state, lambda: self._by_state(real=True))
        metrics.tally(
            "podsweep_dry_run_gangs", "Gangs of dry-run rules.", by_state, lambda: self._by_state(real=False)
        )
        metrics.tally(
            "podsweep_gangs_stuck", "Broken gangs that are only reported.", ("rule", "reason"), self._stuck
        )

    def decided(
        self, key: GangKey, decision: GangDecision, *, dry_run: bool, limited: bool, leading: bool
    ) -> None:
        reports, going = list(decision.reports), decision.termination
        if going and limited:
            reason = f"{going.report.reason}; it is due, and waits for room in `limits.evictions`"
            reports[reports.index(going.report)] = going.report._replace(stuck=_LIMITED, reason=reason)
        # A gang stays stuck through a flicker of health, or an alert on it would never have lasted.
        before = {
            name: stuck
            for name, (_, _, stuck) in self._statuses.get(key, {}).items()
            if name in decision.settling
        }
        self._statuses[key] = {
            each.name: (each.rule, each.state, before.get(each.name, each.stuck)) for each in reports
        }
        if key in self._told and not any(report.state == UNKNOWN for report in reports):
            states = {(report.name, report.state) for report in reports}
            self._told[key] = {told for told in self._told[key] if told[:2] in states}
        if not leading:  # a standby would tell it all a second time
            return
        # The whole comes first, and speaks for its parts.
        for report in reports[:1] if reports and reports[0].stuck else reports:
            if report.stuck and self._is_news(key, report, report.stuck):
                self._log(logging.WARNING, "broken gang left alone", report)
                if not dry_run:
                    self._event(
                        key, decision, "GangBroken", f"does not terminate {report.name}: {report.reason}"
                    )
        if going and dry_run and not going.resumed and self._is_news(key, going.report, _SPARED):
            self._spared.labels(going.report.rule, key.namespace).inc()
            self._log(logging.INFO, "terminate", going.report, result="dry-run", victims=len(going.victims))

    def terminated(self, key: GangKey, decision: GangDecision, termination: Termination) -> None:
        report, count = termination.report, len(termination.victims)
        self._terminations.labels(report.rule, key.namespace).inc()
        self._log(logging.INFO, "terminate", report, result="ok", victims=count)
        self._event(
            key, decision, "GangTerminated", f"deletes the {count} pods of {report.name}: {report.reason}"
        )

    def stored(self, key: GangKey, config_map: str, record: GangRecord | None) -> None:
        log(
            logging.INFO,
            "record" if record else "forget",
            gang=f"{key.namespace}/{key}",
            kind=key.kind,
            result="ok",
            configMap=config_map,
            rule=record.rule if record else None,
            states=dict(Counter(life.state.value for life in record.units.values())) if record else None,
            policy=self.policy,
        )

    def forget(self, key: GangKey) -> None:
        self._statuses.pop(key, None)
        self._told.pop(key, None)

    def _is_news(self, key: GangKey, report: GangReport, word: str) -> bool:
        told, news = self._told.setdefault(key, set()), (report.name, report.state, word)
        if news in told:
            return False
        told.add(news)
        return True

    def _log(self, level: int, message: str, report: GangReport, **more: object) -> None:
        log(
            level,
            message,
            gang=f"{report.namespace}/{report.name}",
            kind=report.kind,
            **more,
            rule=report.rule,
            reason=report.reason,
            policy=self.policy,
        )

    def _event(self, key: GangKey, decision: GangDecision, reason: str, deed: str) -> None:
        sources, about = ADAPTERS[key.kind].sources, decision.subject
        resource = self._resource_of(sources[0]) if sources else PODS
        if about and resource:
            version = f"{resource.group}/{resource.version}".removeprefix("/")
            subject = Subject(version, resource.kind, about.namespace, about.name, about.uid)
            self._events.emit(subject, reason, f"Rule {decision.reports[0].rule} {deed}", warning=True)

    def _by_state(self, *, real: bool) -> Counter[tuple[str, ...]]:
        chosen = (statuses for key, statuses in self._statuses.items() if (key.slot == REAL) == real)
        return Counter((rule, state) for statuses in chosen for rule, state, _ in statuses.values())

    def _stuck(self) -> Counter[tuple[str, ...]]:
        chosen = (statuses for key, statuses in self._statuses.items() if key.slot == REAL)
        return Counter((rule, stuck) for statuses in chosen for rule, _, stuck in statuses.values() if stuck)
