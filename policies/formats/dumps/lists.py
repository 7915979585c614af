"""The objects in one document, be that a List, a typed list, a single object or a watch event."""

from collections.abc import Iterator

import msgspec
import orjson

from policies.base.text import quoted
from policies.records.base import Json, Kind

TRUNCATED = "the dump is truncated"
NOT_A_DUMP = "this is no Kubernetes object; write the dump with `kubectl get -o json` or `-o yaml`"

Found = tuple[Kind, Json]


class Deleted(bytes):
    """The last state of an object that a watch saw deleted."""


class _Meta(msgspec.Struct, gc=False):
    name: str | None = None
    more: str | None = msgspec.field(default=None, name="continue")


class _Typed(msgspec.Struct, rename="camel", gc=False):
    api_version: str | None = None
    kind: str | None = None
    # Those of a watch event. Objects have fields of these names too, which may hold anything.
    event: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="type")
    subject: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="object")

    @property
    def is_event(self) -> bool:
        return bool(self.subject) and not self.kind


class Document(_Typed):
    metadata: _Meta | None = None
    items: list[msgspec.Raw] | msgspec.UnsetType | None = msgspec.UNSET


class BadItem(ValueError):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


_decode_typed = msgspec.json.Decoder(_Typed).decode


def _typed(raw: Json) -> _Typed:
    try:
        return _decode_typed(raw)
    except ValueError:
        raise ValueError(NOT_A_DUMP) from None


def _watched(event: _Typed) -> Iterator[Found]:
    match bytes(event.event):
        case b'"ADDED"' | b'"MODIFIED"' | b'"DELETED"' as what:
            if not ((own := _typed(event.subject)).kind and own.api_version):
                raise ValueError("this watch event's object lacks `apiVersion` or `kind`")
            yield (
                Kind.of(own.api_version, own.kind),
                Deleted(event.subject) if what == b'"DELETED"' else event.subject,
            )
        case b'"BOOKMARK"':
            pass
        case b'"ERROR"':
            raise ValueError("the watch failed here, so later changes are missing; dump again")
        case b"":
            raise ValueError(f"{TRUNCATED}: this watch event has no `type`")
        case _:
            raise ValueError(NOT_A_DUMP)


def _item(raw: Json, own: _Typed, listed: _Typed) -> Found:
    version, kind = own.api_version or listed.api_version, own.kind or listed.kind
    if not version or not kind:
        raise ValueError(f"this item has no `{'apiVersion' if kind else 'kind'}`, and its list names none")
    if not own.api_version:  # some records depend on the version
        body = bytes(raw)[:-1].rstrip()
        raw = b'%s%s"apiVersion":%s}' % (body, b"" if body == b"{" else b",", orjson.dumps(version))
    return Kind.of(version, kind), raw


def objects_in(document: Document, whole: Json) -> Iterator[Found]:
    """Raises BadItem for one item, and ValueError for the document."""
    kind, meta = document.kind or "", document.metadata or _Meta()
    if document.is_event:
        yield from _watched(document)
        return
    if not kind.endswith("List") or meta.name:
        if document.items is not msgspec.UNSET and not meta.name:
            raise ValueError(f"{TRUNCATED}: it has `items`, but not the `kind: List` that follows them")
        if meta.name and not kind:
            raise ValueError(
                f"the object {quoted(meta.name)} has no `kind`, as when it is taken out of its list; "
                "give the whole list, or what `kubectl get -o json` writes"
            )
        if kind in ("Status", "Table") or not (kind or document.api_version):
            raise ValueError(NOT_A_DUMP)
        if not (kind and document.api_version and meta.name):
            raise ValueError(f"{TRUNCATED}, or this object lacks `apiVersion`, `kind` or `metadata.name`")
        yield Kind.of(document.api_version, kind), whole
        return
    if meta.more:
        raise ValueError(f"{TRUNCATED}: it is one page of a longer list, as `metadata.continue` shows")
    if document.items is msgspec.UNSET:
        raise ValueError(f"{TRUNCATED}: the list has no `items`")
    # A plain List's own version says nothing of its items.
    listed = _Typed() if kind == "List" else _Typed(document.api_version, kind.removesuffix("List"))
    for index, raw in enumerate(document.items or ()):
        try:
            if (own := _typed(raw)).is_event:
                yield from _watched(own)
            else:
                yield _item(raw, own, listed)
        except ValueError as error:
            raise BadItem(index, str(error)) from None
