"""The newest N objects of each group, kept up one by one so that a drain of thousands stays linear."""

import heapq
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from policies.records.base import Labelled, Record
from policies.records.marks import Markable


class ByLabels(msgspec.Struct, frozen=True):
    """An index by namespace and the values of these labels. It leaves out objects that lack one of them."""

    keys: tuple[str, ...]

    def __call__(self, record: Record) -> tuple[str, ...] | None:
        if not (isinstance(record, Labelled) and all(key in record.labels for key in self.keys)):
            return None
        return record.namespace, *(record.labels[key] for key in self.keys)


def _age_order(record: Markable) -> tuple[float, float, str]:
    """Creation times are whole seconds, so ties are common. The end breaks them, where a record has one."""
    return record.created, getattr(record, "ended", None) or 0.0, record.key


class Ranking:
    def __init__(
        self, size: int, members: Callable[[], Iterable[Record]], counts: Callable[[Any], bool]
    ) -> None:
        self._size, self._members, self._counts = size, members, counts
        self.top: dict[str, tuple[float, float, str]] = {}
        self.refill()

    def _counted(self, record: Record | None) -> Markable | None:
        return record if isinstance(record, Markable) and self._counts(record) else None

    def refill(self) -> set[str]:
        """Returns the keys that entered or left the top, as `update` does."""
        before = self.top
        counted = filter(None, map(self._counted, self._members()))
        self.top = {order[2]: order for order in heapq.nlargest(self._size, map(_age_order, counted))}
        return before.keys() ^ self.top.keys()

    def update(self, key: str, member: Record | None) -> set[str]:
        """`member` is what now stands under `key` in this group."""
        record = self._counted(member)
        if key in self.top:
            if record and _age_order(record) == self.top[key]:
                return set()
            if record is None and len(self.top) < self._size:  # nobody is waiting below
                del self.top[key]
                return {key}
            return self.refill()
        if record is None:
            return set()
        self.top[key] = _age_order(record)
        if len(self.top) <= self._size:
            return {key}
        oldest = min(self.top.values())[2]
        del self.top[oldest]
        return {key} ^ {oldest}
