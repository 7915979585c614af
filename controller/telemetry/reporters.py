"""What is told of each decision and write: one audit line, metrics, and Events."""

import logging
import time
from abc import ABC, abstractmethod
from typing import ClassVar

from controller.logs import log
from controller.telemetry.events import Events, Subject
from controller.telemetry.metrics import LATENESS, Metrics
from controller.telemetry.pod_counts import PodCounts
from policies.base.causes import Cause
from policies.base.times import format_time
from policies.records.base import Record
from policies.records.pod import Pod
from policies.spec.verdict import Action, Verdict
from policies.spec.writes import MARK


def _details(pod: Pod) -> dict[str, object]:
    message, last_words, images = pod.details
    return {"statusMessage": message or None, "terminationMessage": last_words or None, "images": images}


class Reporter(ABC):
    """For the objects of one target."""

    noun: ClassVar[str]

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def decided(self, key: str, verdict: Verdict, now: float, held_back: Cause | None) -> None:  # noqa: B027
        """Hears of every decision."""

    def forget(self, key: str) -> None:  # noqa: B027
        """The object is gone."""

    def wrote(self, record: Record, verdict: Verdict, policy: str, result: str, error: object = None) -> None:
        assert verdict.write
        self._metrics.writes.labels(verdict.write.name, result).inc()
        self.audit(verdict.write.name, record, verdict, policy, result, error)
        if verdict.write is MARK and result == "ok":
            self.labelled(record, verdict)

    def labelled(self, record: Record, verdict: Verdict) -> None:  # noqa: B027
        """Its label was written."""

    @abstractmethod
    def removed(self, record: Record, verdict: Verdict) -> None: ...

    def spared(self, record: Record, verdict: Verdict, policy: str) -> None:
        """A dry run or a pause has left out its removal."""
        self.audit(verdict.action, record, verdict, policy, "dry-run")

    def budget_refused(self, record: Record, verdict: Verdict, error: Exception) -> None:  # noqa: B027
        """Is told of the first refusal in a row."""

    def named(self, record: Record, verdict: Verdict) -> dict[str, object]:
        """The object, in an audit line."""
        return {self.noun: record.key}

    def audit(
        self, write: str, record: Record, verdict: Verdict, policy: str, result: str, error: object = None
    ) -> None:
        pod = record if isinstance(record, Pod) else None
        log(
            logging.INFO if error is None else logging.WARNING,
            write,
            **self.named(record, verdict),
            result=result,
            rule=verdict.rule,
            reason=verdict.reason,
            due=format_time(verdict.due) if verdict.due else None,
            uid=record.uid,
            owner=str(record.owner) if record.owner else None,
            node=(pod.node or None) if pod else None,
            exitCodes=pod.exit_codes if pod else None,
            **(_details(pod) if pod else {}),
            policy=policy,
            error=None if error is None else str(error),
        )


class ServiceReporter(Reporter):
    noun = "service"

    def __init__(self, metrics: Metrics) -> None:
        super().__init__(metrics)
        self._removed = metrics.counter("podsweep_services_removed", "Services deleted.", "rule", "namespace")

    def removed(self, record: Record, verdict: Verdict) -> None:
        self._removed.labels(verdict.rule, record.namespace).inc()


class PodReporter(Reporter):
    noun = "pod"

    def __init__(self, metrics: Metrics, events: Events) -> None:
        super().__init__(metrics)
        self.counts, self.removals = PodCounts(metrics), 0
        self._events, self._started = events, time.time()
        by_rule = ("rule", "action", "namespace")
        self._removed = metrics.counter("podsweep_pods_removed", "Pods deleted or evicted.", *by_rule)
        self._spared = metrics.counter(
            "podsweep_dry_run_pods", "Pods that a dry run or a pause spared.", *by_rule
        )
        self._decisions = metrics.counter("podsweep_decisions", "Times that a pod was decided.")
        self._lateness = metrics.histogram(
            "podsweep_removal_lateness_seconds", "From a pod's due time to its removal.", LATENESS
        )

    def decided(self, key: str, verdict: Verdict, now: float, held_back: Cause | None) -> None:
        self._decisions.inc()
        self.counts.set(key, verdict, now, held_back)

    def forget(self, key: str) -> None:
        self.counts.forget(key)

    def labelled(self, record: Record, verdict: Verdict) -> None:
        if verdict.removal_time is not None:
            self._events.on_owner(record, "PodsLabelled", verdict, "labelled", due=verdict.removal_time)

    def removed(self, record: Record, verdict: Verdict) -> None:
        assert isinstance(record, Pod)
        if verdict.action is Action.FORCE_DELETE and not verdict.limited:
            return  # it was told when the pod was set to Failed
        self.removals += 1
        self._removed.labels(verdict.rule, verdict.action, record.namespace).inc()
        # A pod that was due before this process or the pod existed was not late until then.
        self._lateness.observe(time.time() - max(verdict.due or 0.0, self._started, record.created))
        done = verdict.action.done
        if verdict.together:
            self._failed_job(verdict.together.job, record, verdict)
            return
        self._events.on_owner(record, "PodsRemoved", verdict, done)
        if record.finished and verdict.action is Action.DELETE:
            self._events.deleted_finished(record, verdict.rule or "")
        elif verdict.limited:  # a gang has one Event for all its pods
            message = f"Rule {verdict.rule} {done} this pod: {verdict.reason}"
            self._events.emit(Subject.pod(record), done.title().replace("-", ""), message)

    def spared(self, record: Record, verdict: Verdict, policy: str) -> None:
        super().spared(record, verdict, policy)
        self._spared.labels(verdict.rule, verdict.action, record.namespace).inc()

    def budget_refused(self, record: Record, verdict: Verdict, error: Exception) -> None:
        message = f"Rule {verdict.rule} would evict this pod ({verdict.reason}), and keeps trying: {error}"
        self._events.emit(Subject.pod(record), "EvictionRefused", message, warning=True)

    def _failed_job(self, job: Record, pod: Pod, verdict: Verdict) -> None:
        """The Job's own status says only that its deadline was exceeded."""
        message = f"Rule {verdict.rule} lowered activeDeadlineSeconds for pod {pod.name}: {verdict.reason}"
        subject = Subject("batch/v1", "Job", job.namespace, job.name, job.uid)
        self._events.emit(subject, "JobFailed", message, warning=True)
