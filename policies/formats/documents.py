"""Bytes to YAML node trees, within limits on size, depth and what aliases expand to."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

import orjson
import yaml

from policies.base.text import quoted
from policies.formats.errors import PolicyError

LARGEST = 1 << 20
DEEPEST = 40
# Both are counted with every alias written out.
MOST_VALUES = 200_000
MOST_TEXT = 4 * LARGEST
# Each embedded text may expand up to those limits, so their number needs one too.
MOST_EMBEDDED = 8

_TAG = "tag:yaml.org,2002:"
_HARMLESS_TAGS = {None, *(_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map"))}
_SURROGATE_PAIR = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_PASTED = (
    (re.compile(r"^\s*```"), "remove this Markdown fence"),
    (re.compile(r"^\s*//"), "a comment starts with #, not //"),
    (re.compile(r"(?:^ *|[:-])\xa0"), "this line has a no-break space; type a plain one"),
)


def line_of(node: yaml.Node | yaml.Event) -> int:
    return node.start_mark.line + 1 if node.start_mark else 1


def is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.tag == _TAG + "null"


def encoding_of(data: bytes) -> str:
    """UTF-16 is what Windows PowerShell's `>` writes."""
    return "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def undecodable(error: UnicodeDecodeError) -> tuple[int, str]:
    """The line and the cause."""
    before = error.object[: error.start].decode(error.encoding, "replace")
    return before.count("\n") + 1, "this is not UTF-8 text; save the file as UTF-8"


def syntax_problem(error: yaml.YAMLError, text: str) -> tuple[int, str]:
    """The line and the cause."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        # libyaml counts in bytes of UTF-8.
        line = text.encode()[: getattr(error, "position", 0)].count(b"\n") + 1
        return line, "it has a control character; save the file as plain UTF-8 text"
    lines = text.splitlines() or [""]
    at = min(error.problem_mark.line, len(lines) - 1)
    if "\t" in lines[at][: error.problem_mark.column + 1] and not text.lstrip().startswith("{"):
        return at + 1, "YAML cannot be indented with a tab; use spaces"
    # A stray line often parses as text, and fails only on the next.
    for suspect in (at, max(at - 1, 0)):
        for pattern, cause in _PASTED:
            if pattern.search(lines[suspect]):
                return suspect + 1, cause
    cause = f"invalid YAML: {error.problem}"
    if error.context and error.context_mark:
        cause += f" {error.context} from line {error.context_mark.line + 1}"
    if "alias" in cause:
        cause += "; put quotes around a pattern that starts with *"
    elif re.search(r":\s+!(?!!)", lines[at]):
        cause += "; put quotes around text that starts with !"
    return at + 1, cause


class _Size(NamedTuple):
    values: int
    text: int
    depth: int


def _check_limits(text: str, source: str) -> None:
    """Runs on events, since composing recurses in C, and reading follows every alias."""
    values = length = 0
    anchored: dict[str, _Size | None] = {}  # None until its node is complete
    opened: list[tuple[str | None, int, int]] = []
    deepest = [0]  # the greatest depth seen within each open collection
    for event in yaml.parse(text, yaml.CSafeLoader):
        if (tag := getattr(event, "tag", None)) not in _HARMLESS_TAGS:
            cause = f"{quoted(str(tag))} is read as a YAML tag; put quotes around text that starts with !"
            raise PolicyError(source, line_of(event), cause)
        if isinstance(event, yaml.ScalarEvent):
            values, length = values + 1, length + len(event.value)
            if event.anchor:
                anchored[event.anchor] = _Size(1, len(event.value), 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, length))
            deepest.append(len(opened))
            values += 1
            if event.anchor:
                anchored[event.anchor] = None
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, values_before, length_before), depth = opened.pop(), deepest.pop()
            deepest[-1] = max(deepest[-1], depth)
            if anchor:
                anchored[anchor] = _Size(values - values_before, length - length_before, depth - len(opened))
        elif isinstance(event, yaml.AliasEvent) and event.anchor in anchored:
            if (size := anchored[event.anchor]) is None:
                raise PolicyError(source, line_of(event), "this alias expands to itself, without end")
            values, length = values + size.values, length + size.text
            deepest[-1] = max(deepest[-1], len(opened) + size.depth)
        if deepest[-1] > DEEPEST:
            raise PolicyError(source, line_of(event), f"it is nested more than {DEEPEST} levels deep")
        if values > MOST_VALUES or length > MOST_TEXT:
            how = "its aliases expand it to" if isinstance(event, yaml.AliasEvent) else "it has"
            what = f"{MOST_VALUES:,} values" if values > MOST_VALUES else f"{MOST_TEXT >> 20} MiB"
            raise PolicyError(source, line_of(event), f"{how} more than {what}")


def _compose(text: str, source: str) -> list[yaml.Node]:
    try:
        _check_limits(text, source)
        return [node for node in yaml.compose_all(text, yaml.CSafeLoader) if not is_null(node)]
    except yaml.YAMLError as error:
        raise PolicyError(source, *syntax_problem(error, text)) from None
    except UnicodeDecodeError:
        raise PolicyError(source, 1, "a YAML tag has an invalid % escape") from None


def documents(data: bytes, source: str) -> list[yaml.Node]:
    """The documents of a YAML or JSON file that are not empty. Raises PolicyError."""
    if len(data) > LARGEST:
        line = data.count(b"\n", 0, LARGEST) + 1
        raise PolicyError(source, line, f"the file is larger than {LARGEST >> 20} MiB")
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise PolicyError(source, *undecodable(error)) from None
    if text.lstrip().startswith("{"):
        # JSON spells an emoji as two escapes, which YAML does not join.
        text = _SURROGATE_PAIR.sub(lambda pair: orjson.loads(f'"{pair[0]}"'), text)
    return _compose(text, source)


def _walk(node: yaml.Node) -> Iterator[yaml.Node]:
    yield node
    if isinstance(node, yaml.CollectionNode):
        for item in node.value:
            for child in item if isinstance(item, tuple) else (item,):
                yield from _walk(child)


def embedded(node: yaml.Node, source: str) -> list[yaml.Node]:
    """The documents in a string, such as a ConfigMap's value, with the lines of the file around it.

    Only a `|` block keeps its lines. In any other string, everything is on the line where that starts.
    """
    if not isinstance(node, yaml.ScalarNode):
        raise PolicyError(source, line_of(node), "this must be text; put `|` after the key")
    text = node.value.removeprefix("\ufeff")
    if node.style == "|":
        return _compose("\n" * line_of(node) + text, source)
    try:
        found = _compose(text, source)
    except PolicyError as error:
        raise PolicyError(source, line_of(node), f"{error.cause} (line {error.line} of the text)") from None
    for document in found:
        for inner in _walk(document):
            inner.start_mark = node.start_mark
    return found
