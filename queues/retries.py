"""Retries that slow down for a failing key, and for many keys of one group failing together."""

from collections import OrderedDict
from collections.abc import Hashable

from queues.backoff import Backoff
from queues.bucket import TokenBucket
from queues.delays import DelayingQueue
from queues.turns import GroupOf, K, one_group
from queues.workqueue import Observer

# client-go's figures, but for the cap: 1,000 s is too long to stay idle after an outage.
_BASE, _CAP = 0.005, 300.0
_RATE, _BURST = 10, 100


class RetryingQueue(DelayingQueue[K]):
    def __init__(self, observer: Observer | None = None, group_of: GroupOf[K] = one_group) -> None:
        super().__init__(observer, group_of)
        self._backoff: Backoff[K] = Backoff(_BASE, _CAP)
        self._buckets: OrderedDict[Hashable, TokenBucket] = OrderedDict()  # by group, the last used last

    def retry(self, key: K) -> float:
        """Sets the key's timer after a failure, and returns the delay."""
        delay = max(self._backoff.next(key), self._bucket_of(self._group_of(key)).reserve(at_most=_CAP))
        self.add_after(key, delay)
        if self._observer is not None:
            self._observer.retried()
        return delay

    def forget(self, key: K) -> None:
        """Resets the key's backoff. Its timer stays."""
        self._backoff.forget(key)

    def _bucket_of(self, group: Hashable) -> TokenBucket:
        while self._buckets and next(iter(self._buckets.values())).full:
            self._buckets.popitem(last=False)
        bucket = self._buckets.setdefault(group, TokenBucket(_RATE, _BURST))
        self._buckets.move_to_end(group)
        return bucket
