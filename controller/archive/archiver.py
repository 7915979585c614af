"""Stores the pods that decisions ask for, on its own queue, and gives the receipts that open the gate."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from controller.archive.formats import Entry, Unreadable
from controller.archive.history import HistoryWriter
from controller.archive.lanes import Lanes
from controller.archive.logs import NodeSilent
from controller.archive.saving import Gone, Order, Saved, Saver
from controller.archive.store import Store, StoreError
from controller.cache.cache import Cache
from controller.kube.client import Client
from controller.kube.errors import KubeError, Overloaded
from controller.logs import log, logger
from controller.telemetry.metrics import Metrics
from controller.telemetry.notices import Notices
from policies.base.causes import Cause
from policies.decision.archive import rules_reason
from policies.decision.outage import watches_nodes
from policies.records.base import Record
from policies.records.jobs import AnyJob
from policies.records.pod import Pod
from policies.spec.policy import Policy
from policies.spec.verdict import Action, Verdict
from policies.store.cluster import Outage
from policies.store.receipts import Receipt
from policies.store.topics import Archived, MayWrite
from policies.store.view import View
from queues.retries import RetryingQueue
from queues.workers import work

# A removal that has had to wait does not go by an older receipt: a live pod has logged more since, and a
# finished one may have expired from the store.
FRESH_FOR = 10.0
_FRESH_TOGETHER_FOR = 3600.0  # all of a job's pods must be stored within this
_WORKERS = 64  # much of their time is spent waiting for the store
_PER_NODE, _ON_SILENT_NODES = 4, 8  # workers for one node, and for all that hang together
_BACKLOG = 8  # pods of one namespace
_BLIP = 2.0  # `--once` waits this long for a failure to pass
_LONGEST_NODE_WAIT = 60.0
_GATHER_REMOVALS = 0.2  # so that a drain does not rewrite its page of the history for each pod
_UNDECIDED = (Cause.SYNCING, Cause.UNREADABLE, Cause.MALFORMED, Cause.TERMINATING, Cause.OTHER_NAME)


@dataclass(slots=True)
class _Job:
    order: Order
    failing_since: float | None = None  # monotonic
    failed_again: bool = False
    store_failed: bool = False


def _reason_for(pod: Pod, verdict: Verdict) -> str:
    reason = rules_reason(verdict)
    return f"it goes with {verdict.together.job}: {reason}" if verdict.together and pod.finished else reason


class Archiver:
    def __init__(
        self,
        store: Store,
        client: Client,
        cache: Cache,
        may_write: Callable[[Record], bool],
        metrics: Metrics,
        notices: Notices,
    ) -> None:
        self._store, self._cache, self._may_write, self._notices = store, cache, may_write, notices
        self._receipts, self._history = cache.cluster.receipts, HistoryWriter(store)
        self._saver = Saver(client, store, self._history, self._outage_ends)
        self.archiving = frozenset[str]()
        self._sees_outages = False
        self._queue: RetryingQueue[str] = metrics.queue("archive", lambda key: key.partition("/")[0])
        self._lanes = Lanes(self._queue.add)
        self._jobs: dict[str, _Job] = {}  # by the pod's key
        self._in_namespace = Counter[str]()
        self._silent: set[str] = set()  # nodes whose last read hung
        self._straight: set[str] = set()  # keys of the pods that have not had to wait since their receipt
        self._removals: dict[str, list[Entry]] = {}  # by namespace, those that the history has yet to get
        self._noting: RetryingQueue[str] = metrics.queue("archive-history", str)
        self._warned = -float("inf")
        self._errors = metrics.errors
        self._stored = metrics.counter("podsweep_archived_pods", "Pods stored in the archive.", "logs")

    # What the reconcilers tell and ask.

    def policy_changed(self, policy: Policy, *, dry_run: bool) -> None:
        self._receipts.waived = dry_run
        self.archiving = frozenset() if dry_run else policy.archiving
        self._sees_outages = any(watches_nodes(rule, policy) for rule in policy.rules)

    def decided(self, pod: Record, verdict: Verdict, view: View, *, writes: bool) -> None:
        """A finished pod is stored as soon as it is claimed, since its node may be gone when it is due."""
        due = verdict.cause is Cause.ARCHIVE
        for each in verdict.together.unstored if verdict.together else ():
            if due or each.finished:
                self.ask(each, verdict.rule or "", _reason_for(each, verdict), view, due=due)
        if isinstance(pod, AnyJob):  # its key may be a pod's too
            return
        if not writes:
            self._straight.discard(pod.key)
        if verdict.rule not in self.archiving or not isinstance(pod, Pod):
            self.forget(pod.key)
        elif verdict.cause in (Cause.GANG, Cause.WHOLE_JOB) and self.is_storing(pod):
            pass  # for its gang, or its Job
        elif due and not self._receipts.of(pod):
            self.ask(pod, verdict.rule or "", rules_reason(verdict), view, due=True)
        elif pod.finished and verdict.cause not in _UNDECIDED and not self._receipts.of(pod):
            self.ask(pod, verdict.rule or "", verdict.reason, view, due=False)
        else:
            self._drop(pod.key)

    def ask(self, pod: Pod, rule: str, reason: str, view: View, *, due: bool) -> None:
        """Whoever has the view is woken when there is news."""
        view.reads.append(Archived(pod.uid))
        if not self._may_write(pod):
            view.reads.append(MayWrite())
            return
        job = self._jobs.get(pod.key)
        if job and job.order.pod.uid == pod.uid:
            became_due = due and not job.order.due
            job.order = Order(pod, rule, reason, due, job.order.asked)
            if not became_due:
                return
        else:
            self._drop(pod.key)
            self._jobs[pod.key] = _Job(Order(pod, rule, reason, due, time.monotonic()))
            self._in_namespace[pod.namespace] += 1
        self._queue.add(pod.key, urgent=due)

    def is_storing(self, pod: Pod) -> bool:
        return pod.key in self._jobs

    def is_quick(self, pod: Record) -> bool:
        """Whether it is being stored, and no try has failed."""
        return (job := self._jobs.get(pod.key)) is not None and job.failing_since is None

    def outdates(self, pod: Record, verdict: Verdict) -> bool:
        """Just before a removal: takes back a receipt that is too old, which closes the gate again."""
        removes = verdict.write and verdict.write.removes and verdict.rule in self.archiving
        along = verdict.together.pods if removes and verdict.together else ()
        if old := [each for each in along if self.take_back(each, _FRESH_TOGETHER_FOR)]:
            self._cache.announce(*(Archived(each.uid) for each in old))
            return True
        return bool(removes) and pod.key not in self._straight and self.take_back(pod, FRESH_FOR)

    def take_back(self, pod: Record, older_than: float) -> bool:
        receipt = self._receipts.given.get(pod.uid)
        if receipt is None or time.monotonic() - receipt.at <= older_than:
            return False
        del self._receipts.given[pod.uid]
        return True

    def removed(self, record: Record, verdict: Verdict) -> None:
        if verdict.action is Action.FORCE_DELETE and not verdict.limited:
            return  # it was noted when the pod was set to Failed
        for pod in verdict.together.pods if verdict.together else (record,):
            self._removed(pod, verdict)

    def _removed(self, pod: Record, verdict: Verdict) -> None:
        if isinstance(pod, Pod) and (verdict.rule in self.archiving or pod.uid in self._receipts.given):
            entry = Order(pod, verdict.rule or "", _reason_for(pod, verdict), True, 0.0).entry(removed=True)
            if pod.namespace not in self._removals:
                self._noting.add_after(pod.namespace, _GATHER_REMOVALS)
            self._removals.setdefault(pod.namespace, []).append(entry)

    def forget(self, key: str) -> None:
        self._straight.discard(key)
        self._drop(key)

    # For `run`.

    async def run(self) -> None:
        await asyncio.gather(
            work(self._queue, self._work, workers=_WORKERS, name="archive", on_error=self._crashed),
            work(self._noting, self._note, workers=8, name="archive-history", on_error=self._not_noted),
        )

    @property
    def idle(self) -> bool:
        """Whether nothing is left but what keeps failing."""
        jobs, since = self._jobs.values(), time.monotonic() - _BLIP
        # Retries that hang can keep the queue busy without a break.
        tried = self._queue.idle or all(job.failed_again for job in jobs)
        failing = all(job.failing_since and job.failing_since < since for job in jobs)
        return tried and failing and self._noting.idle

    def failures(self) -> Iterator[str]:
        """Why `--once` has not done all that it should."""
        problems = self._receipts.problems
        if failed := [job.order.pod for job in self._jobs.values() if job.order.pod.uid in problems]:
            first = failed[0]
            yield f"{len(failed)} pod(s) could not be archived, such as {first.key}: {problems[first.uid]}"

    async def flush(self) -> None:
        await asyncio.gather(*map(self._note, list(self._removals)), return_exceptions=True)

    # The work.

    def _drop(self, key: str) -> None:
        if (job := self._jobs.pop(key, None)) is None:
            return
        pod = job.order.pod
        self._queue.cancel(key)
        self._queue.forget(key)
        self._receipts.problems.pop(pod.uid, None)
        self._in_namespace[pod.namespace] -= 1
        if not self._in_namespace[pod.namespace]:
            del self._in_namespace[pod.namespace]
            self._saver.events.forget(pod.namespace)
        if not self._jobs:
            self._silent.clear()
        self._cache.announce(Archived(pod.uid), urgent=job.order.due)

    def _outage_ends(self) -> float:
        outage = self._cache.cluster.outage
        return outage.until if self._sees_outages and isinstance(outage, Outage) else 0.0

    def _enter(self, order: Order) -> bool:
        pod = order.pod
        lane, width = ("", _ON_SILENT_NODES) if pod.node in self._silent else (pod.node or pod.key, _PER_NODE)
        return self._lanes.enter(pod.key, lane, width, (pod.namespace, order.due))

    async def _work(self, key: str) -> None:
        try:
            if (job := self._jobs.get(key)) is None:
                return
            pod = job.order.pod
            if not (self.archiving and self._may_write(pod)):
                self._drop(key)
            elif self._enter(job.order):
                await self._try(job)
        finally:
            self._lanes.leave(key)

    async def _try(self, job: _Job) -> None:
        order, pod = job.order, job.order.pod
        try:
            if job.store_failed:  # no node is asked for logs that a full store would only refuse
                await self._store.put(f"{pod.namespace}/_probe", b"podsweep can write here\n")
            saved = await self._saver.save(order, backlog=self._in_namespace[pod.namespace] > _BACKLOG)
        except Gone:
            self._failed(job, None)
        except (StoreError, Unreadable, KubeError) as error:
            job.store_failed = isinstance(error, StoreError)
            self._errors.labels("archive", type(error).__name__).inc()
            self._warn(str(error))
            self._failed(job, str(error), (isinstance(error, Overloaded) and error.retry_after) or None)
        else:
            job.store_failed = False
            self._saved(job, saved)

    def _saved(self, job: _Job, saved: Saved) -> None:
        pod, record = job.order.pod, saved.record
        if isinstance(saved.failure, NodeSilent):
            self._silent.add(pod.node)
        elif saved.written:
            self._silent.discard(pod.node)
        if not record.complete:
            assert record.node_failing_since
            self._errors.labels("archive", type(saved.failure).__name__).inc()
            failing_for = time.time() - record.node_failing_since.timestamp()
            self._failed(job, str(saved.failure), min(max(failing_for / 2, 0.5), _LONGEST_NODE_WAIT))
            return
        if saved.written:
            missing = {each.file: each.problem for each in record.logs if each.problem}
            self._stored.labels("partial" if missing else "all").inc()
            log(logging.INFO, "archive", pod=pod.key, result="ok", uid=pod.uid, missing=missing or None)
        if self._jobs.get(pod.key) is job:
            self._receipts.given[pod.uid] = Receipt(saved.finished, time.monotonic())
            self._straight.add(pod.key)
            self._drop(pod.key)

    def _failed(self, job: _Job, problem: str | None, delay: float | None = None) -> None:
        pod = job.order.pod
        if self._jobs.get(pod.key) is not job:
            return
        job.failed_again = job.failing_since is not None
        job.failing_since = job.failing_since or time.monotonic()
        if delay is None:
            self._queue.retry(pod.key)
        else:
            self._queue.add_after(pod.key, delay)
        if problem:
            first = pod.uid not in self._receipts.problems
            self._receipts.problems[pod.uid] = problem
            if first:
                log(logging.WARNING, "archive", pod=pod.key, result="failed", uid=pod.uid, error=problem)
                self._cache.announce(Archived(pod.uid), urgent=False)

    def _warn(self, problem: str) -> None:
        if time.monotonic() > self._warned + 600:
            self._warned = time.monotonic()
            self._notices.warn(
                "the archive fails", "ArchiveFailing", f"Pods stay until they are stored: {problem}"
            )

    def _crashed(self, key: str, error: Exception) -> None:
        self._errors.labels("archive", type(error).__name__).inc()
        logger.error("unexpected error; will retry", extra={"fields": {"pod": key}}, exc_info=error)
        if job := self._jobs.get(key):
            self._failed(job, f"a fault in podsweep: {type(error).__name__}")

    async def _note(self, namespace: str) -> None:
        """Entries leave the list only once they are stored. Storing one twice does no harm."""
        if taken := list(self._removals.get(namespace, ())):
            await self._history.add(namespace, *taken)
        self._noting.forget(namespace)
        noted = {entry.uid for entry in taken}
        if rest := [entry for entry in self._removals.pop(namespace, ()) if entry.uid not in noted]:
            self._removals[namespace] = rest
            self._noting.add_after(namespace, _GATHER_REMOVALS)

    def _not_noted(self, _namespace: str, error: Exception) -> None:
        self._errors.labels("archive-history", type(error).__name__).inc()
        self._warn(str(error))
