"""How many keys may be in flight, and whose turn it is when a seat is free.

A group that is alone may fill every seat. So that one whose work hangs cannot keep them, a key that has
stalled lends its seat to the groups whose work is quick.
"""

import math
import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic

from queues.alarm import EPSILON, Alarm, now
from queues.turns import K

# Far above a healthy request's time, and short enough to wait out.
STALLED_AFTER = 0.5


@dataclass(slots=True)
class _Share:
    in_flight: int = 0
    # What it may have in flight on lent seats: one, and one more for each quick key since its last stall.
    credit: int = 1


_NEWCOMER = _Share()


class Seats(Generic[K]):
    def __init__(self, on_stall: Callable[[], None]) -> None:
        self.limit: Callable[[], int] = lambda: sys.maxsize  # of keys in flight that have not stalled
        self.ceiling = sys.maxsize  # of all keys in flight
        self._shares: dict[Hashable, _Share] = {}
        self._seated: OrderedDict[K, tuple[float, _Share]] = OrderedDict()  # with when each will stall
        self._in_flight = 0
        self._alarm = Alarm(on_stall)

    def neediest(self, groups: Iterable[Hashable]) -> tuple[float, Hashable]:
        """The first with the fewest in flight among those that may start a key, after that number.

        The number is infinite if none may. `on_stall` is then called when that can have changed.
        """
        fewest, chosen, limit = math.inf, None, self.limit()
        lent = self._in_flight >= limit
        if lent and self._still_seated() >= limit:
            return fewest, chosen
        for group in groups:
            share = self._shares.get(group, _NEWCOMER)
            # No group takes more than it leaves, so that many can hang before the ceiling is reached.
            if share.in_flight < fewest and not (
                lent and share.in_flight >= min(share.credit, self.ceiling - self._in_flight, limit)
            ):
                fewest, chosen = share.in_flight, group
                if not fewest:
                    break
        return fewest, chosen

    def take(self, group: Hashable, key: K, time: float) -> None:
        share = self._shares.get(group) or self._shares.setdefault(group, _Share())
        share.in_flight += 1
        self._in_flight += 1
        self._seated[key] = time + STALLED_AFTER, share

    def leave(self, group: Hashable, key: K, took: float, *, has_more: bool) -> None:
        share = self._shares[group]
        self._seated.pop(key, None)
        share.in_flight -= 1
        self._in_flight -= 1
        share.credit = share.credit + 1 if took < STALLED_AFTER else 1
        if not (share.in_flight or has_more):
            del self._shares[group]

    def _still_seated(self) -> int:
        time = now() + EPSILON
        while self._seated:
            stalls, share = next(iter(self._seated.values()))
            if stalls > time:
                self._alarm.ring_by(stalls)
                break
            self._seated.popitem(last=False)
            share.credit = 1
        return len(self._seated)
