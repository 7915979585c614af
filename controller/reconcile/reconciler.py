"""What every reconciler does alike.

A key goes through two queues. Judging is quick and does no I/O, so timers and counts stay right however
long the backlog of writes is. A key that needs a write goes on to the writers, which decide it again.
In both, namespaces take turns.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from controller.cache.cache import Cache
from controller.kube.errors import KubeError, Withheld
from controller.logs import logger
from controller.reconcile.lines import Lines
from controller.reconcile.subscriptions import Subscriptions
from controller.reconcile.writer import Waiter, Writer
from controller.telemetry.metrics import Metrics
from policies.records.base import Record, Source
from policies.store.topics import Topic
from policies.store.view import View
from queues.retries import RetryingQueue
from queues.workers import work

K = TypeVar("K", bound=Hashable)

# More keys than this, woken at once, are a backlog: they yield to fresh events, and to the event loop.
_CROWD = 500
# Timers run on a monotonic clock, and due times on the wall's. A long wait is checked against it.
_LONGEST_SLEEP = 6 * 3600.0


class Reconciler(ABC, Generic[K]):
    def __init__(self, name: str, workers: int, cache: Cache, writer: Writer, metrics: Metrics) -> None:
        self.name, self._workers, self._cache, self._writer = name, workers, cache, writer
        self._errors = metrics.errors
        self.judging: RetryingQueue[K] = metrics.queue(name, self.namespace_of)
        self.writing: RetryingQueue[K] = metrics.queue(f"{name}-writes", self.namespace_of)
        # Keys whose write has to be tried again: `--once` waits for them.
        self.unsettled: set[K] = set()
        self.given_up: dict[K, str] = {}  # keys whose write keeps failing, and why; `run` goes on trying
        self._subscriptions = Subscriptions[K]()
        self._lines = Lines[K](lambda key: self.wake(key, urgent=True))
        self._crowd = deque[K]()
        # Their readers join the crowd once it has gone in, so that a topic's many changes are one wake.
        self._crowded_topics: set[Topic] = set()
        cache.readers.append(self)

    @staticmethod
    @abstractmethod
    def namespace_of(key: K) -> str: ...

    @abstractmethod
    def changed(self, source: Source[Record], key: str, *, urgent: bool) -> None:
        """A record came, went or changed. Keys that only read it are woken anyway."""

    @abstractmethod
    def policy_changed(self) -> None:
        """Requires the sources that the policy needs at once, and wakes every key."""

    @abstractmethod
    def judge(self, key: K) -> bool:
        """Decides, calls `follow`, and says whether a write is to be made now."""

    @abstractmethod
    async def write(self, key: K) -> None:
        """Decides again, and makes the write. Raising has the key retried, with a backoff that
        `writing.forget(key)` resets."""

    def follow(self, key: K, view: View, delay: float | None, *, keeps_place: bool = False) -> None:
        """Has the key judged again after `delay`, or when anything that was read changes.

        With `keeps_place` it is about to use its turn, so the next in line is not woken yet.
        """
        self._cache.supply(view)
        first = self._lines.stand(key, view.lines, keeps_place=keeps_place)
        self._subscriptions.replace(key, view.reads if first else view.own_reads())
        if delay is None:
            self.judging.cancel(key)
        else:
            self.judging.add_after(key, min(delay, _LONGEST_SLEEP))

    def waiter(self, key: K) -> Waiter:
        return Waiter(self.wake, key, self.namespace_of(key))

    def failures(self) -> Iterator[str]:
        """Why `--once` has not done all that it should."""
        if failed := self.given_up or dict.fromkeys(self.unsettled, "it did not go through in time"):
            key, why = next(iter(failed.items()))
            yield f"{len(failed)} write(s) to {self.name} failed, such as for {key}: {why}"

    def settle(self, key: K) -> None:
        self.unsettled.discard(key)
        self.given_up.pop(key, None)

    def forget(self, key: K) -> None:
        self._subscriptions.replace(key, ())
        self.settle(key)
        self._lines.stand(key, ())
        self._writer.unpark(self.waiter(key))
        for queue in (self.judging, self.writing):
            queue.cancel(key)
            queue.forget(key)

    def wake(self, key: K, *, urgent: bool) -> None:
        self.judging.add(key, urgent=urgent)

    def wake_all(self, keys: Collection[K], *, urgent: bool = False) -> None:
        if len(keys) <= _CROWD:
            for key in keys:
                self.judging.add(key, urgent=urgent)
            return
        if not self._crowd:
            asyncio.get_running_loop().call_soon(self._admit_crowd)
        self._crowd.extend(keys)

    def announce(self, topics: Iterable[Topic], *, urgent: bool) -> None:
        for topic in topics:
            readers = self._subscriptions.readers(topic)
            if len(readers) > _CROWD and self._crowd:
                self._crowded_topics.add(topic)
            elif readers:
                self.wake_all(readers, urgent=urgent)

    def reads(self, topic: Topic) -> bool:
        return bool(self._subscriptions.readers(topic))

    @property
    def judged(self) -> bool:
        return self.judging.idle and not self._crowd

    @property
    def idle(self) -> bool:
        return self.judged and self.writing.idle

    async def run(self) -> None:
        await asyncio.gather(
            work(self.judging, self._judge, workers=1, name=self.name, on_error=self._failed),
            work(
                self.writing,
                self._write,
                workers=self._workers,
                name=f"{self.name}-writer",
                on_error=self._failed,
                window=self._writer.window,
            ),
        )

    def shut_down(self) -> None:
        self.judging.shut_down()
        self.writing.shut_down()

    def _admit_crowd(self) -> None:
        for _ in range(min(len(self._crowd), 4 * _CROWD)):
            self.judging.add(self._crowd.popleft(), urgent=False)
        while self._crowded_topics and not self._crowd:
            self._crowd.extend(self._subscriptions.readers(self._crowded_topics.pop()))
        if self._crowd:
            asyncio.get_running_loop().call_soon(self._admit_crowd)

    async def _judge(self, key: K) -> None:
        if self.judge(key):
            self.writing.add(key, urgent=self.judging.is_urgent(key))
        self.judging.forget(key)

    async def _write(self, key: K) -> None:
        try:
            await self.write(key)
        except Withheld:
            self.wake(key, urgent=self.writing.is_urgent(key))

    def _count(self, error: Exception) -> None:
        self._errors.labels(self.name, type(error).__name__).inc()

    def _failed(self, key: K, error: Exception) -> None:
        self.unsettled.add(key)
        self._lines.stand(key, ())
        self._count(error)
        fields = {"fields": {"queue": self.name, "key": str(key), "error": str(error)}}
        if isinstance(error, KubeError):
            logger.log(logging.WARNING, "will retry", extra=fields)
        else:
            logger.error("unexpected error; will retry", extra=fields, exc_info=error)
