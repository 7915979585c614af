"""What every record has, and how one kind of object is turned into records."""

import re
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Generic, NamedTuple, Protocol, Self, TypeVar, cast
from weakref import WeakValueDictionary

import msgspec

from policies.base.names import KEEP
from policies.base.selectors import LONGEST_ANNOTATION
from policies.base.times import Timestamp
from policies.records.depth import Json as Json
from policies.records.depth import at_any_depth

H = TypeVar("H", bound=Hashable)
T = TypeVar("T")
# Work that can cost far more than its input's size. It pauses every few milliseconds, and returns its result.
Steps = Generator[None, None, T]


class _Share(Protocol):
    def __call__(self, value: H, /) -> H: ...


@lru_cache(maxsize=1 << 14, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


# Equal values become one object. Bounded, unlike `sys.intern`, whose strings Python 3.12 never frees.
share: _Share = _first_seen  # type: ignore[assignment]


class Kind(NamedTuple):
    """Equal whatever the case of the name: Kubernetes also resolves a reference whose kind is in lower case.

    So compare kinds, or ask `is_named`; `name` is for showing.
    """

    group: str
    name: str

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Kind):
            return NotImplemented
        return self.group == other.group and self.name.lower() == other.name.lower()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.group, self.name.lower()))

    @property
    def plural(self) -> str:
        """The resource's name by Kubernetes' own guess, which is right for every built-in kind."""
        return re.sub("([^aeiou])y$", r"\1ie", re.sub("(s|x|z|ch|sh)$", r"\1e", self.name.lower())) + "s"

    def is_named(self, *names: str) -> bool:
        return self.name.lower() in map(str.lower, names)

    def __str__(self) -> str:
        return f"{self.name}.{self.group}" if self.group else self.name

    @classmethod
    @lru_cache(maxsize=256)  # not `share`, which would give every reference the first spelling seen
    def of(cls, api_version: str, name: str) -> Self:
        return cls(api_version.rpartition("/")[0], name)


class OwnerRef(msgspec.Struct, frozen=True, gc=False):
    kind: Kind
    name: str
    uid: str
    controller: bool = True

    def __str__(self) -> str:
        return f"{self.kind.name}/{self.name}"


class Record(msgspec.Struct, frozen=True, gc=False):
    key: str  # "namespace/name", or "/name" for a cluster-scoped object
    namespace: str
    uid: str
    version: str
    terminating: bool
    owners: tuple[OwnerRef, ...]  # the controlling owner comes first

    @property
    def name(self) -> str:
        return self.key[len(self.namespace) + 1 :]

    @property
    def owner(self) -> OwnerRef | None:
        return self.owners[0] if self.owners else None

    def parts_changed(self, old: Self) -> Iterable[Hashable] | None:
        """The names of its parts that differ from `old`; None if all its readers must look again."""
        return () if msgspec.structs.replace(self, version=old.version) == old else None


class Labelled(Record, frozen=True, gc=False):
    labels: Mapping[str, str]
    annotations: Mapping[str, str]

    @property
    def kept(self) -> bool:
        return self.labels.get(KEEP, "false") != "false" or self.annotations.get(KEEP, "false") != "false"


class Unreadable(Record, frozen=True, gc=False):
    """Stands in for an object that did not decode, so that it is held and stops no other."""

    problem: str


class Oversized(Unreadable, frozen=True, gc=False):
    """Stands in for an object whose record there is no room for."""


class Wire(msgspec.Struct, rename="camel", gc=False):
    """The part of an object's JSON that podsweep reads."""


