"""The patterns of `matches`. The library compiles one anew at each call, which can be slow."""

import re
from collections.abc import Iterator

from policies.expressions.tree import Call, Constant, Loop, Node, Select

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*\]|\{\d+,?\d*\}|.", re.DOTALL)
_UNICODE_CLASS = 800  # as costly as that many characters


def patterns(node: Node) -> Iterator[str | None]:
    """None for one that is computed."""
    match node:
        case Select(operand, _):
            yield from patterns(operand)
        case Call(function, arguments):
            if function == "matches":
                yield arguments[-1].text if isinstance(arguments[-1], Constant) else None
            for argument in arguments:
                yield from patterns(argument)
        case Loop(_, over, _, start, step, result):
            for part in (over, start, step, result):
                yield from patterns(part)


def written_out(pattern: str) -> int:
    """About how many characters it has once its counted repetitions are written out."""
    groups: list[list[int]] = [[0]]
    for token in _TOKEN.findall(pattern):
        if token == "(":
            groups.append([0])
        elif token == ")" and len(groups) > 1:
            closed = groups.pop()
            groups[-1].append(sum(closed))
        elif token[0] == "{" and token != "{":
            groups[-1][-1] *= max(1, *map(int, re.findall(r"\d+", token)))
        else:
            groups[-1].append(1 + _UNICODE_CLASS * token.lower().count(r"\p"))
    return sum(map(sum, groups))
