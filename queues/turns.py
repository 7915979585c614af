"""A line in which groups take turns, so that a large one does not keep a small one waiting."""

from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Turns(Generic[T]):
    def __init__(self) -> None:
        self._groups = OrderedDict[Hashable, deque[T]]()
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, group: Hashable, item: T) -> None:
        self._groups.setdefault(group, deque()).append(item)
        self._size += 1

    def pop(self) -> T:
        group = next(iter(self._groups))
        self._groups.move_to_end(group)
        return self._take(group, deque.popleft)

    def shed(self) -> None:
        """Drops the newest item of the largest group."""
        self._take(max(self._groups, key=lambda group: len(self._groups[group])), deque.pop)

    def _take(self, group: Hashable, end: Callable[[deque[T]], T]) -> T:
        item = end(self._groups[group])
        self._size -= 1
        if not self._groups[group]:
            del self._groups[group]
        return item
