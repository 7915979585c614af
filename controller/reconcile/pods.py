"""Labels, deletes and evicts pods."""

import time
from collections.abc import Callable

from controller.cache.confirmations import FRESH_FOR
from controller.cache.owners import read_identity
from controller.kube.errors import BudgetRefusal, KubeError, Refused, Withheld
from controller.kube.resources import PODS as POD_RESOURCE
from controller.reconcile import requests
from controller.reconcile.hub import Hub
from controller.reconcile.limits import limits_for
from controller.reconcile.step import Patched, Progress, Step
from controller.reconcile.sweeper import Sweeper, may_have_happened
from controller.report.audit import audit
from controller.report.events import Subject
from controller.report.standings import Standings
from policies.cluster import REAL, Evictions, evictions_topic
from policies.decide import decide
from policies.marking import lapses_after
from policies.needs import needs_live_pods
from policies.pacing import MEMORY, after_eviction, workload_of
from policies.records.base import Record, Source
from policies.records.pod import PODS, Pod
from policies.verdict import Cause, Verdict, Write
from policies.view import View
from queues.quota import Limit

_UNDONE = "admission changed the label"


class PodReconciler(Sweeper):
    def __init__(self, hub: Hub) -> None:
        super().__init__(hub, "pods", hub.settings.workers, PODS)
        self.standings = Standings(hub.metrics)
        self.removed = 0
        # Pods whose clock is right only in this process's memory, and why their label could not be written.
        self.mislabelled: dict[str, str] = {}
        self._started = hub.cluster.watched_since = time.time()

    def policy_changed(self) -> None:
        self.hub.cluster.rankings.clear()
        self.hub.caches.require_pods(live=needs_live_pods(self.hub.active.policy))
        super().policy_changed()

    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None:
        super().changed(source, key, urgent=urgent)
        cluster = self.hub.cluster
        if source is not PODS or not isinstance(pod := cluster.pods.records.get(key), Pod):
            return
        if not urgent:  # it was listed, and a list skips whatever came in between
            cluster.watched_since = time.time()
        elif pod.mark and pod.mark.since and pod.mark.since > cluster.watched_since:
            self._label_seen(self._progress_of(pod), pod.mark.since)

    def decide(self, record: Record, view: View, now: float) -> Verdict:
        self.hub.metrics.decisions.inc()
        cluster, verdict = self.hub.cluster, decide(record, view, self.hub.active.policy, now)
        if isinstance(record, Pod) and (lapses := lapses_after(verdict, record, view, now)):
            cluster.lapses[record.key] = lapses
        else:
            cluster.lapses.pop(record.key, None)
        return verdict

    def decided(self, key: str, verdict: Verdict, now: float, held_back: Cause | None) -> None:
        self.standings.set(key, verdict, now, held_back)

    def forget(self, key: str) -> None:
        super().forget(key)
        self.standings.forget(key)
        self.hub.cluster.lapses.pop(key, None)
        self.mislabelled.pop(key, None)

    def incarnation(self, record: Record) -> object:
        """A confirmation from before the pod finished says nothing of what its owner made of that."""
        return record.uid, isinstance(record, Pod) and record.finished

    def limits(self, step: Step) -> list[Limit]:
        pod, verdict = step.record, step.verdict
        if (
            verdict.write not in (Write.DELETE, Write.EVICT)
            or not verdict.limited
            or not isinstance(pod, Pod)
        ):
            return []
        return limits_for(self.hub.active.policy.limits, verdict.action, pod.namespace, [pod.node])

    async def checking(self, step: Step, checked: set[str]) -> bool:
        """An eviction cannot carry the pod's version, so the pod is read just before it."""
        pod = step.record
        if step.verdict.write is not Write.EVICT or pod.version in checked:
            return False
        asked = time.monotonic()
        stored = await read_identity(self.hub.client, POD_RESOURCE, pod.namespace, pod.name)
        if not stored or (stored.uid, stored.resource_version) != (pod.uid, pod.version):
            self.overtaken(step)
        elif time.monotonic() < asked + FRESH_FOR:
            checked.add(pod.version)
        return True

    async def perform(self, step: Step) -> None:
        pod, write = step.record, step.verdict.write
        assert isinstance(pod, Pod)
        assert write is not None
        if write is Write.DELETE:
            if isinstance(await self.attempt(step, requests.deletion(POD_RESOURCE, pod)), bytes):
                self._removed(pod, step.verdict)
        elif write is Write.EVICT:
            await self._evict(pod, step)
        elif write is Write.UNMARK and not (pod.mark and pod.mark.by == self.hub.cluster.name):
            self._forget_mark(pod)  # it was only ever in memory
            self.wake(pod.key, urgent=False)
        else:
            await self._patch(pod, write, step)

    async def _patch(self, pod: Pod, write: Write, step: Step) -> None:
        mark = step.verdict.mark
        reply = await self.attempt(step, requests.patch(pod, write, self.hub.cluster.name, mark))
        if isinstance(reply, KubeError):
            if write in (Write.MARK, Write.UNMARK) and isinstance(reply, Refused):
                self._go_on_in_memory(pod, step, str(reply))
            return
        patched, last = pod.with_metadata(reply), step.progress.patched
        repeats = last.repeats + 1 if last and last.undone(pod, write) else 0
        step.progress.patched = Patched(write, mark, time.time(), repeats)
        step.progress.spent = ""  # a patch that changed nothing brings no new version to wait for
        self._forget_mark(pod)
        if write is Write.MARK and mark and mark.since:
            if pod.mark is None or pod.mark.since != mark.since:
                self._label_seen(step.progress, mark.since)
            if patched.mark != mark:
                audit(write, pod, step.verdict, self.hub.active.hash, "undone", _UNDONE)
                self._go_on_in_memory(pod, step, _UNDONE)
        if self.hub.cluster.pods.records.get(pod.key) is pod:
            self.hub.caches.watches[PODS].feed.put(patched, listed=False)

    def _label_seen(self, progress: Progress, since: float) -> None:
        if progress.labelled is None or progress.labelled[0] != since:
            progress.labelled = since, time.time()

    def _go_on_in_memory(self, pod: Pod, step: Step, why: str) -> None:
        """The server does not take this change of the label, so it is made in memory alone."""
        cached, mark, progress = self.hub.cluster.pods.records.get(pod.key), step.verdict.mark, step.progress
        if cached is None or cached.uid != pod.uid:
            return
        self._forget_mark(pod)
        if mark:
            self.hub.cluster.remembered.setdefault(pod.key, {})[REAL] = mark
        else:
            progress.unmark_refused = pod.version
        stored_since = pod.mark.since if pod.mark else None
        if mark is None or mark.lapsed or (step.verdict.after_label and mark.since != stored_since):
            self.mislabelled[pod.key] = why
        progress.spent, progress.not_before, progress.failures = "", 0.0, 0
        self.wake(pod.key, urgent=True)

    def _forget_mark(self, pod: Pod) -> None:
        self.mislabelled.pop(pod.key, None)
        self.hub.cluster.remembered.get(pod.key, {}).pop(REAL, None)

    async def _evict(self, pod: Pod, step: Step) -> None:
        # Noted before the request, so that no other worker evicts a sibling meanwhile.
        undo = self._note_eviction(pod, step.now)
        try:
            reply = await self.attempt(step, requests.eviction(pod, step.verdict.grace))
        except Withheld:
            undo()
            raise
        rule, reason = step.verdict.rule, step.verdict.reason
        if isinstance(reply, bytes):
            self._removed(pod, step.verdict)
            self.hub.events.emit(Subject.pod(pod), "Evicted", f"Rule {rule} evicted this pod: {reason}")
        elif not may_have_happened(reply):
            undo()
        if isinstance(reply, BudgetRefusal) and step.progress.failures == 1:
            message = f"Rule {rule} would evict this pod ({reason}), and keeps trying: {reply}"
            self.hub.events.emit(Subject.pod(pod), "EvictionRefused", message, warning=True)

    def _note_eviction(self, pod: Pod, now: float) -> Callable[[], None]:
        evictions, workload = self.hub.cluster.evictions, workload_of(pod)
        if workload is None:
            return lambda: None
        before = evictions.get(workload)
        noted = after_eviction(pod, workload, View(self.hub.cluster), now)

        def store(record: Evictions | None) -> None:
            evictions.pop(workload, None)
            if record:
                evictions[workload] = record
            self.hub.announce(evictions_topic(workload))

        store(noted)
        while evictions[oldest := next(iter(evictions))].at + MEMORY < now:
            del evictions[oldest]
        return lambda: store(before) if evictions.get(workload) is noted else None

    def _removed(self, pod: Pod, verdict: Verdict) -> None:
        self.removed += 1
        self.mislabelled.pop(pod.key, None)
        self.hub.metrics.removed.labels(verdict.rule, verdict.action, pod.namespace).inc()
        # A pod that was due before this process or the pod existed was not late until then.
        self.hub.metrics.lateness.observe(time.time() - max(verdict.due or 0.0, self._started, pod.created))
        if pod.finished:
            self.hub.events.deleted_finished(pod, verdict.rule or "")
        elif verdict.write is Write.DELETE and verdict.limited:  # a gang has one Event for all its pods
            self.hub.events.emit(
                Subject.pod(pod), "Deleted", f"Rule {verdict.rule} deleted this pod: {verdict.reason}"
            )
