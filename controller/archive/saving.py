"""Stores one pod: its logs, its entry in the history, and last its record, which vouches for the rest."""

import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from controller.archive.events import EventReader, with_expired
from controller.archive.formats import (
    RECORD,
    VERSION,
    Entry,
    Log,
    NewerFormat,
    PodEvent,
    PodRecord,
    Unreadable,
    decode,
    pod_prefix,
    stamp,
)
from controller.archive.history import HistoryWriter
from controller.archive.logs import LogReader, NodeFailure, NodeSilent, NoLog
from controller.archive.manifest import Manifest, Run
from controller.archive.store import Store
from controller.cache.owners import read_identity
from controller.kube.client import Client
from controller.kube.errors import Forbidden, NotFound
from controller.kube.resources import PODS
from policies.records.pod import Pod

NODE_PATIENCE = 15 * 60.0


class Gone(Exception):
    """The pod has been deleted or replaced, and the watch has yet to show that."""


class Order(NamedTuple):
    pod: Pod
    rule: str
    reason: str
    due: bool  # its removal waits for this
    asked: float  # monotonic

    def entry(self, *, removed: bool = False) -> Entry:
        pod, owner = self.pod, str(self.pod.owner) if self.pod.owner else None
        return Entry(pod.name, pod.uid, self.rule, self.reason, stamp(time.time()), owner, removed)


class Saved(NamedTuple):
    finished: bool
    record: PodRecord
    written: bool  # false if the archive had it already
    failure: NodeFailure | None = None


class Saver:
    def __init__(
        self, client: Client, store: Store, history: HistoryWriter, outage_ends: Callable[[], float]
    ) -> None:
        self._client, self._store, self._history, self._outage_ends = client, store, history, outage_ends
        self._logs, self.events = LogReader(client), EventReader(client)

    async def save(self, order: Order, *, backlog: bool) -> Saved:
        pod = order.pod
        prefix = pod_prefix(pod.namespace, pod.name, pod.uid)
        earlier = await self._earlier(prefix)
        # A log that could not be had is asked for once more before the pod goes.
        again = order.due and earlier and any(each.problem for each in earlier.logs)
        if earlier and earlier.final and earlier.complete and not again:
            return Saved(True, earlier, written=False)
        manifest = await self._read(pod)
        failing_since = earlier.node_failing_since if earlier else None
        if failing_since and pod.mark and failing_since.timestamp() < (pod.mark.since or 0.0):
            failing_since = None  # that was when the pod was claimed before, and the node may have recovered
        last_try = failing_since is not None and (
            time.time() >= max(failing_since.timestamp(), self._outage_ends()) + NODE_PATIENCE
        )
        logs, failure = await self._save_logs(pod, prefix, manifest, earlier, last_try=last_try)
        events, events_problem = await self._events(order, manifest, backlog=backlog)
        now = stamp(time.time())
        record = PodRecord(
            version=VERSION,
            namespace=pod.namespace,
            name=pod.name,
            uid=pod.uid,
            rule=order.rule,
            reason=order.reason,
            stored=now,
            complete=failure is None or last_try,
            final=manifest.final,
            logs=logs,
            events=with_expired(events, earlier.events if earlier else []),
            pod=manifest.redacted(),
            events_problem=events_problem,
            node_failing_since=(failing_since or now) if failure else None,
        )
        if earlier is None:
            await self._history.add(pod.namespace, order.entry())
        await self._store.put(f"{prefix}/{RECORD}", msgspec.json.encode(record))
        return Saved(manifest.finished, record, True, failure)

    async def _earlier(self, prefix: str) -> PodRecord | None:
        """The stored record, with any log that has since expired or been damaged marked as missing."""
        if (data := await self._store.get(key := f"{prefix}/{RECORD}")) is None:
            return None
        try:
            record = decode(data, PodRecord, key)
        except NewerFormat:
            raise
        except Unreadable:
            return None
        sizes = await self._store.sizes(prefix)
        whole = [each for each in record.logs if not each.read or sizes.get(each.file) == each.size]
        return record if whole == record.logs else replace(record, logs=whole, complete=False)

    async def _read(self, pod: Pod) -> Manifest:
        try:
            manifest = Manifest(await self._client.request("GET", PODS.path(pod.namespace, pod.name)))
        except NotFound:
            raise Gone from None
        if manifest.uid != pod.uid:
            raise Gone
        return manifest

    async def _confirm(self, pod: Pod) -> None:
        """A log is asked for by name alone. This also shows that a failure was not the API server's own."""
        found = await read_identity(self._client, PODS, pod.namespace, pod.name)
        if found is None or found.uid != pod.uid:
            raise Gone

    async def _save_logs(
        self, pod: Pod, prefix: str, manifest: Manifest, earlier: PodRecord | None, *, last_try: bool
    ) -> tuple[list[Log], NodeFailure | None]:
        known = {(each.container, each.previous): each for each in (earlier.logs if earlier else ())}
        logs: list[Log] = []
        failure: NodeFailure | None = None
        for run in manifest.runs:
            # An older copy is better than none.
            log = known.get((run.container, run.previous)) or Log(run.container, run.previous)
            if run.no_log:
                log = replace(log, problem=run.no_log)
            elif isinstance(failure, NodeSilent) and not last_try:
                log = replace(log, problem=str(failure))
            elif not (earlier and earlier.final and log.read and not log.problem):
                try:
                    log = await self._save_log(pod, prefix, run, or_part=last_try and not log.read)
                except (NoLog, NodeFailure) as error:
                    await self._confirm(pod)
                    log = replace(log, problem=manifest.scrubbed(str(error)))
                    failure = error if isinstance(error, NodeFailure) else failure
            logs.append(log)
        return logs, failure

    async def _save_log(self, pod: Pod, prefix: str, run: Run, *, or_part: bool) -> Log:
        read = stamp(time.time())
        async with self._logs.read(pod, run) as packed:
            problem = None if packed.whole else "its node broke off before the end of the log"
            if problem and not or_part:
                raise NodeFailure(problem)
            await self._confirm(pod)
            log = Log(run.container, run.previous, read, len(packed.data), packed.dropped, problem)
            await self._store.put(f"{prefix}/{log.file}", packed.data)
        return log

    async def _events(
        self, order: Order, manifest: Manifest, *, backlog: bool
    ) -> tuple[list[PodEvent], str | None]:
        try:
            events = await self.events.of(order.pod, order.asked, backlog=backlog)
        except Forbidden as error:
            return [], str(error)
        return [replace(each, message=manifest.scrubbed(each.message)) for each in events], None
