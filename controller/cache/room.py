"""Bounds the memory that one namespace's records take, whatever its objects hold."""

from collections import Counter

import msgspec

from policies.records.base import Oversized, Record, forget_shared

# Several times an ordinary pod's weight. A record that is no heavier always has room.
ORDINARY = 32 << 10
# For all that one namespace's records of one source weigh beyond that.
ROOM = 32 << 20
# What Python spends on each value, beside its text.
_PER_VALUE = 64

_encode = msgspec.json.Encoder().encode


def _weight(record: Record) -> int:
    """About the bytes that it would take if it shared nothing."""
    text = _encode(record)
    # One wide character makes every character of its string wide.
    return len(text) * (1 if text.isascii() else 4) + _PER_VALUE * text.count(b",")


class Room:
    def __init__(self) -> None:
        self._excess: dict[str, int] = {}  # by key, of the heavy records alone
        self._taken = Counter[str]()  # by namespace
        self._turned_away: dict[str, dict[str, int]] = {}  # their excess, by namespace and key
        self._decoded = 0  # since the decoders' caches were last emptied

    def admit(self, record: Record) -> Record:
        """The record, or a stand-in if it does not fit. Either takes the place of the last under its key."""
        weight, namespace = _weight(record), record.namespace
        # Light records are worth sharing, and fill the caches far less than their weight says.
        self._decoded += weight if weight <= ORDINARY else 8 * weight
        if self._decoded > ROOM:
            self._decoded = 0
            forget_shared()
        self.release(record)
        if (excess := weight - ORDINARY) <= 0 or not namespace:  # only administrators write the others
            return record
        if self._taken[namespace] + excess > ROOM:
            self._turned_away.setdefault(namespace, {})[record.key] = excess
            why = f"it is very large, and those like it in its namespace fill their {ROOM >> 20} MiB"
            return Oversized(record.key, namespace, record.uid, record.version, False, (), why)
        self._excess[record.key] = excess
        self._taken[namespace] += excess
        return record

    def release(self, record: Record) -> None:
        if excess := self._excess.pop(record.key, 0):
            self._taken -= Counter({record.namespace: excess})
        if (away := self._turned_away.get(record.namespace)) and away.pop(record.key, 0) and not away:
            del self._turned_away[record.namespace]

    def now_fits(self, namespace: str) -> str | None:
        """The key that has been turned away for the longest, once there is room for it."""
        if namespace not in self._turned_away:
            return None
        key, excess = next(iter(self._turned_away[namespace].items()))
        return key if self._taken[namespace] + excess <= ROOM else None
