"""Keys that are added later, by timers that can be moved and cancelled."""

import heapq
import itertools

from queues.alarm import EPSILON, Alarm, now
from queues.turns import GroupOf, K, one_group
from queues.workqueue import Observer, WorkQueue

# Heap entries handled in one turn of the event loop.
BATCH = 500


class DelayingQueue(WorkQueue[K]):
    def __init__(self, observer: Observer | None = None, group_of: GroupOf[K] = one_group) -> None:
        super().__init__(observer, group_of)
        # A heap entry is live only while it is its key's entry in `_timers`.
        self._heap: list[tuple[float, int, K]] = []
        self._timers: dict[K, tuple[float, int, K]] = {}
        self._order = itertools.count()  # breaks ties, so keys are never compared
        self._alarm = Alarm(self._fire)

    def add_after(self, key: K, delay: float) -> None:
        """Replaces the key's timer. The key is added as urgent, at once if there is no delay."""
        if self._shut_down:
            return
        self.cancel(key)
        if delay <= 0:
            self.add(key)
            return
        self._timers[key] = entry = (now() + delay, next(self._order), key)
        heapq.heappush(self._heap, entry)
        self._alarm.ring_by(entry[0])

    def cancel(self, key: K) -> None:
        if self._timers.pop(key, None) and len(self._heap) > 2 * len(self._timers) + 64:
            self._heap = list(self._timers.values())
            heapq.heapify(self._heap)

    def shut_down(self) -> None:
        super().shut_down()
        self._alarm.cancel()
        self._heap.clear()
        self._timers.clear()

    def _fire(self) -> None:
        due = now() + EPSILON
        for _ in range(BATCH):
            if not self._heap or self._heap[0][0] > due:
                break
            entry = heapq.heappop(self._heap)
            key = entry[2]
            if self._timers.get(key) is entry:
                del self._timers[key]
                self.add(key)
        if self._heap:
            self._alarm.ring_by(self._heap[0][0])
