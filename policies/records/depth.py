"""The API server stores JSON 10,000 levels deep. A decoder gives up far sooner, even on what it skips."""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

Json = bytes | msgspec.Raw
T = TypeVar("T")

# Nothing that podsweep reads lies deeper.
_DEEPEST = 100
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])')


def pruned(document: bytes) -> bytes:
    """With null for each array or object below the deepest level."""
    parts, depth, resumes = [], 0, 0
    for token in _TOKEN.finditer(document):
        if token[1]:
            depth += 1
            if depth == _DEEPEST:
                parts += [document[resumes : token.start()], b"null"]
                resumes = len(document)
        elif token[2]:
            if depth == _DEEPEST:
                resumes = token.end()
            depth -= 1
    return b"".join([*parts, document[resumes:]])


def at_any_depth(decode: Callable[[Json], T], raw: Json) -> T:
    try:
        return decode(raw)
    except RecursionError:
        return decode(pruned(bytes(raw)))
