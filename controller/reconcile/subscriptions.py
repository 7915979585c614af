"""Which keys read which topics, so that an event wakes those keys and no others."""

from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

from policies.records.base import share
from policies.store.topics import Topic

K = TypeVar("K", bound=Hashable)


class Subscriptions(Generic[K]):
    def __init__(self) -> None:
        self._topics: dict[K, tuple[Topic, ...]] = {}
        self._readers: dict[Topic, set[K]] = {}

    def readers(self, topic: Topic) -> Collection[K]:
        return self._readers.get(topic, ())

    def replace(self, key: K, topics: Iterable[Topic]) -> None:
        old, new = self._topics.get(key, ()), tuple(dict.fromkeys(topics))
        if new == old:
            return
        for topic in old:
            readers = self._readers[topic]
            readers.remove(key)
            if not readers:
                del self._readers[topic]
        for topic in new:
            self._readers.setdefault(topic, set()).add(key)
        if new:
            self._topics[key] = share(new)
        else:
            del self._topics[key]
