"""The state record: one ConfigMap, so that a restart, a new leader or the next `--once` gets no fresh start.

Anyone who can write it can only hold podsweep back. Every later release must read every version.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec.structs import replace

from policies.base import names
from policies.decision.outage import SETTLING
from policies.formats.policy.load import load_policy
from policies.records.base import Json, Kind, Object, Record, Source
from policies.spec.policy import Policy
from policies.store.cluster import EvictionHistory

VERSION = "1"
# For all workloads' evictions. It keeps the record well below a ConfigMap's 1 MiB.
_EVICTIONS_BYTES = 256 << 10
_WORKLOAD_BYTES = 16 << 10
# Removals are counted in this many slots a window, each at its slot's end.
_SLOTS = 64
_MOST_REMOVALS = 1_000_000  # each is held in memory
_SKEW = 60.0  # a time further ahead than this comes from a wrong clock

_Second = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Window(msgspec.Struct, frozen=True):
    """The removals that still count against one bucket of `limits`."""

    bucket: tuple[str, str, str]
    removals: dict[_Second, Annotated[int, msgspec.Meta(ge=1)]]  # by time


class Braked(msgspec.Struct, frozen=True):
    hash: str
    count: int


class StoredState(msgspec.Struct, frozen=True, omit_defaults=True):
    policy: str | None = None  # the last that was accepted, as text; it is compared with, and never run
    braked: Braked | None = None  # the policy that the widening brake holds
    outage: float | None = 0.0  # when the last outage ended; None while it lasts
    windows: tuple[Window, ...] = ()
    evictions: dict[str, EvictionHistory] = {}  # by workload, oldest first
    provisional: str | None = None  # the last policy put in force while a namespace could not be counted

    def is_ahead(self, now: float, window: float) -> bool:
        """Whether it has a time that no podsweep with a right clock would have stored by `now`."""
        times = (
            (self.outage or 0.0) - SETTLING,
            *(each.at for each in self.evictions.values()),
            *(at - window for each in self.windows for at in each.removals),
        )
        return max(times) > now + _SKEW

    def last_outage(self, now: float) -> float:
        """As `Outage.until`."""
        return math.inf if self.outage is None else min(self.outage, now + SETTLING)

    def last_evictions(self, now: float) -> dict[str, EvictionHistory]:
        return {name: replace(each, at=min(each.at, now)) for name, each in self.evictions.items()}


class StateRecord(Record, frozen=True, gc=False):
    state: StoredState
    accepted: Policy | None
    problem: str | None = None  # why `state` or `accepted` is missing
    newer: bool = False  # it must not be overwritten
    provisional: Policy | None = None


class _ConfigMap(Object):
    data: dict[str, str] | None = None


@lru_cache(maxsize=2)
def _policy(text: str) -> Policy:
    return load_policy(text.encode(), "its policy")


def _state(text: str) -> StoredState:
    state = msgspec.json.decode(text, type=StoredState)
    removals = sum(sum(window.removals.values()) for window in state.windows)
    if removals > _MOST_REMOVALS or any(each.strikes < 0 for each in state.evictions.values()):
        raise ValueError("a count is out of range")
    return state


def _parse(raw: Json) -> StateRecord:
    wire = msgspec.json.decode(raw, type=_ConfigMap)
    data, identity = wire.data or {}, wire.metadata.record()
    version = data.get("version", "")
    if version.isascii() and version.isdecimal() and version != VERSION:
        problem = f"it has format {version[:20]}, which only a newer podsweep can read"
        return StateRecord(*identity, StoredState(), None, problem, newer=True)
    state = StoredState()  # the counts stand even if the policy cannot be read, as after a downgrade
    try:
        state = _state(data.get("state", ""))
        accepted, provisional = (
            None if text is None else _policy(text) for text in (state.policy, state.provisional)
        )
        return StateRecord(*identity, state, accepted, provisional=provisional)
    except (ValueError, OverflowError, RecursionError) as error:
        return StateRecord(*identity, state, None, f"it is damaged: {error}")


STATE_RECORDS = Source(
    Kind("", "ConfigMap"), _parse, label_selector=names.STATE, own_state=True, optional=True
)


def state_name(instance: str) -> str:
    return f"{instance}-state"


def state_config_map(instance: str, state: StoredState, version: str) -> dict[str, object]:
    """The object to create or, given the `version` that it replaces, to put."""
    labels = {names.MARKED: instance, names.STATE: "true"}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": state_name(instance), "resourceVersion": version, "labels": labels},
        "data": {"version": VERSION, "state": msgspec.json.encode(state).decode()},
    }


def newest_that_fit(evictions: dict[str, EvictionHistory]) -> dict[str, EvictionHistory]:
    """Oldest first, as given. Tenants choose the sizes, so no workload gets more than a small share."""
    kept, room = [], _EVICTIONS_BYTES
    for entry in reversed(evictions.items()):
        if (size := len(msgspec.json.encode(entry))) <= _WORKLOAD_BYTES:
            if (room := room - size) < 0:
                break
            kept.append(entry)
    return dict(reversed(kept))


def in_slots(times: Iterable[float], window: float) -> Counter[int]:
    """Rounded up, so that a removal counts for a little longer and never for less."""
    slot = math.ceil(window / _SLOTS)
    return Counter(math.ceil(at / slot) * slot for at in times)
