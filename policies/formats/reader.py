"""YAML nodes to typed values. The wanted type says what a scalar means, so `no` and `1.10` can be text."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import yaml
from msgspec import inspect

from policies.base.durations import parse_duration
from policies.base.selectors import Requirement, Selector
from policies.base.text import near_miss, quoted, suggestion
from policies.formats.documents import is_null, line_of
from policies.formats.errors import PolicyError
from policies.spec.problems import Path

T = TypeVar("T")


class Entry(NamedTuple):
    key: yaml.Node
    value: yaml.Node


# Given a Struct's entries, names the keys whose null stands for `{}`. It may refuse a null instead.
Nulls = Callable[[type, Mapping[str, Entry], str], Collection[str]]

_MERGE = "tag:yaml.org,2002:merge"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# No leading zero: YAML's two versions disagree on whether that is octal.
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,17})(?:\.0+)?")
# The cluster's selectors may gain fields, but in a file an unknown key is a filter that was lost.
_CLOSED = (Selector, Requirement)

type_info = cache(inspect.type_info)


def entries(node: yaml.Node, source: str, what: str = "this") -> dict[str, Entry]:
    """A mapping by key, with its merge keys (`<<`) applied. A repeated key is refused."""
    if not isinstance(node, yaml.MappingNode):
        raise PolicyError(source, line_of(node), f"{what} must be a mapping of keys, not {_shown(node)}")
    own: dict[str, Entry] = {}
    merged: dict[str, Entry] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise PolicyError(source, line_of(key), "a key must be text; is a {{ template }} left unfilled?")
        if first := own.get(key.value):
            cause = f"the key {quoted(key.value)} is repeated; it is also on line {line_of(first.key)}"
            raise PolicyError(source, line_of(key), cause)
        own[key.value] = Entry(key, value)
        if key.tag == _MERGE:
            for base in reversed(value.value if isinstance(value, yaml.SequenceNode) else [value]):
                merged.update(entries(base, source, "what `<<` merges"))
    return merged | {name: entry for name, entry in own.items() if entry.key.tag != _MERGE}


def line_at(node: yaml.Node, path: Path, source: str) -> int:
    """The line of what `path` leads to, or of as much of it as the file has."""
    line = line_of(node)
    for step in path:
        if isinstance(step, int) and isinstance(node, yaml.SequenceNode):
            node = node.value[step]
            line = line_of(node)
        elif isinstance(node, yaml.MappingNode) and (entry := entries(node, source).get(str(step))):
            node, line = entry.value, line_of(entry.key)
        else:
            break
    return line


def _shown(node: yaml.Node) -> str:
    if isinstance(node, yaml.ScalarNode):
        return "empty" if is_null(node) else quoted(node.value)
    return "a list" if isinstance(node, yaml.SequenceNode) else "a mapping"


def choices(info: inspect.Type) -> list[inspect.Type]:
    if isinstance(info, inspect.Metadata) and not is_duration(info):
        return choices(info.type)
    if isinstance(info, inspect.UnionType):
        return [choice for member in info.types for choice in choices(member)]
    return [] if isinstance(info, inspect.NoneType) else [info]


def is_duration(info: inspect.Type) -> bool:
    return isinstance(info, inspect.Metadata) and "duration" in (info.extra or ())


def extra(field: inspect.Field) -> Mapping[str, Any]:
    """What `doc()` was told of the field."""
    return (field.type.extra if isinstance(field.type, inspect.Metadata) else None) or {}


def _keys(info: inspect.Type) -> list[str]:
    structs = (choice for choice in choices(info) if isinstance(choice, inspect.StructType))
    return [field.encode_name for struct in structs for field in struct.fields]


def _fits(node: yaml.Node, info: inspect.Type) -> bool:
    if isinstance(info, inspect.StructType | inspect.DictType):
        return isinstance(node, yaml.MappingNode)
    if isinstance(info, inspect.VarTupleType):
        return isinstance(node, yaml.SequenceNode)
    if isinstance(info, inspect.IntType):
        return isinstance(node, yaml.ScalarNode) and not node.style and bool(_INTEGER.fullmatch(node.value))
    return isinstance(node, yaml.ScalarNode)


def _scalar(text: str, info: inspect.Type, what: str) -> object:
    """Raises ValueError with the cause."""
    match info:
        case inspect.StrType():
            return text
        case inspect.LiteralType(values=values):
            words = {str(value): value for value in values}
            if words.keys() >= {"True", "False"} and text in ("true", "false"):
                text = text.title()  # a tool that rewrites YAML turns a bare True into this
            if text not in words:
                raise ValueError(f"{what} cannot be {quoted(text)}; {suggestion(text, words)}")
            return words[text]
        case inspect.BoolType():
            if text.lower() not in _BOOLEANS:
                raise ValueError(f"{what} must be true or false, not {quoted(text)}")
            return _BOOLEANS[text.lower()]
        case inspect.IntType(ge=least, le=most):
            if not _INTEGER.fullmatch(text):
                raise ValueError(f"{what} must be a whole number such as 10, not {quoted(text)}")
            number = int(text.partition(".")[0])
            if least is not None and number < least:
                raise ValueError(f"{what} must be at least {least}, not {text}")
            if most is not None and number > most:
                raise ValueError(f"{what} must be at most {most}, not {text}")
            return number
    if not is_duration(info):
        raise TypeError(f"{info} cannot be read from YAML")
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ValueError(f"{what}: {error}") from None


class _Reader(NamedTuple):
    source: str
    nulls: Nulls | None

    def refusal(self, node: yaml.Node, cause: str) -> PolicyError:
        return PolicyError(self.source, line_of(node), cause)

    def value(self, node: yaml.Node, wanted: inspect.Type, what: str, outer: Collection[str] = ()) -> object:
        """`outer` has the keys of the Struct around this value."""
        options = choices(wanted)
        info = next((choice for choice in options if _fits(node, choice)), options[-1])
        if isinstance(info, inspect.CustomType) and info.cls is yaml.Node:
            return node
        if is_null(node):
            fix = (
                f'put quotes around "{node.value}" if it is text' if node.value else "fill it in or remove it"
            )
            raise self.refusal(node, f"{what} has no value; {fix}")
        if isinstance(info, inspect.StructType):
            return self.struct(node, info, what, outer)
        if isinstance(info, inspect.DictType):
            found = entries(node, self.source, what).items()
            return {k: self.value(e.value, info.value_type, f"{quoted(k)} in {what}") for k, e in found}
        if isinstance(info, inspect.VarTupleType):
            if not isinstance(node, yaml.SequenceNode):
                raise self.refusal(node, f"{what} must be a list such as [a, b], not {_shown(node)}")
            return tuple(
                self.value(item, info.item_type, f"an entry of {what}", outer) for item in node.value
            )
        if not isinstance(node, yaml.ScalarNode):
            raise self.refusal(node, f"{what} must be a single value, not {_shown(node)}")
        try:
            return _scalar(node.value, info, what)
        except ValueError as error:
            raise self.refusal(node, str(error)) from None

    def field(self, node: yaml.Node, field: inspect.Field, outer: Collection[str]) -> object:
        what, scalar = f"`{field.encode_name}`", extra(field).get("scalar")
        if scalar is None:
            return self.value(node, field.type, what, outer)
        text = self.value(node, inspect.StrType(), what)
        try:
            return scalar.parse(text)
        except ValueError as error:
            raise self.refusal(node, f"{what} {error}") from None

    def struct(self, node: yaml.Node, info: inspect.StructType, what: str, outer: Collection[str]) -> object:
        fields = {field.encode_name: field for field in info.fields}
        if isinstance(node, yaml.SequenceNode) and fields:
            raise self.refusal(node, f"{what} takes keys ({', '.join(fields)}), not a list")
        found = entries(node, self.source, what)
        if info.forbid_unknown_fields or info.cls in _CLOSED:
            for key, entry in found.items():
                if key not in fields:
                    advice = _advice(key, fields, found, outer)
                    raise self.refusal(entry.key, f"unknown key {quoted(key)} in {what}; {advice}")
        empty = self.nulls(info.cls, found, self.source) if self.nulls else ()
        values: dict[str, object] = {}
        for key, (_, value) in found.items():
            if key in empty:
                value = yaml.MappingNode("", [], value.start_mark, value.end_mark)
            if (field := fields.get(key)) and (field.required or not is_null(value)):
                values[field.name] = self.field(value, field, fields)
        for key, field in fields.items():
            if field.required and key not in found:
                raise self.refusal(node, f"{what} needs `{key}`")
        return info.cls(**values)


def _advice(
    key: str, fields: Mapping[str, inspect.Field], written: Iterable[str], outer: Collection[str]
) -> str:
    homes = [name for name in written if name in fields and key in _keys(fields[name].type)]
    if homes:
        return f"indent it under `{'` or `'.join(homes)}`"
    if key in outer:
        return "it belongs one level further out"
    if homes := [name for name, field in fields.items() if key in _keys(field.type)]:
        return f"it belongs under `{'` or `'.join(homes)}`"
    if "matchLabels" in fields and not near_miss(key, fields):
        return "labels go under `matchLabels`, indented"
    return suggestion(key, fields)


def read(
    node: yaml.Node, wanted: type[T], source: str, *, what: str = "the document", nulls: Nulls | None = None
) -> T:
    """Reads Structs, tuples, dicts, unions and scalars. Raises PolicyError.

    A field of type `yaml.Node` gets its node as it is. A key whose value is null counts as absent.
    """
    return cast(T, _Reader(source, nulls).value(node, type_info(cast(Any, wanted)), what))
