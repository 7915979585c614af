"""What is told of jobs."""

from collections import Counter

from controller.telemetry.metrics import Metrics
from controller.telemetry.reporters import Reporter
from policies.base.causes import Cause
from policies.records.base import Record, share
from policies.spec.verdict import Verdict


class JobMetrics:
    """Shared by the kinds."""

    def __init__(self, metrics: Metrics) -> None:
        by_rule = "rule", "kind", "namespace"
        self.removed = metrics.counter("podsweep_jobs_removed", "Jobs deleted, with their pods.", *by_rule)
        self.spared = metrics.counter(
            "podsweep_dry_run_jobs", "Jobs that a dry run or a pause spared.", *by_rule
        )
        self.held = Counter[tuple[str, ...]]()
        metrics.tally(
            "podsweep_jobs_held",
            "Jobs that stay or wait, by reason.",
            ("rule", "kind", "reason"),
            lambda: +self.held,
        )


class JobReporter(Reporter):
    noun = "job"

    def __init__(self, kind: str, metrics: Metrics, shared: JobMetrics) -> None:
        super().__init__(metrics)
        self._kind, self._shared = kind, shared
        self._held: dict[str, tuple[str, ...]] = {}

    def decided(self, key: str, verdict: Verdict, now: float, held_back: Cause | None) -> None:
        self.forget(key)
        if (cause := held_back or verdict.cause) not in (None, Cause.UNCLAIMED, Cause.TERMINATING):
            self._held[key] = labels = share((verdict.rule or "", self._kind, str(cause)))
            self._shared.held[labels] += 1

    def forget(self, key: str) -> None:
        if labels := self._held.pop(key, None):
            self._shared.held[labels] -= 1

    def removed(self, record: Record, verdict: Verdict) -> None:
        self._shared.removed.labels(verdict.rule, self._kind, record.namespace).inc()

    def spared(self, record: Record, verdict: Verdict, policy: str) -> None:
        super().spared(record, verdict, policy)
        self._shared.spared.labels(verdict.rule, self._kind, record.namespace).inc()

    def named(self, record: Record, verdict: Verdict) -> dict[str, object]:
        pods = len(verdict.together.pods) if verdict.together else None
        return {self.noun: record.key, "kind": self._kind, "pods": pods}
