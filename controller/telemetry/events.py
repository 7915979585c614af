"""Kubernetes Events. They are a courtesy: one that cannot be written is logged, and holds nothing up."""

import asyncio
import logging
import time
from dataclasses import dataclass
from typing import NamedTuple

from controller.kube.client import METADATA, Client
from controller.kube.errors import KubeError
from controller.kube.resources import EVENTS
from controller.logs import log
from policies.base.times import format_time
from policies.records.base import Record
from queues.bucket import TokenBucket

COMPONENT = "podsweep"
_DIGEST_EVERY = 60.0
_LONGEST_MESSAGE = 1000
_BACKLOG = 2000


class Subject(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str
    uid: str = ""

    @classmethod
    def pod(cls, pod: Record) -> "Subject":
        return cls("v1", "Pod", pod.namespace, pod.name, pod.uid)


class _Event(NamedTuple):
    subject: Subject
    reason: str
    message: str
    warning: bool
    at: float


@dataclass(slots=True)
class _Digest:
    """The finished pods that one rule has deleted from one namespace since the last Event."""

    timer: asyncio.TimerHandle
    may_send: bool  # whether the last Event is a minute old
    count: int = 0
    latest: Subject | None = None


class Events:
    def __init__(self, client: Client, instance: str, *, gather_for: float = 1.0) -> None:
        self._client, self._instance, self._gather_for = client, instance, gather_for
        self._outbox = asyncio.Queue[_Event](_BACKLOG)
        self._digests: dict[tuple[str, str], _Digest] = {}
        self._last_problem = ""

    def emit(self, subject: Subject, reason: str, message: str, *, warning: bool = False) -> None:
        if self._outbox.full():
            self._report("too many are waiting")
        else:
            self._outbox.put_nowait(_Event(subject, reason, message, warning, time.time()))

    def deleted_finished(self, pod: Record, rule: str) -> None:
        key = pod.namespace, rule
        digest = self._digests.get(key) or self._open_digest(key, self._gather_for, may_send=True)
        digest.count, digest.latest = digest.count + 1, Subject.pod(pod)

    async def run(self) -> None:
        bucket = TokenBucket(20, 100)
        while True:
            event = await self._outbox.get()
            await bucket.take()
            try:
                await self._post(event)
            except KubeError as error:
                self._report(str(error))
            self._outbox.task_done()

    async def flush(self) -> None:
        for key, digest in list(self._digests.items()):
            digest.timer.cancel()
            if digest.may_send:
                self._close_digest(key)
        await self._outbox.join()

    def _open_digest(self, key: tuple[str, str], delay: float, *, may_send: bool) -> _Digest:
        timer = asyncio.get_running_loop().call_later(delay, self._close_digest, key)
        self._digests[key] = _Digest(timer, may_send)
        return self._digests[key]

    def _close_digest(self, key: tuple[str, str]) -> None:
        digest = self._digests.pop(key)
        if digest.latest:
            others = f" and {digest.count - 1} more" if digest.count > 1 else ""
            message = f"Rule {key[1]} deleted the finished pod {digest.latest.name}{others}"
            self.emit(digest.latest, "FinishedPodsDeleted", message)
            self._open_digest(key, _DIGEST_EVERY, may_send=False)

    async def _post(self, event: _Event) -> None:
        subject, stamp = event.subject, format_time(int(event.at))
        body = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{COMPONENT}.{time.time_ns():x}", "namespace": subject.namespace},
            "involvedObject": dict(
                zip(("apiVersion", "kind", "namespace", "name", "uid"), subject, strict=True)
            ),
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "message": event.message[:_LONGEST_MESSAGE],
            "source": {"component": COMPONENT},
            "reportingComponent": COMPONENT,
            "reportingInstance": self._instance,
            "firstTimestamp": stamp,
            "lastTimestamp": stamp,
            "count": 1,
        }
        await self._client.request(
            "POST", EVENTS.path(subject.namespace), body=body, accept=METADATA, timeout=10
        )

    def _report(self, problem: str) -> None:
        if problem != self._last_problem:
            self._last_problem = problem
            log(logging.WARNING, "an Event was not written", error=problem)
