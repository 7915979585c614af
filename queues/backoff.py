"""Exponential backoff for each key."""

from typing import Generic

from queues.turns import K


class Backoff(Generic[K]):
    def __init__(self, base: float, cap: float) -> None:
        self._base = base
        self._cap = cap
        self._next: dict[K, float] = {}

    def next(self, key: K) -> float:
        """Counts a failure, and returns the wait after it."""
        delay = min(self._next.get(key, self._base), self._cap)
        self._next[key] = 2 * delay
        return delay

    def forget(self, key: K) -> None:
        self._next.pop(key, None)
