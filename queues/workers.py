"""A pool of tasks that work a queue."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter

from queues.congestion import CongestionWindow
from queues.retries import RetryingQueue
from queues.turns import K
from queues.workqueue import ShutDown

_SLICE_SECONDS = 0.002
# With the keys that have stalled, up to this many times `workers` are in flight.
OVERCOMMIT = 4


class _Slice:
    """The time that all of a pool's workers together may use in one turn of the event loop.

    It is measured on the real clock: the loop's may stand still within a turn.
    """

    def __init__(self) -> None:
        self._ends: float | None = None

    def spent(self) -> bool:
        if self._ends is None:
            self._ends = perf_counter() + _SLICE_SECONDS
            asyncio.get_running_loop().call_soon(self._renew)
            return False
        return perf_counter() > self._ends

    def _renew(self) -> None:
        self._ends = None


async def work(
    queue: RetryingQueue[K],
    handle: Callable[[K], Awaitable[None]],
    *,
    workers: int,
    name: str,
    on_error: Callable[[K, Exception], None],
    window: CongestionWindow | None = None,
) -> None:
    """Returns once the queue is shut down and the keys in flight are done.

    A key whose handler raises is retried. Resetting its backoff is left to the handler.
    `window` can narrow the number of `workers`.
    """
    time_slice = _Slice()
    queue.seats.limit = lambda: min(workers, window.size) if window else workers
    queue.seats.ceiling = OVERCOMMIT * workers

    async def worker() -> None:
        while True:
            while time_slice.spent():  # noqa: ASYNC110 (waits for the next turn, not for an event)
                await asyncio.sleep(0)
            try:
                key = await queue.get()
            except ShutDown:
                return
            try:
                await handle(key)
            except Exception as error:
                queue.retry(key)
                on_error(key, error)
            finally:
                queue.done(key)

    async with asyncio.TaskGroup() as group:
        for number in range(queue.seats.ceiling):
            group.create_task(worker(), name=f"{name}-{number}")
