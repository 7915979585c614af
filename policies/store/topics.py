"""What a decision can depend on. It notes each topic that it reads, and is made again when one changes."""

from collections.abc import Callable, Hashable

import msgspec

from policies.base.causes import Cause
from policies.records.base import Record, Source


class Topic(msgspec.Struct, frozen=True, gc=False):
    pass


class Synced(Topic, frozen=True, gc=False):
    """Whether a source's table is whole and current."""

    source: Source[Record]


class Named(Topic, frozen=True, gc=False):
    """Whatever object has this key."""

    source: Source[Record]
    key: str


class Identified(Topic, frozen=True, gc=False):
    """One object, such as an owner."""

    uid: str


class Part(Topic, frozen=True, gc=False):
    """One part of an object, such as a workflow's node."""

    uid: str
    name: Hashable


class Bucket(Topic, frozen=True, gc=False):
    """All the objects for which an index gives this value."""

    source: Source[Record]
    index: Callable[[Record], Hashable | None]
    value: Hashable


class Rank(Topic, frozen=True, gc=False):
    """Whether an object is among its group's newest."""

    key: str


class NodeLease(Topic, frozen=True, gc=False):
    """The last read of a node's Lease."""

    node: str


class LastEviction(Topic, frozen=True, gc=False):
    workload: str


class Braking(Topic, frozen=True, gc=False):
    """Whether a brake holds."""

    brake: Cause


class Archived(Topic, frozen=True, gc=False):
    """Whether the archive has a pod."""

    uid: str


class CaughtUp(Topic, frozen=True, gc=False):
    """The cache has reached the version of an owner that the server had when it was asked."""

    uid: str


class MayWrite(Topic, frozen=True, gc=False):
    """Whether this process may write at all."""