class _WireOwner(Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None

    def record(self) -> OwnerRef:
        return OwnerRef(Kind.of(self.api_version, self.kind), self.name, self.uid, bool(self.controller))


_NULL = msgspec.Raw(b"null")
_decode_owners = msgspec.json.Decoder(list[_WireOwner] | None).decode
_decode_labels = msgspec.json.Decoder(dict[str, str] | None).decode
_NOTHING: Mapping[str, str] = {}
# No selector can hold a value this long, so it equals none.
_LONG_VALUE = "." * (LONGEST_ANNOTATION + 1)


@lru_cache(maxsize=256)
def _owners(raw: bytes) -> tuple[OwnerRef, ...]:
    refs = sorted(_decode_owners(raw) or (), key=lambda ref: not ref.controller)
    return share(tuple(ref.record() for ref in refs))


@lru_cache(maxsize=256)
def _labels(raw: bytes) -> Mapping[str, str]:
    return {share(key): share(value) for key, value in (_decode_labels(raw) or _NOTHING).items()}


def forget_shared() -> None:
    """The caches are bounded by count, so whoever decodes without end bounds their bytes with this."""
    for cache in (_first_seen, _owners, _labels, Kind.of):
        cache.cache_clear()


class Identity(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class Meta(Identity):
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None
    deletion_grace_period_seconds: int | None = None
    finalizers: tuple[str, ...] | None = None
    annotations: dict[str, str] | None = None
    # Left as JSON: the pods of one owner repeat them, and so share one decoded copy.
    labels: msgspec.Raw = _NULL
    owner_references: msgspec.Raw = _NULL

    def record(self) -> tuple[str, str, str, str, bool, tuple[OwnerRef, ...]]:
        """The fields of `Record`."""
        return (
            f"{self.namespace}/{self.name}",
            share(self.namespace),
            self.uid,
            self.resource_version,
            self.deletion_timestamp is not None,
            _owners(bytes(self.owner_references)),
        )

    def label_map(self) -> Mapping[str, str]:
        return _labels(bytes(self.labels))

    def annotation_map(self, whole: str = "") -> Mapping[str, str]:
        """Long values are dropped, but for the key `whole`."""
        if not self.annotations:
            return _NOTHING
        return {
            share(key): share(value) if len(value) <= LONGEST_ANNOTATION or key == whole else _LONG_VALUE
            for key, value in self.annotations.items()
        }


class Object(Wire):
    metadata: Meta


class _Identified(Wire):
    metadata: Identity


class WireCondition(Wire):
    type: str = ""
    status: str = ""
    reason: str | None = None
    last_transition_time: Timestamp | None = None


decode_object = msgspec.json.Decoder(Object).decode
_decode_identified = msgspec.json.Decoder(_Identified).decode


def decode_identity(raw: Json) -> Identity:
    """Reads of any object what names it. Blank if not even that is there."""
    try:
        return at_any_depth(_decode_identified, raw).metadata
    except ValueError:
        return Identity()


R_co = TypeVar("R_co", bound=Record, covariant=True)


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Source(Generic[R_co]):
    """One way of reading one kind. Nothing is listed or watched until a decision asks for it."""

    kind: Kind
    parse: Callable[[Json], R_co | Steps[R_co]]  # raises ValueError, though not from its steps
    label_selector: str = ""
    metadata_only: bool = False
    own_state: bool = False  # lives in podsweep's state namespace, not beside the pods
    optional: bool = False  # being unable to read it is no failure

    def decode(self, raw: Json) -> R_co | Unreadable:
        found = self.begin(raw)
        if not isinstance(found, Generator):
            return found
        try:
            while True:
                next(found)
        except StopIteration as end:
            return cast("R_co", end.value)

    def begin(self, raw: Json) -> R_co | Unreadable | Steps[R_co]:
        """The record, or the steps that are left to make it."""
        try:
            return at_any_depth(self.parse, raw)
        except (ValueError, OverflowError, RecursionError) as error:
            who = decode_identity(raw)
            key = f"{who.namespace}/{who.name}"
            return Unreadable(key, who.namespace, who.uid, who.resource_version, False, (), str(error))


def one_per_kind(make: Callable[[Kind], Source[R_co]]) -> Callable[[Kind], Source[R_co]]:
    """Remembers each source only while it is in use, as a pod can name any kind as its owner."""
    in_use = WeakValueDictionary[Kind, Source[R_co]]()
    return wraps(make)(lambda kind: in_use.get(kind) or in_use.setdefault(kind, make(kind)))
