"""Reads pods' Events. The server scans all of a namespace's for any query, so a backlog shares one."""

import asyncio
import time
from collections import defaultdict, deque
from typing import NamedTuple

import msgspec

from controller.archive.formats import PodEvent
from controller.kube.answers import parse
from controller.kube.client import Client
from controller.kube.listing import Query, list_pages
from controller.kube.resources import EVENTS
from policies.base.times import Timestamp
from policies.records.base import Wire
from policies.records.pod import Pod

_MOST_EVENTS = 100
# A shared list serves the pods that were waiting by this long after it began.
_SERVES_FOR = 5.0

_ByPod = dict[str, deque[PodEvent]]


class _Subject(Wire):
    uid: str = ""


class _Series(Wire):
    count: int = 1
    last_observed_time: Timestamp | None = None


class _Event(Wire):
    involved_object: _Subject = msgspec.field(default_factory=_Subject)
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 1
    last_timestamp: Timestamp | None = None
    event_time: Timestamp | None = None
    series: _Series | None = None

    def slim(self) -> PodEvent:
        series = self.series or _Series(self.count, self.last_timestamp or self.event_time)
        return PodEvent(self.type, self.reason, self.message, series.count, series.last_observed_time)


class _Shared(NamedTuple):
    began: float
    listing: asyncio.Task[_ByPod]


class EventReader:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._shared: dict[str, _Shared] = {}

    async def of(self, pod: Pod, asked: float, *, backlog: bool) -> list[PodEvent]:
        """`asked` is monotonic."""
        shared = self._shared.get(pod.namespace)
        if shared is None or shared.began + _SERVES_FOR < asked or _failed(shared.listing):
            if not backlog:
                return list((await self._list(pod.namespace, f"involvedObject.uid={pod.uid}"))[pod.uid])
            listing = asyncio.create_task(self._list(pod.namespace, "involvedObject.kind=Pod"), name="events")
            shared = self._shared[pod.namespace] = _Shared(time.monotonic(), listing)
        return list((await shared.listing).get(pod.uid, ()))

    def forget(self, namespace: str) -> None:
        self._shared.pop(namespace, None)

    async def _list(self, namespace: str, selector: str) -> _ByPod:
        found: _ByPod = defaultdict(lambda: deque(maxlen=_MOST_EVENTS))
        async for page in list_pages(self._client, EVENTS, namespace, Query(field_selector=selector)):
            for event in (parse(item, _Event) for item in page.items):
                found[event.involved_object.uid].append(event.slim())
        return found


def with_expired(current: list[PodEvent], stored: list[PodEvent]) -> list[PodEvent]:
    """The server keeps an Event for about an hour."""
    seen = {(each.reason, each.message) for each in current}
    return [*(each for each in stored if (each.reason, each.message) not in seen), *current][-_MOST_EVENTS:]


def _failed(task: asyncio.Task[_ByPod]) -> bool:
    return task.done() and (task.cancelled() or task.exception() is not None)
