"""An expression's syntax tree. The library gives that only as a serialized `cel.expr.CheckedExpr`."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias


class Constant(NamedTuple):
    text: str | None  # None if it is no string
    size: int


class Name(NamedTuple):
    name: str


class Select(NamedTuple):
    """`a.b`, and also `a['b']` and their optional forms."""

    operand: "Node"
    field: str


class Call(NamedTuple):
    """Also an operator, `has`, and a literal list or map. A method's receiver is its first argument."""

    function: str
    arguments: "tuple[Node, ...]"


class Loop(NamedTuple):
    """What a macro such as `exists` or `map` stands for."""

    item: str
    over: "Node"
    accumulator: str
    start: "Node"
    step: "Node"  # with the condition for going on
    result: "Node"


Node: TypeAlias = Constant | Name | Select | Call | Loop

LITERAL = "[]"
INDEXING = ("_[_]", "_[?_]", "_?._")
_FIXED_WIDTHS = {1: 8, 5: 4}  # by wire type


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        byte, at = data[at], at + 1
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value, at


def _fields(message: bytes) -> dict[int, list[bytes]]:
    """By number. The values of numeric fields are left out."""
    fields, at = defaultdict[int, list[bytes]](list), 0
    while at < len(message):
        tag, at = _varint(message, at)
        if not (size := _FIXED_WIDTHS.get(tag & 7, 0)):
            number, at = _varint(message, at)
            size = number if tag & 7 == 2 else 0
        fields[tag >> 3].append(message[at : at + size] if tag & 7 == 2 else b"")
        at += size
    return fields


def _call(function: str, arguments: tuple[Node, ...]) -> Node:
    match arguments:
        case (operand, Constant(str(field))) if function in INDEXING:
            return Select(operand, field)
    return Call(function, arguments)


def _node(message: bytes) -> Node:
    [(kind, [body])] = (entry for entry in _fields(message).items() if entry[0] != 2)  # that is its ID
    of = _fields(body)

    def nodes(*numbers: int) -> tuple[Node, ...]:
        return tuple(_node(each) for number in numbers for each in of[number])

    def text(number: int) -> str:
        return b"".join(of[number]).decode()

    match kind:
        case 3:
            return Constant(text(6) if 6 in of else None, len(body))
        case 4:
            return Name(text(1).removeprefix("."))
        case 5:
            selected = Select(nodes(1)[0], text(2))
            return Call("has", (selected,)) if 3 in of else selected
        case 6:
            return _call(text(2), nodes(1, 3))
        case 7:
            return Call(LITERAL, nodes(1))
        case 8:
            return Call(LITERAL, tuple(_node(part) for e in map(_fields, of[2]) for part in (*e[3], *e[4])))
        case _:
            over, start, condition, step, result = nodes(2, 4, 5, 6, 7)
            return Loop(text(1), over, text(3), start, Call(LITERAL, (condition, step)), result)


def read_tree(serialized: bytes) -> Node:
    checked = _fields(serialized)[2][0]  # it comes in a `google.protobuf.Any`
    return _node(_fields(checked)[4][0])
