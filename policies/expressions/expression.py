"""One expression: what is refused, and what it answers for an object."""

import hashlib
import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec
import orjson

from policies.base.names import MARK_ANNOTATIONS, MARKED
from policies.base.text import printable, quoted, suggestion
from policies.expressions.cost import MOST_WORK, work
from policies.expressions.reach import OBJECT, Path, reached, shape
from policies.expressions.tree import read_tree
from policies.records.base import Json, Kind

if TYPE_CHECKING:
    from cel_expr_python import cel

LONGEST = 2048  # characters
# True, false, or what went wrong.
Answer = bool | str

_TOP = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA = (
    *("name", "generateName", "namespace", "uid", "generation", "labels", "annotations", "ownerReferences"),
    *("finalizers", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
# What podsweep's own label changes. An answer that depended on it would flap.
_CHANGING = ("resourceVersion", "managedFields")
_OF_THE_MARK = {"labels": (MARKED,), "annotations": MARK_ANNOTATIONS}
_SMALL_OBJECT = 64, 2  # bytes and items
_LARGEST_REMEMBERED = 1024  # bytes
_LONGEST_ERROR = 200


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


def _refuse_unknown_fields(paths: list[Path]) -> None:
    """`!has(object.metadata.ownerReference)` would be true of every pod."""
    for top, field, *_ in ((*path, None, None) for path in paths):
        if top is not None and top not in _TOP:
            raise ValueError(f"reads {quoted(top)}, which `object` does not have; {suggestion(top, _TOP)}")
        if top == "metadata" and field in _CHANGING:
            raise ValueError(f"cannot read `{field}`, which podsweep's own label changes")
        if top == "metadata" and field is not None and field not in _METADATA:
            cause = f"reads {quoted(field)}, which `metadata` does not have"
            raise ValueError(f"{cause}; {suggestion(field, _METADATA)}")


def _unmark(metadata: dict[str, Any]) -> None:
    for field in _CHANGING:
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
            _refuse_unknown_fields(paths)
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
            found = {"apiVersion": f"{kind.group}/v1".removeprefix("/"), "kind": kind.name} | orjson.loads(
                part
            )
            _unmark(found.get("metadata", {}))
            value = self._program.eval(data={OBJECT: found}).value()
        except (RuntimeError, ValueError) as error:
            value = error
        return value if isinstance(value, bool) else _plainly(str(value))


@lru_cache(maxsize=256)
def compiled(text: str) -> Expression:
    """Raises ValueError."""
    return Expression(text)
