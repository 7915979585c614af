"""Bounds how many keys of one lane are worked at once, without a worker waiting for its turn."""

from collections import Counter
from collections.abc import Callable, Hashable

from queues.turns import Turns


class Lanes:
    def __init__(self, wake: Callable[[str], None]) -> None:
        self._wake = wake
        self._seats: dict[str, Hashable] = {}  # each key's lane
        self._taken = Counter[Hashable]()
        self._waiting: dict[Hashable, Turns[str]] = {}

    def enter(self, key: str, lane: Hashable, width: int, group: Hashable) -> bool:
        """If the lane is full, the key is woken later with a seat. The groups in a lane take turns."""
        if self._seats.get(key) == lane:
            return True
        self.leave(key)
        if self._taken[lane] >= width:
            if not (line := self._waiting.setdefault(lane, Turns())).has(group, key):
                line.append(group, key)
            return False
        self._seats[key] = lane
        self._taken[lane] += 1
        return True

    def leave(self, key: str) -> None:
        """To be called for every key that was woken, whether or not it still has work."""
        if (lane := self._seats.pop(key, None)) is None:
            return
        waiting = self._waiting.get(lane)
        while waiting and waiting.size:
            if (following := waiting.pop()) not in self._seats:
                self._seats[following] = lane
                self._wake(following)
                return
        self._waiting.pop(lane, None)
        self._taken[lane] -= 1
        if not self._taken[lane]:
            del self._taken[lane]
