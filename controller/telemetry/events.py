"""Kubernetes Events. They are a courtesy: one that cannot be written is logged, and holds nothing up."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from controller.kube.client import METADATA, Client
from controller.kube.discovery import Discovery
from controller.kube.errors import KubeError
from controller.kube.resources import EVENTS
from controller.logs import log
from policies.base.times import earlier, format_time
from policies.decision.archive import rules_reason
from policies.records.base import Kind, Record
from policies.spec.verdict import Verdict
from queues import alarm
from queues.bucket import TokenBucket
from queues.turns import Turns

COMPONENT = "podsweep"
OWNERS_A_MINUTE = 30  # in one namespace, for each reason
_DIGEST_EVERY = 60.0
_LONGEST_MESSAGE = 1000
_BACKLOG = 2000
_MOST_IN_FLIGHT = 32
_MOST_KINDS = 1000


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
    kind: Kind | None  # the subject's, if its version has yet to be looked up


# The namespace, the Event's reason, and the owner's UID or else the rule.
_DigestKey = tuple[str, str, str]


@dataclass(slots=True)
class _Digest:
    """The pods since the last Event with its key."""

    timer: asyncio.TimerHandle
    may_send: bool  # whether the last Event is a minute old
    count: int = 0
    due: float | None = None  # the earliest
    send: Callable[["_Digest"], bool] | None = None  # tells of the latest pod; false if that is not allowed

    @property
    def others(self) -> str:
        return f" and {self.count - 1} more" if self.count > 1 else ""


class Events:
    def __init__(self, client: Client, instance: str, *, gather_for: float = 1.0) -> None:
        self._client, self._instance, self._gather_for = client, instance, gather_for
        self._outbox = Turns[_Event]()  # namespaces take turns
        self._waiting, self._all_sent = asyncio.Event(), asyncio.Event()
        self._all_sent.set()
        self._digests: dict[_DigestKey, _Digest] = {}
        self._on_owners = Counter[tuple[str, str]]()  # in this minute, by namespace and reason
        self._minute_ends = -math.inf
        self._versions: dict[Kind, str] = {}
        self._last_problem = ""

    def emit(self, subject: Subject, reason: str, message: str, *, warning: bool = False) -> None:
        self._add(_Event(subject, reason, message, warning, time.time(), None))

    def deleted_finished(self, pod: Record, rule: str) -> None:
        def send(digest: _Digest) -> bool:
            message = f"Rule {rule} deleted the finished pod {pod.name}{digest.others}"
            self.emit(Subject.pod(pod), "FinishedPodsDeleted", message)
            return True

        self._gather((pod.namespace, "FinishedPodsDeleted", rule), send)

    def on_owner(
        self, pod: Record, reason: str, verdict: Verdict, deed: str, due: float | None = None
    ) -> None:
        """One Event a minute stands for all of an owner's pods."""
        if (owner := pod.owner) is None:
            return

        def send(digest: _Digest) -> bool:
            if not self._has_room(pod.namespace, reason):
                return False
            message = f"Rule {verdict.rule} {deed} pod {pod.name} ({rules_reason(verdict)}){digest.others}"
            if digest.due:
                message += f"; {'the first' if digest.others else 'it'} is due to be removed at "
                message += format_time(math.ceil(digest.due))
            subject = Subject("", owner.kind.name, pod.namespace, owner.name, owner.uid)
            self._add(_Event(subject, reason, message, False, time.time(), owner.kind))
            return True

        self._gather((pod.namespace, reason, owner.uid), send, due)

    async def run(self) -> None:
        """Each group has one Event in flight, so one whose admission webhook hangs holds up no other."""
        bucket, outbox, sending = TokenBucket(20, 100), self._outbox, set[Hashable]()

        async def send(group: Hashable, event: _Event) -> None:
            try:
                await self._post(event)
            except KubeError as error:
                self._report(str(error))
            sending.remove(group)
            self._waiting.set()

        async with asyncio.TaskGroup() as tasks:
            while await self._waiting.wait():
                group = next((each for each in outbox.groups if each not in sending), None)
                if group is not None and len(sending) < _MOST_IN_FLIGHT:
                    event, _ = outbox.pop_from(group)
                    sending.add(group)
                    await bucket.take()
                    tasks.create_task(send(group, event))
                    continue
                self._waiting.clear()
                if not sending:
                    self._all_sent.set()

    async def flush(self) -> None:
        for key, digest in list(self._digests.items()):
            digest.timer.cancel()
            if digest.may_send:
                self._close_digest(key)
        await self._all_sent.wait()

    def _add(self, event: _Event) -> None:
        outbox, group = self._outbox, (event.subject.namespace, event.kind is None)
        if not outbox.has(group, event):
            outbox.append(group, event)
        if outbox.size > _BACKLOG:
            largest = max(outbox.groups, key=lambda each: len(outbox.groups[each]))
            outbox.remove(largest, next(reversed(outbox.groups[largest])))
            self._report("too many are waiting")
        self._all_sent.clear()
        self._waiting.set()

    def _has_room(self, namespace: str, reason: str) -> bool:
        if alarm.now() >= self._minute_ends:
            self._on_owners.clear()
            self._minute_ends = alarm.now() + _DIGEST_EVERY
        self._on_owners[namespace, reason] += 1
        return self._on_owners[namespace, reason] <= OWNERS_A_MINUTE

    def _gather(self, key: _DigestKey, send: Callable[[_Digest], bool], due: float | None = None) -> None:
        digest = self._digests.get(key) or self._open_digest(key, self._gather_for, may_send=True)
        digest.count, digest.due, digest.send = digest.count + 1, earlier(digest.due, due), send

    def _open_digest(self, key: _DigestKey, delay: float, *, may_send: bool) -> _Digest:
        timer = asyncio.get_running_loop().call_later(delay, self._close_digest, key)
        self._digests[key] = _Digest(timer, may_send)
        return self._digests[key]

    def _close_digest(self, key: _DigestKey) -> None:
        digest = self._digests.pop(key)
        if digest.send and digest.send(digest):
            self._open_digest(key, _DIGEST_EVERY, may_send=False)

    async def _post(self, event: _Event) -> None:
        subject, stamp = event.subject, format_time(int(event.at))
        if event.kind:
            subject = subject._replace(api_version=await self._api_version(event.kind))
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

    async def _api_version(self, kind: Kind) -> str:
        """A pod's record does not keep the version of its owner."""
        if kind not in self._versions:
            if len(self._versions) >= _MOST_KINDS:
                self._versions.clear()
            found = None
            with suppress(KubeError, TimeoutError):  # a pod can name any API, a broken one included
                found = await asyncio.wait_for(Discovery(self._client).resolve(kind.group, kind.name), 1)
            self._versions[kind] = f"{kind.group}/{found.version if found else 'v1'}".removeprefix("/")
        return self._versions[kind]

    def _report(self, problem: str) -> None:
        if problem != self._last_problem:
            self._last_problem = problem
            log(logging.WARNING, "an Event was not written", error=problem)
