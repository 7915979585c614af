"""A line in which groups take turns, and each group's keys keep their order."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

GroupOf = Callable[[K], Hashable]


def one_group(_: object) -> None:
    return None


class Turns(Generic[K]):
    """Each key can carry a time."""

    __slots__ = ("groups", "size")

    def __init__(self) -> None:
        # In the order of their turns. None is empty.
        self.groups: OrderedDict[Hashable, OrderedDict[K, float]] = OrderedDict()
        self.size = 0

    def has(self, group: Hashable, key: K) -> bool:
        return key in self.groups.get(group, ())

    def append(self, group: Hashable, key: K, time: float = 0.0) -> None:
        """The key must not be in the line."""
        keys = self.groups.get(group)
        if keys is None:
            keys = self.groups[group] = OrderedDict()
        keys[key] = time
        self.size += 1

    def prepend(self, group: Hashable, key: K) -> None:
        self.append(group, key)
        self.groups[group].move_to_end(key, last=False)
        self.groups.move_to_end(group, last=False)

    def remove(self, group: Hashable, key: K) -> float:
        keys = self.groups[group]
        if len(keys) == 1:
            del self.groups[group]
        self.size -= 1
        return keys.pop(key)

    def pop_from(self, group: Hashable) -> tuple[K, float]:
        """The group's first key. The group goes to the back."""
        self.groups.move_to_end(group)
        key = next(iter(self.groups[group]))
        return key, self.remove(group, key)

    def pop(self) -> K:
        return self.pop_from(next(iter(self.groups)))[0]
