"""An upper bound on the work of one evaluation, which cannot be interrupted once it has begun.

The library bounds only the number of iterations, while one iteration can copy or search a whole list.
The unit is about one byte of JSON that is copied, compared or searched.
"""

from collections.abc import Mapping
from typing import NamedTuple

from policies.expressions.patterns import written_out
from policies.expressions.reach import OBJECT
from policies.expressions.tree import INDEXING, LITERAL, Call, Constant, Loop, Name, Node, Select

MOST_WORK = 4_000_000
_ITERATIONS = 10_000  # the library's bound, on all loops together
_CONVERTING = 4  # each byte, from JSON to the library's values
_COMPILING_A_PATTERN = 200
_COMPILING_A_CHARACTER = 10
# Their work, and but for `matches` their result, can be the product of their arguments' sizes.
_MULTIPLYING = {"matches", "replace", "join", "format", "indexOf", "lastIndexOf", "contains", "split"}
# These look at no more than the top of their arguments.
_GLANCING = {"has", "hasValue", "_&&_", "_||_", "!_", "@not_strictly_false", "type"}
_ANSWERING = {
    *_GLANCING,
    *("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "@in", "size"),
    *("matches", "contains", "startsWith", "endsWith", "indexOf", "lastIndexOf"),
}


class _Size(NamedTuple):
    """Upper bounds on a value."""

    total: float  # its size, added up over all iterations of the loops around it
    once: float  # its size in any one of them
    items: float  # the length of any list or map in it


class _Estimate:
    def __init__(self) -> None:
        self.work = 0.0

    def size(self, node: Node, names: Mapping[str, _Size], times: float) -> _Size:
        """`times` is how often the node is evaluated."""
        self.work += times
        match node:
            case Constant(_, size):
                return _Size(size * times, float(size), 0.0)
            case Name(name):
                return names.get(name) or _Size(times, 1.0, 0.0)  # a type
            case Select(operand, _):
                return self.size(operand, names, times)
            case Call(function, arguments):
                if function == "matches" and isinstance(pattern := arguments[-1], Constant):
                    characters = written_out(pattern.text or "")
                    self.work += times * max(_COMPILING_A_PATTERN, _COMPILING_A_CHARACTER * characters)
                return self._call(function, [self.size(each, names, times) for each in arguments], times)
            case Loop():
                return self._loop(node, names, times)

    def _call(self, function: str, sizes: list[_Size], times: float) -> _Size:
        total, once, items = (sum(column) for column in zip(_Size(times, 1.0, 0.0), *sizes, strict=True))
        if function in INDEXING:
            self.work += sizes[1].total
            return sizes[0]
        if function in _MULTIPLYING and len(sizes) > 1:
            factor = sum(each.once for each in sizes[1:])
            self.work += sizes[0].total * factor
            if function == "split":
                items = once
            else:
                total, once = total + sizes[0].total * factor, once + sizes[0].once * factor
        self.work += 0 if function in _GLANCING else total
        if function in _ANSWERING:
            return _Size(times, 1.0, 0.0)
        if function.endswith("quote"):
            return _Size(2 * total, 2 * once, 0)
        return _Size(total, once, max(items, len(sizes)) if function == LITERAL else items)

    def _loop(self, loop: Loop, names: Mapping[str, _Size], times: float) -> _Size:
        over, start = self.size(loop.over, names, times), self.size(loop.start, names, times)
        turns = min(times * over.items, over.total, _ITERATIONS)
        outer = {
            name: each._replace(total=min(each.total * over.items, each.once * turns))
            for name, each in names.items()
        }
        # A list is appended to in place, so that each turn adds only its own item.
        inner = {**outer, loop.item: over, loop.accumulator: _Size(turns, 1.0, 0.0)}
        step = self.size(loop.step, inner, turns)
        once = start.once + min(step.total, step.once * over.items)
        gathered = _Size(start.total + step.total, once, max(start.items, over.items, step.items))
        return self.size(loop.result, {**names, loop.accumulator: gathered}, times)


def work(tree: Node, size: int, items: int) -> float:
    """For an object of that many bytes, in which no list or map has more than that many items."""
    estimate = _Estimate()
    estimate.size(tree, {OBJECT: _Size(float(size), float(size), float(items))}, 1.0)
    return estimate.work + _CONVERTING * size
