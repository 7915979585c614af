"""A deduplicating queue of keys with two priorities, in which groups take turns.

One key is never with two workers. The next key is of the group with the fewest in flight; among equals,
urgent keys come first.
"""

import asyncio
import math
from collections import deque
from collections.abc import Hashable
from typing import Generic, Protocol

from queues.alarm import now
from queues.seats import Seats
from queues.turns import GroupOf, K, Turns, one_group

# After this many urgent keys in a row, one comes from the backlog.
URGENT_RUN = 9


class ShutDown(Exception):
    """The queue hands out no more keys."""


class Observer(Protocol):
    def added(self) -> None: ...
    def started(self, waited: float) -> None: ...
    def finished(self, took: float) -> None: ...
    def retried(self) -> None: ...


class WorkQueue(Generic[K]):
    def __init__(self, observer: Observer | None = None, group_of: GroupOf[K] = one_group) -> None:
        self._observer, self._group_of = observer, group_of
        self.seats: Seats[K] = Seats(self._offer)
        # A key is in at most one of these three. Each holds the time at which it got there.
        self._urgent: Turns[K] = Turns()
        self._backlog: Turns[K] = Turns()
        self._in_flight: dict[K, tuple[float, bool]] = {}
        # Keys in flight that were added again: when, and whether urgently.
        self._again: dict[K, tuple[float, bool]] = {}
        self._getters: deque[asyncio.Future[None]] = deque()
        self._urgent_run = 0
        self._shut_down = False

    def __len__(self) -> int:
        return self._urgent.size + self._backlog.size

    @property
    def idle(self) -> bool:
        return not (len(self) or self._in_flight)

    def add(self, key: K, *, urgent: bool = True) -> None:
        group = self._group_of(key)
        if self._shut_down or self._urgent.has(group, key):
            return
        if self._backlog.has(group, key):
            if urgent:
                self._urgent.append(group, key, self._backlog.remove(group, key))
            return
        if key in self._again:
            if urgent:
                self._again[key] = (self._again[key][0], True)
            return
        if key in self._in_flight:
            self._again[key] = (now(), urgent)
        else:
            self._push(group, key, now(), urgent)
        if self._observer is not None:
            self._observer.added()

    async def get(self) -> K:
        while (turn := self._next_turn()) is None:
            if self._shut_down:
                raise ShutDown
            await self._wait()
        group, urgent = turn
        self._urgent_run = self._urgent_run + 1 if urgent and self._backlog.size else 0
        key, added = (self._urgent if urgent else self._backlog).pop_from(group)
        started = now()
        self._in_flight[key] = (started, urgent)
        self.seats.take(group, key, started)
        self._offer()
        if self._observer is not None:
            self._observer.started(started - added)
        return key

    def done(self, key: K) -> None:
        """No other worker is woken for the seat: the caller is to `get` again."""
        group, took = self._group_of(key), now() - self._in_flight.pop(key)[0]
        if key in self._again:
            self._push(group, key, *self._again.pop(key))
        has_more = group in self._urgent.groups or group in self._backlog.groups
        self.seats.leave(group, key, took, has_more=has_more)
        if self._observer is not None:
            self._observer.finished(took)

    def is_urgent(self, key: K) -> bool:
        """Whether this key in flight was handed out as urgent."""
        return self._in_flight[key][1]

    def in_flight_seconds(self) -> list[float]:
        return [now() - started for started, _ in self._in_flight.values()]

    def shut_down(self) -> None:
        """Drops the ready keys too: level-triggered work is found again at the next start."""
        self._shut_down = True
        self._urgent, self._backlog = Turns(), Turns()
        self._again.clear()
        while self._getters:
            self._wake_one()

    def _next_turn(self) -> tuple[Hashable, bool] | None:
        """The group that may start a key now, and whether that is an urgent one."""
        fewest, turn = math.inf, None
        for urgent in (True, False) if self._urgent_run < URGENT_RUN else (False, True):
            if fewest and (groups := (self._urgent if urgent else self._backlog).groups):
                in_flight, group = self.seats.neediest(groups)
                if in_flight < fewest:
                    fewest, turn = in_flight, (group, urgent)
        return turn

    def _push(self, group: Hashable, key: K, added: float, urgent: bool) -> None:
        line = self._urgent if urgent else self._backlog
        waited = group in line.groups
        line.append(group, key, added)
        if not waited:
            self._offer()

    def _offer(self) -> None:
        """Wakes one worker if a key can start. That one wakes the next."""
        if self._getters and self._next_turn():
            self._wake_one()

    def _wake_one(self) -> None:
        while self._getters:
            getter = self._getters.popleft()
            if not getter.done():
                getter.set_result(None)
                return

    async def _wait(self) -> None:
        getter = asyncio.get_running_loop().create_future()
        self._getters.append(getter)
        try:
            await getter
        except asyncio.CancelledError:
            if getter in self._getters:
                self._getters.remove(getter)
            else:
                self._wake_one()  # it may have been woken for a key
            raise
