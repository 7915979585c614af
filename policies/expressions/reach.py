"""The part of an object that an expression can reach. Only that is decoded for it, and replicas share it."""

from collections.abc import Collection, Mapping
from typing import Any, TypedDict

import msgspec

from policies.expressions.tree import INDEXING, Call, Loop, Name, Node, Select

OBJECT = "object"
# Fields from the object down. None stands for each item of a list, or each key of a map.
Path = tuple[str | None, ...]


def reached(node: Node, names: Mapping[str, Path | None]) -> list[Path]:
    """The paths that are used, each with all below it. A name without a path holds a computed value."""
    found: list[Path] = []

    def follow(node: Node) -> Path | None:
        match node:
            case Name(name):
                return names.get(name)
            case Select(operand, field):
                return None if (path := follow(operand)) is None else (*path, field)
            case Call(function, (operand, index)) if function in INDEXING:
                found.extend(reached(index, names))
                return None if (path := follow(operand)) is None else (*path, None)
            case Call(_, arguments):
                found.extend(path for argument in arguments for path in reached(argument, names))
            case Loop(item, over, accumulator, start, step, result):
                each = None if (path := follow(over)) is None else (*path, None)
                inner = reached(step, {**names, item: each, accumulator: None})
                if each and not any(path[: len(each)] == each for path in inner):
                    inner.append(each)  # the items are only counted
                found.extend((*inner, *reached(start, names), *reached(result, {**names, accumulator: None})))
        return None

    own = follow(node)
    return found if own is None else [own, *found]


def shape(paths: Collection[Path]) -> Any:
    """A type for msgspec that keeps these paths and skips the rest."""
    steps = dict.fromkeys(path[0] for path in paths if path)
    if () in paths or (None in steps and len(steps) > 1):
        return msgspec.Raw
    inner = {step: shape([path[1:] for path in paths if path[0] == step]) for step in steps}
    if None in inner:
        item = inner[None]
        return list[item] | dict[str, msgspec.Raw] | None  # type: ignore[valid-type]
    return TypedDict("Part", inner, total=False) | None  # type: ignore[operator]
