"""The cached records of one source, with the indexes that decisions have asked for."""

from collections.abc import Callable, Collection, Hashable

from policies.base.causes import Cause
from policies.records.base import Oversized, OwnerRef, Record, Source
from policies.records.pod import Pod
from policies.store.topics import Bucket, Identified, Named, Part, Topic

# The bucket that a record belongs in, if any. Must be the same object, or an equal one, on each use.
Index = Callable[[Record], Hashable | None]


# An owner's namespace and UID. A UID alone is not enough: a reference can be copied into another namespace.
OwnerKey = tuple[str, str]


def by_owner(record: Record) -> OwnerKey | None:
    return (record.namespace, record.owners[0].uid) if record.owners else None


def replicas(pod: Record) -> tuple[str, OwnerRef] | None:
    """An index of each direct owner's pods that have not finished and are not being deleted."""
    active = isinstance(pod, Pod) and not (pod.finished or pod.terminating)
    return (pod.namespace, pod.owner) if active and pod.owner else None


def by_namespace(record: Record) -> str:
    return record.namespace


def oversized(record: Record) -> str | None:
    return record.namespace if isinstance(record, Oversized) else None


class Table:
    def __init__(self, source: Source[Record]) -> None:
        self.source = source
        self.records: dict[str, Record] = {}
        # None only while the records are whole and current.
        self.doubt: tuple[Cause, str] | None = (Cause.SYNCING, f"the {source.kind} cache is not synced yet")
        # The same for each namespace that has a watch of its own.
        self.doubts: dict[str, tuple[Cause, str] | None] = {}
        self.served = True  # False once the cluster is known to have no such kind
        self.used = True  # set by each read, so that a table nobody reads can be given up
        self._indexes: dict[Index, dict[Hashable, set[str]]] = {}

    def doubt_in(self, namespace: str) -> tuple[Cause, str] | None:
        return self.doubt and self.doubts.get(namespace, self.doubt)

    @property
    def syncing(self) -> bool:
        """Whether waiting may yet bring more of it."""
        return self.doubt is not None and self.doubt[0] is Cause.SYNCING

    def keys_in(self, index: Index, bucket: Hashable) -> Collection[str]:
        """An index is built by its first use, and kept up from then on."""
        buckets = self._indexes.get(index)
        if buckets is None:
            buckets = self._indexes[index] = {}
            for record in self.records.values():
                if (found := index(record)) is not None:
                    buckets.setdefault(found, set()).add(record.key)
        return buckets.get(bucket, ())

    def swap(self, key: str, new: Record | None) -> list[Topic]:
        """Stores `new`, or drops the key, and returns the topics that this changes."""
        old = self.records.get(key)
        if new is None:
            self.records.pop(key, None)
        else:
            self.records[key] = new
            if old is not None and type(old) is type(new) and (parts := new.parts_changed(old)) is not None:
                return [Part(new.uid, name) for name in parts]
        topics: list[Topic] = [
            Named(self.source, key),
            *{Identified(each.uid) for each in (old, new) if each},
        ]
        for index, buckets in self._indexes.items():
            left, joined = index(old) if old else None, index(new) if new else None
            if joined is not None:
                buckets.setdefault(joined, set()).add(key)
                topics.append(Bucket(self.source, index, joined))
            if left is not None and left != joined:
                buckets[left].discard(key)
                if not buckets[left]:
                    del buckets[left]
                topics.append(Bucket(self.source, index, left))
        return topics
