"""Keys that one answer holds together, such as replicas that wait for a sibling to be Ready.

Only the first in a line follows that answer. When it leaves, the next is woken. So an event that leaves
them held costs one decision, however many they are.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Generic

from policies.records.base import share
from queues.turns import K


class Lines(Generic[K]):
    def __init__(self, wake: Callable[[K], None]) -> None:
        self._wake = wake
        self._keys: dict[Hashable, OrderedDict[K, None]] = {}
        self._lines: dict[K, tuple[Hashable, ...]] = {}

    def stand(self, key: K, lines: Sequence[Hashable], *, keeps_place: bool = False) -> bool:
        """Has the key in these lines and, unless it `keeps_place`, no others. True if it is first in any."""
        old = self._lines.pop(key, ())
        if not (old or lines):
            return False
        new = tuple(dict.fromkeys((*lines, *old) if keeps_place else lines))
        for line in old:
            if line not in new:
                self._leave(key, line)
        for line in new:
            self._keys.setdefault(line, OrderedDict())[key] = None
        if new:
            self._lines[key] = share(new)
        return any(self._first(line) == key for line in new)

    def _first(self, line: Hashable) -> K:
        return next(iter(self._keys[line]))

    def _leave(self, key: K, line: Hashable) -> None:
        was_first = self._first(line) == key
        del self._keys[line][key]
        if not self._keys[line]:
            del self._keys[line]
        elif was_first:
            self._wake(self._first(line))
