"""A token bucket."""

import asyncio
import math
from collections.abc import Hashable

from queues.alarm import EPSILON, Alarm, now
from queues.turns import Turns


class TokenBucket:
    """`rate` tokens a second, of which `burst` (at least one) can be saved up. Rate 0 is no limit."""

    def __init__(self, rate: float, burst: float) -> None:
        self._interval = 1 / rate if rate else 0.0
        self._credit = (max(burst, 1) - 1) * self._interval
        self._full_at = -math.inf  # when every token taken so far will have been replaced
        self._takers: Turns[asyncio.Future[None]] = Turns()
        self._alarm = Alarm(self._serve)

    @property
    def full(self) -> bool:
        return self._full_at <= now()

    def reserve(self, at_most: float = math.inf) -> float:
        """Takes a token on credit, and returns the wait before it may be used.

        A longer wait than `at_most` is cut to that and takes no token, which bounds the debt.
        """
        wait = self._wait()
        if wait > at_most:
            return at_most
        self._full_at = max(self._full_at, now()) + self._interval
        return wait

    async def take(self, group: Hashable = None) -> bool:
        """Waits for a token, and says whether it had to. Groups take turns. A cancelled wait takes none."""
        if not self._takers.size and not self._wait():
            self.reserve()
            return False
        taker = asyncio.get_running_loop().create_future()
        self._takers.append(group, taker)
        self._alarm.ring_by(self._full_at - self._credit)
        try:
            await taker
        except asyncio.CancelledError:
            if not taker.cancelled():
                self._full_at -= self._interval
                self._serve()
            raise
        return True

    def _wait(self) -> float:
        wait = self._full_at - self._credit - now()
        return wait if wait > EPSILON else 0.0

    def _serve(self) -> None:
        while self._takers.size:
            if self._wait():
                self._alarm.ring_by(self._full_at - self._credit)
                return
            if not (taker := self._takers.pop()).done():
                self.reserve()
                taker.set_result(None)
