"""Sliding-window limits, with a line of keys that wait for room. Groups take turns in it."""

from bisect import bisect_left
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple

from queues.alarm import EPSILON, Alarm, now
from queues.turns import GroupOf, K, Turns, one_group

# How long a woken key has to use its slot before the next key is woken for it.
GRACE = 1.0


class Limit(NamedTuple):
    bucket: Hashable
    allowed: int
    window: float


class Receipt(NamedTuple):
    taken: float
    buckets: tuple[Hashable, ...]


class _Bucket(Generic[K]):
    def __init__(self, limit: Limit, review: Callable[["_Bucket[K]"], None]) -> None:
        self.limit = limit  # the latest seen
        self.history: deque[float] = deque()
        self.parked: Turns[K] = Turns()
        # Keys woken within the grace period, with its end.
        self.woken: OrderedDict[K, float] = OrderedDict()
        # Slots that woken keys have yet to use; never more than there are woken keys.
        self.promised = 0
        self.alarm = Alarm(lambda: review(self))

    def room(self) -> int:
        expired = now() - self.limit.window + EPSILON
        while self.history and self.history[0] <= expired:
            self.history.popleft()
        return self.limit.allowed - len(self.history)


class Quota(Generic[K]):
    """A bucket follows the limit that last named it, and keeps its history when that changes."""

    def __init__(self, wake: Callable[[K], None], group_of: GroupOf[K] = one_group) -> None:
        self._wake, self._group_of = wake, group_of
        self._buckets: dict[Hashable, _Bucket[K]] = {}
        self._places: dict[K, _Bucket[K]] = {}  # where each key is parked, or was just woken from
        self._called: set[K] = (
            set()
        )  # woken, and neither parked nor unparked since: however slow, not in line

    def blocking(self, limits: Sequence[Limit], key: K | None = None) -> Limit | None:
        """The first limit that is full, or whose room is for the keys that have waited longer."""
        rooms = [self._room(limit, in_turn=key in self._called) for limit in limits]
        return next((limit for limit, room in zip(limits, rooms, strict=True) if room <= 0), None)

    def take(self, limits: Sequence[Limit]) -> Receipt:
        """Uses a slot of each limit. Ask `blocking` first, with no await in between."""
        taken = now()
        for limit in limits:
            bucket = self._bucket(limit)
            bucket.history.append(taken)
            bucket.promised = max(0, bucket.promised - 1)
            bucket.alarm.ring_by(taken + limit.window)
        return Receipt(taken, tuple(limit.bucket for limit in limits))

    def refund(self, receipt: Receipt) -> None:
        """Gives back slots that were not used. Once for each receipt."""
        for name in receipt.buckets:
            if bucket := self._buckets.get(name):
                index = bisect_left(bucket.history, receipt.taken)
                if index < len(bucket.history) and bucket.history[index] == receipt.taken:
                    del bucket.history[index]
                    bucket.alarm.ring_by(now())

    def used(self) -> Iterator[tuple[Limit, list[float]]]:
        """Each limit that has slots in use, with how long ago those were taken."""
        for bucket in self._buckets.values():
            if bucket.room() < bucket.limit.allowed:
                yield bucket.limit, [now() - taken for taken in bucket.history]

    def backfill(self, limit: Limit, ages: Iterable[float]) -> None:
        """Counts slots that another process took this long ago."""
        bucket = self._bucket(limit)
        bucket.history = deque(sorted([*bucket.history, *(now() - age for age in ages)]))
        bucket.alarm.ring_by(now())

    def park(self, key: K, limit: Limit) -> None:
        """Has the key woken when this limit has room. A key waits at one bucket, and keeps its turn there."""
        bucket, group = self._bucket(limit), self._group_of(key)
        if bucket.parked.has(group, key):
            return
        previous = self._places.get(key)
        if previous and previous.woken.pop(key, None) is not None:
            previous.promised = max(0, previous.promised - 1)
            previous.alarm.ring_by(now())
        self.unpark(key)
        self._places[key] = bucket
        (bucket.parked.prepend if previous is bucket else bucket.parked.append)(group, key)
        bucket.alarm.ring_by(now())

    def unpark(self, key: K) -> None:
        """The key has had its turn, or wants none."""
        self._called.discard(key)
        bucket = self._places.get(key)
        if bucket and bucket.parked.has(group := self._group_of(key), key):
            bucket.parked.remove(group, key)
            del self._places[key]
            if not bucket.parked.size:
                bucket.alarm.ring_by(now())

    def _room(self, limit: Limit, *, in_turn: bool) -> int:
        if limit.bucket not in self._buckets:
            return limit.allowed
        bucket = self._bucket(limit)
        return bucket.room() - (0 if in_turn else bucket.promised + bucket.parked.size)

    def _bucket(self, limit: Limit) -> _Bucket[K]:
        bucket = self._buckets.get(limit.bucket)
        if bucket is None:
            bucket = self._buckets[limit.bucket] = _Bucket(limit, self._review)
        elif bucket.limit != limit:
            bucket.limit = limit
            bucket.alarm.ring_by(now())
        return bucket

    def _review(self, bucket: _Bucket[K]) -> None:
        """Wakes as many keys as there is room for, and sets the time to look again."""
        time = now()
        while bucket.woken and next(iter(bucket.woken.values())) <= time + EPSILON:
            del self._places[bucket.woken.popitem(last=False)[0]]
        bucket.promised = min(bucket.promised, len(bucket.woken))
        count = min(bucket.room() - bucket.promised, bucket.parked.size)
        keys = [bucket.parked.pop() for _ in range(count)]
        self._called.update(keys)
        bucket.woken.update(dict.fromkeys(keys, time + GRACE))
        bucket.promised += len(keys)
        if bucket.woken:
            bucket.alarm.ring_by(next(iter(bucket.woken.values())))
        if bucket.history:
            bucket.alarm.ring_by(bucket.history[0 if bucket.parked.size else -1] + bucket.limit.window)
        if not (bucket.history or bucket.parked.size or bucket.woken):
            del self._buckets[bucket.limit.bucket]
        for key in keys:
            self._wake(key)
