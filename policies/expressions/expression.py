"""One expression: what is refused, and what it answers for an object."""

import hashlib
import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec
import orjson

from policies.base.names import MARK_ANNOTATIONS, MARKED
from policies.base.text import printable, quoted
from policies.expressions.cost import MOST_WORK, work
from policies.expressions.fields import CHANGING, refuse_unknown_fields
from policies.expressions.patterns import patterns, written_out
from policies.expressions.reach import OBJECT, reached, shape
from policies.expressions.tree import Node, read_tree
from policies.records.base import Json, Kind

if TYPE_CHECKING:
    from cel_expr_python import cel

LONGEST = 2048  # characters
# True, false, or what went wrong.
Answer = bool | str

_OF_THE_MARK = {"labels": (MARKED,), "annotations": MARK_ANNOTATIONS}
_SMALL_OBJECT = 64, 2  # bytes and items
_LARGEST_REMEMBERED = 1024  # bytes
_LONGEST_ERROR = 200
_LARGEST_PATTERN = 4000  # characters, written out


@cache
def _environment(*, extended: bool) -> "cel.Env":
    """The extensions take 8 MiB, so they are loaded only for an expression that does not compile without."""
    from cel_expr_python import cel

    extensions: list[Any] = []
    if extended:
        from cel_expr_python.ext import ext_optional, ext_strings

        extensions = [ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables={OBJECT: cel.Type.Map(cel.Type.STRING, cel.Type.DYN)}, extensions=extensions)


def _plainly(message: str) -> str:
    """The first line of the library's message, without its status codes."""
    line = re.sub(r"^[A-Z_]+: (ERROR: )?| \[[A-Z_]+\]$| \(in container ''\)", "", message.partition("\n")[0])
    return printable(re.sub(r"^<input>:(\d+):(\d+): (.*)", r"\3, at \1:\2", line)[:_LONGEST_ERROR])


def _program(text: str) -> "cel.Expression":
    try:
        return _environment(extended=False).compile(text)
    except RuntimeError:
        try:
            return _environment(extended=True).compile(text)
        except RuntimeError as error:
            raise ValueError(f"is not valid CEL: {_plainly(str(error))}") from None


def _refuse_bad_patterns(tree: Node) -> None:
    for pattern in patterns(tree):
        if pattern is None:  # an object could choose how long it takes
            raise ValueError("must give `matches` one quoted pattern; join several with |")
        if written_out(pattern) > _LARGEST_PATTERN:
            cause = "is too slow to compile for each object; write + for a count such as {1,63}"
            raise ValueError(f"has the pattern {quoted(pattern)}, which {cause}")
        found = _program("''.matches(object.pattern)").eval(data={OBJECT: {"pattern": pattern}}).value()
        if not isinstance(found, bool):
            raise ValueError(f"is not valid CEL: {_plainly(str(found))}")


def _without_nul(text: bytes) -> bytes:
    """In JSON. The library would end a string there."""
    return text.replace(rb"\\", rb"\u005c").replace(rb"\u0000", rb"\ufffd")


def _unmark(metadata: dict[str, Any]) -> None:
    for field in CHANGING:
        metadata.pop(field, None)
    for field, keys in _OF_THE_MARK.items():
        values = metadata.get(field) or {}
        for key in keys:
            values.pop(key, None)
        if not values:  # as the API server has it
            metadata.pop(field, None)


def _rounded_up(count: int) -> int:
    return 1 << count.bit_length()


class Expression:
    def __init__(self, text: str) -> None:
        """Raises ValueError, with words that follow the key's name."""
        if len(text) > LONGEST:
            raise ValueError(f"has {len(text):,} characters, and may have {LONGEST:,}")
        self.key = hashlib.sha256(text.encode()).hexdigest()[:16]
        self._program = _program(text)
        if (found := self._program.return_type().name()) == "DYN":
            raise ValueError("must be true or false, and may not be; compare it, as with `== true`")
        if found != "BOOL":
            raise ValueError(f"must be true or false, and is of the type {found.lower()}")
        try:
            self._tree = read_tree(self._program.serialize())
            paths = reached(self._tree, {OBJECT: ()})
            refuse_unknown_fields(paths)
            _refuse_bad_patterns(self._tree)
            self.reads_status = any(path[:1] in ((), (None,), ("status",)) for path in paths)
            # Whole, to tell whether an object has any but the mark's.
            whole = [path[:2] if path[1:2] in (("labels",), ("annotations",)) else path for path in paths]
            self._select = msgspec.json.Decoder(shape(whole)).decode
            self._work = lru_cache(maxsize=None)(lambda size, items: work(self._tree, size, items))
            if not self._work(*_SMALL_OBJECT) <= MOST_WORK:
                raise ValueError("would run too long, even on a small object")
        except RecursionError:
            raise ValueError("is nested too deeply") from None
        self._remembered = lru_cache(maxsize=512)(self._evaluate)

    def answer(self, raw: Json, kind: Kind) -> Answer:
        try:
            part = msgspec.json.encode(self._select(raw))
        except (ValueError, RecursionError):  # it is of another shape than the expression takes it for
            part = bytes(raw)
        return (self._remembered if len(part) <= _LARGEST_REMEMBERED else self._evaluate)(part, kind)

    def _evaluate(self, part: bytes, kind: Kind) -> Answer:
        # Rounded, so that few estimates are made.
        if not self._work(_rounded_up(len(part)), _rounded_up(part.count(b",") + 1)) <= MOST_WORK:
            return f"it would run too long on the {len(part):,} bytes that it reads"
        try:
            # A list of a built-in kind leaves these out of its items, while a watch has them.
            found: dict[str, Any] = {"apiVersion": f"{kind.group}/v1".removeprefix("/"), "kind": kind.name}
            found |= orjson.loads(_without_nul(part))
            _unmark(found.get("metadata", {}))
            value = self._program.eval(data={OBJECT: found}).value()
        except (RuntimeError, ValueError) as error:
            value = error
        return value if isinstance(value, bool) else _plainly(str(value))


@lru_cache(maxsize=256)
def compiled(text: str) -> Expression:
    """Raises ValueError."""
    return Expression(text)
