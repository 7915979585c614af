"""The memory of a gang, and the ConfigMap that stores it. Every later release must read every version."""

import hashlib
from enum import StrEnum
from typing import NamedTuple

import msgspec

from policies.base import names
from policies.base.causes import Cause, Doubt
from policies.gangs.settings import GangKind
from policies.gangs.shape import GangKey
from policies.records.base import Json, Kind, Object, Record, Source
from policies.store.cluster import Cluster
from policies.store.mark_memory import REAL
from policies.store.topics import Named, Topic
from policies.store.view import View

VERSION = "1"


class State(StrEnum):
    WAITING = "Waiting"  # not seen healthy yet
    ARMED = "Armed"
    BREACHED = "Breached"
    TERMINATING = "Terminating"
    SPENT = "Spent"  # not healthy for long enough since it was terminated


class _Part(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    pass


class Life(_Part, frozen=True, gc=False):
    """One unit's state. Instants are seconds since the epoch."""

    state: State = State.WAITING
    since: float | None = None  # Armed and Spent: healthy since. Breached and Terminating: broken since.
    due: float | None = None  # None while no termination is coming
    strikes: int = 0
    incarnation: frozenset[str] = frozenset()
    finishing: bool = False  # a member has succeeded, so one that is missing may have too
    victims: frozenset[str] = frozenset()
    confirmed_until: float = 0.0  # victims are deleted only before this
    healed: float | None = None  # Breached: back at its minimum since, but not yet for `stableFor`
    probation: float = 0.0  # Armed: a crash before this shows that its first health was only a flicker
    # When it fell short, where that is only reported. Spent, or Breached by what may be a scale-in.
    short_since: float | None = None
    archived: bool = False  # Terminating: the archive had every victim when it began


class GangRecord(_Part, frozen=True, gc=False):
    kind: GangKind
    namespace: str
    name: str
    part: str
    rule: str
    owner: str  # its UID
    revision: frozenset[str]
    units: dict[str, Life]  # those that have nothing to remember are left out
    empty_since: float | None = None

    @property
    def gang(self) -> GangKey:
        return GangKey(self.kind, self.namespace, self.name, self.part)


class Stored(Record, frozen=True, gc=False):
    format: str
    record: GangRecord | None  # None if it is damaged, or of another format


class _ConfigMap(Object):
    data: dict[str, str] | None = None


def _parse(raw: Json) -> Stored:
    wire = msgspec.json.decode(raw, type=_ConfigMap)
    data = wire.data or {}
    version = data.get("version", VERSION)
    try:
        record = msgspec.json.decode(data.get("gang", ""), type=GangRecord) if version == VERSION else None
    except msgspec.DecodeError:
        record = None
    return Stored(*wire.metadata.record(), version, record)


RECORDS = Source(Kind("", "ConfigMap"), _parse, label_selector=names.GANG, own_state=True)
# Never watched: it holds what must not be written, each entry with the version of the ConfigMap it overlays.
_UNWRITTEN = Source(RECORDS.kind, _parse)


def config_map_name(instance: str, key: GangKey) -> str:
    identity = msgspec.json.encode([instance, key.kind, key.namespace, key.name, key.part])
    return f"podsweep-gang-{hashlib.sha256(identity).hexdigest()[:32]}"


def config_map(instance: str, record: GangRecord, version: str) -> dict[str, object]:
    """The object to create or, given the `version` that it replaces, to put."""
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": config_map_name(instance, record.gang),
            "resourceVersion": version,
            "labels": {names.MARKED: instance, names.GANG: record.kind},
        },
        "data": {"version": VERSION, "gang": msgspec.json.encode(record, order="deterministic").decode()},
    }


class Memory(NamedTuple):
    record: GangRecord | None
    stored: Stored | None

    @property
    def is_stored(self) -> bool:
        if self.stored is None:
            return self.record is None
        return self.record is not None and self.record == self.stored.record

    def continued_by(self, later: "Memory") -> bool:
        """Whether nobody has stored anything else since."""
        return later.stored == self.stored or later.record == self.record


def _by_name(record: Record) -> str:
    return record.name


def _stored(key: GangKey, view: View) -> Stored | None:
    name, namespace = config_map_name(view.cluster.name, key), view.cluster.state_namespace
    # A dump does not say which namespace is podsweep's.
    if namespace is None:
        return next(view.related(RECORDS, _by_name, name), None)
    return view.find(RECORDS, namespace, name)


def recall(key: GangKey, view: View) -> Memory:
    stored = _stored(key, view) if key.slot == REAL else None
    if stored and stored.format != VERSION:
        raise Doubt(
            Cause.MALFORMED,
            f"its gang's record, ConfigMap {stored.name}, has format {stored.format[:20]!r}, "
            "which only a newer podsweep can read",
        )
    view.reads.append(Named(_UNWRITTEN, repr(key)))
    table = view.cluster.tables.get(_UNWRITTEN)
    unwritten = table.records.get(repr(key)) if table else None
    if isinstance(unwritten, Stored) and unwritten.version == (stored.version if stored else ""):
        return Memory(unwritten.record, stored)
    return Memory(stored.record if stored else None, stored)


def hold_unwritten(cluster: Cluster, key: GangKey, memory: Memory | None) -> list[Topic]:
    """Makes `recall` give this until the ConfigMap changes; None undoes it. Returns the changed topics."""
    if memory is None and _UNWRITTEN not in cluster.tables:
        return []
    table, name = cluster.open(_UNWRITTEN), repr(key)
    table.doubt = None
    entry = None
    if memory is not None:
        base = memory.stored.version if memory.stored else ""
        entry = Stored(name, "", name, base, False, (), VERSION, memory.record)
    return [] if table.records.get(name) == entry else cluster.swap(table, name, entry)
