"""YAML dumps, from libyaml's events, so that only one object at a time exists as Python values."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import orjson
import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from policies.base.text import quoted
from policies.formats.documents import line_of, syntax_problem
from policies.formats.dumps.lists import NOT_A_DUMP, TRUNCATED, BadItem, Document, Found, objects_in
from policies.formats.errors import DumpError
from policies.records.base import Kind

DEEPEST = 200
# Aliases may add this much to a dump, or as much as the dump's own size if that is more.
MOST_EXPANSION = 16 << 20

# kubectl quotes text that looks like something else. People and other tools do not, so these stay text.
_TEXT_MAPS = frozenset({"labels", "annotations", "matchLabels", "nodeSelector", "data"})
_TEXT_KEYS = frozenset({"name", "namespace", "uid", "resourceVersion", "nodeName", "status", "reason"})
_TEXT_KEYS |= {"values", "key", "claimName", "storageClassName"}
_NULLS = ("", "~", "null", "Null", "NULL")
_WORDS: dict[str, bool | None] = dict.fromkeys(_NULLS)
_WORDS |= dict.fromkeys(("true", "True", "TRUE"), True) | dict.fromkeys(("false", "False", "FALSE"), False)
_is_integer = re.compile(r"0|-?[1-9][0-9]{0,17}").fullmatch
_decode = msgspec.json.Decoder(Document).decode


class _Stream:
    def __init__(self, data: bytes, source: str) -> None:
        self._next: Any = yaml.CBaseLoader(data).get_event
        self._source = source
        self._anchors: dict[str, tuple[object, int]] = {}  # with the size that each stands for
        self._expanded, self._allowed = 0, max(MOST_EXPANSION, len(data))

    def _refusal(self, event: yaml.Event, cause: str) -> DumpError:
        return DumpError(self._source, line_of(event), cause)

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise self._refusal(event, f"the alias {quoted(event.anchor)} has no anchor before it")
        value, size = self._anchors[event.anchor]
        self._expanded += size
        if self._expanded > self._allowed:
            raise self._refusal(event, f"its aliases expand it by more than {self._allowed >> 20} MiB")
        return value

    def _key(self, event: Any, seen: dict[str, Any]) -> str:
        if type(event) is not ScalarEvent:
            raise self._refusal(event, "a key must be text")
        if event.value in seen:
            cause = f"the key {quoted(event.value)} is repeated; put a line `---` between joined dumps"
            raise self._refusal(event, cause)
        return event.value

    def _value(self, event: Any, key: str, depth: int, in_text_map: bool = False) -> Any:
        kind = type(event)
        if kind is ScalarEvent:
            value = event.value
            if not event.style and not event.tag:
                if in_text_map:
                    value = "" if value in _NULLS else value
                elif key in _TEXT_KEYS:
                    value = None if value in _NULLS else value
                elif value in _WORDS:
                    value = _WORDS[value]
                elif value[0] <= "9" and _is_integer(value):
                    value = int(value)
            if event.anchor:
                self._anchors[event.anchor] = value, len(event.value) + 1
            return value
        if kind is AliasEvent:
            return self._alias(event)
        if depth > DEEPEST:
            raise self._refusal(event, f"it is nested more than {DEEPEST} levels deep")
        before, following = self._expanded, self._next
        if kind is MappingStartEvent:
            value, texts = {}, key in _TEXT_MAPS
            while type(last := following()) is not MappingEndEvent:
                name = self._key(last, value)
                value[name] = self._value(following(), name, depth + 1, texts)
            if "<<" in value:
                value = _merged(value)
        else:
            value = []
            while type(last := following()) is not SequenceEndEvent:
                value.append(self._value(last, key, depth + 1))
        if event.anchor:
            size = last.end_mark.index - event.start_mark.index + self._expanded - before
            self._anchors[event.anchor] = value, size
        return value

    def _json(self, value: object, event: yaml.Event) -> bytes:
        try:
            return orjson.dumps(value)
        except TypeError:  # aliases can nest what is shallow as written
            raise self._refusal(event, f"it is nested more than {DEEPEST} levels deep") from None

    def _items(self, untyped: list[tuple[msgspec.Raw, yaml.Event]]) -> Iterator[Found]:
        """An item that does not say what it is must wait for the list's `kind`, which comes last."""
        while type(event := self._next()) is not SequenceEndEvent:
            item = self._value(event, "", 2)
            match item:
                case {"apiVersion": str(version), "kind": str(kind)} if version and kind:
                    yield Kind.of(version, kind), self._json(item, event)
                case _:
                    untyped.append((msgspec.Raw(self._json(item, event)), event))

    def _document(self, first: Any) -> Iterator[Found]:
        top: dict[str, Any] = {}
        untyped: list[tuple[msgspec.Raw, yaml.Event]] = []
        last = first
        if type(first) is yaml.SequenceStartEvent:
            yield from self._items(untyped)
            top = {"kind": "List", "items": None}
        elif type(first) is MappingStartEvent:
            while type(last := self._next()) is not MappingEndEvent:
                key, event = self._key(last, top), self._next()
                if key == "items" and type(event) is yaml.SequenceStartEvent:
                    yield from self._items(untyped)
                    top[key] = None
                else:
                    top[key] = self._value(event, key, 1)
        try:
            document = _decode(whole := self._json(top, first))
            if untyped:
                document.items = [raw for raw, _ in untyped]
            found = list(objects_in(document, whole))
        except BadItem as error:
            raise self._refusal(untyped[error.index][1], str(error)) from None
        except msgspec.ValidationError:
            raise self._refusal(first, NOT_A_DUMP) from None
        except ValueError as error:
            raise self._refusal(last if TRUNCATED in str(error) else first, str(error)) from None
        # YAML has no closing mark, but every pod has a phase, and kubectl writes that near the end.
        if document.kind == "Pod" and not (
            isinstance(status := top.get("status"), dict) and "phase" in status
        ):
            raise self._refusal(last, f"{TRUNCATED}, or is a manifest: the pod has no `status.phase`")
        yield from found

    def objects(self) -> Iterator[Found]:
        empty = True
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                first = self._next()
                if type(first) is not ScalarEvent or first.value not in _NULLS:
                    empty = False
                    yield from self._document(first)
        if empty:
            raise DumpError(self._source, 1, "the dump is empty; did kubectl fail?")


def _merged(mapping: dict[str, Any]) -> dict[str, Any]:
    bases = mapping.pop("<<")
    for base in bases if isinstance(bases, list) else [bases]:
        if isinstance(base, dict):
            mapping = base | mapping
    return mapping


def read_yaml(data: bytes, source: str) -> Iterator[Found]:
    """Raises UnicodeDecodeError for what is not UTF-8."""
    try:
        yield from _Stream(data, source).objects()
    except yaml.YAMLError as error:
        text = data.decode()
        line, cause = syntax_problem(error, text)
        if line >= text.count("\n"):
            cause += "; is the dump truncated?"
        raise DumpError(source, line, cause) from None
