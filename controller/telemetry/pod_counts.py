"""Counts pods by rule, state and cause as they change, so that a scrape scans nothing."""

from collections import Counter
from typing import NamedTuple

from controller.telemetry.metrics import Metrics
from policies.base.causes import Cause
from policies.records.base import share
from policies.spec.verdict import Action, Verdict

_NOT_COUNTED = (Cause.UNCLAIMED, Cause.TERMINATING)
_WAITING = (Cause.OWNER_NOT_DONE, Cause.OWNER_UNKNOWN)


class _Labels(NamedTuple):
    rule: str
    state: str
    cause: str
    dry_run: bool


def _labels(verdict: Verdict, cause: Cause | None, now: float, *, dry_run: bool) -> _Labels:
    if verdict.action is Action.KEEP or verdict.due is None:
        state = "waiting" if cause in _WAITING else "held"
    else:
        state = "due" if verdict.due <= now else "labelled"
    return _Labels(verdict.rule or "", state, cause or "", dry_run)


class PodCounts:
    def __init__(self, metrics: Metrics) -> None:
        self._of: dict[str, tuple[_Labels, ...]] = {}
        self._counts = Counter[_Labels]()
        by_state = ("rule", "state")
        metrics.tally(
            "podsweep_pods", "Pods by the rule that has them.", by_state, lambda: self._by_state(False)
        )
        metrics.tally(
            "podsweep_dry_run_claimed_pods",
            "Pods that dry-run rules claim.",
            by_state,
            lambda: self._by_state(True),
        )
        metrics.tally(
            "podsweep_pods_held", "Pods that stay or wait, by reason.", ("rule", "reason"), self._by_cause
        )

    def set(self, key: str, verdict: Verdict, now: float, held_back: Cause | None = None) -> None:
        counted = [_labels(other, other.cause, now, dry_run=True) for other in verdict.dry_runs]
        if verdict.cause not in _NOT_COUNTED:
            counted.append(_labels(verdict, held_back or verdict.cause, now, dry_run=False))
        if (new := tuple(counted)) != self._of.get(key, ()):
            self.forget(key)
            if new:
                self._of[key] = share(new)
            for each in new:
                self._counts[each] += 1

    def forget(self, key: str) -> None:
        for each in self._of.pop(key, ()):
            self._counts[each] -= 1

    def in_state(self, state: str) -> int:
        return sum(count for (_, found), count in self._by_state(False).items() if found == state)

    def _by_state(self, dry_run: bool) -> Counter[tuple[str, ...]]:
        totals = Counter[tuple[str, ...]]()
        for each, count in (+self._counts).items():
            if each.dry_run == dry_run:
                totals[each.rule, each.state] += count
        return totals

    def _by_cause(self) -> Counter[tuple[str, ...]]:
        totals = Counter[tuple[str, ...]]()
        for each, count in (+self._counts).items():
            if each.cause and not each.dry_run:
                totals[each.rule, each.cause] += count
        return totals
