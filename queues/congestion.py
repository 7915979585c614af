"""Finds how many requests at once a server accepts, from those that it rejects as too many."""

from queues.alarm import now

# One more is tried after this many successes, so about one request in this many is rejected.
PROBE_EVERY = 50
_FIRST_REST, _LONGEST_REST = 0.005, 2.0


class CongestionWindow:
    def __init__(self, most: int) -> None:
        self.size = self._most = most
        self._successes = 0
        self._rest = self._rests_until = 0.0

    def accepted(self) -> None:
        self._rest = self._rests_until = 0.0
        self._successes += 1
        if self._successes >= PROBE_EVERY:
            self._successes, self.size = 0, min(self.size + 1, self._most)

    def rejected(self) -> None:
        """Each rejection is one request too many. If even one at a time is, rests come between them."""
        self._successes = 0
        if self.size > 1:
            self.size -= 1
        elif not self.rest():
            self._rest = min(2 * self._rest or _FIRST_REST, _LONGEST_REST)
            self._rests_until = now() + self._rest

    def rest(self) -> float:
        """How long to wait before the next request."""
        return self._rests_until and max(0.0, self._rests_until - now())
