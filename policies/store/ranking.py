"""The newest N pods of each owner, kept up pod by pod so that a drain of thousands stays linear."""

import heapq
from collections.abc import Callable, Iterable

from policies.records.base import Record
from policies.records.pod import Pod


def _age_order(pod: Pod) -> tuple[float, float, str]:
    """Creation times are whole seconds, so ties are common."""
    return pod.created, pod.ended or 0.0, pod.key


class Ranking:
    def __init__(
        self, size: int, members: Callable[[], Iterable[Record]], counts: Callable[[Pod], bool]
    ) -> None:
        self._size, self._members, self._counts = size, members, counts
        self.top: dict[str, tuple[float, float, str]] = {}
        self.refill()

    def _counted(self, record: Record | None) -> Pod | None:
        return record if isinstance(record, Pod) and self._counts(record) else None

    def refill(self) -> set[str]:
        """Returns the keys that entered or left the top, as `update` does."""
        before = self.top
        pods = filter(None, map(self._counted, self._members()))
        self.top = {order[2]: order for order in heapq.nlargest(self._size, map(_age_order, pods))}
        return before.keys() ^ self.top.keys()

    def update(self, key: str, member: Record | None) -> set[str]:
        """`member` is what now stands under `key` in this group."""
        pod = self._counted(member)
        if key in self.top:
            if pod and _age_order(pod) == self.top[key]:
                return set()
            if pod is None and len(self.top) < self._size:  # nobody is waiting below
                del self.top[key]
                return {key}
            return self.refill()
        if pod is None:
            return set()
        self.top[key] = _age_order(pod)
        if len(self.top) <= self._size:
            return {key}
        oldest = min(self.top.values())[2]
        del self.top[oldest]
        return {key} ^ {oldest}
