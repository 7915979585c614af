"""A problem is the path of the key that has it, and its cause."""

import re
from collections.abc import Iterator

import msgspec

from policies.base.selectors import OPERATORS, Selector
from policies.base.text import quoted, suggestion

# Keys and list indexes, from a document down.
Path = tuple[str | int, ...]
Problems = Iterator[tuple[Path, str]]

# What Go templates, shells and Kubernetes leave of a variable that is not set or was never expanded.
_UNFILLED = re.compile(r"<no value>|^(?:\$\{\w+\}|\$\(\w+\)|\$[A-Z_]+)$")


LABEL_VALUE = "at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"


def under(path: Path, problems: Problems) -> Problems:
    return (((*path, *inner), cause) for inner, cause in problems)


def all_or_none(key: str) -> str:
    return f"`{key}` is empty, which could mean all or none; fill it in or remove it"


def empty_keys(section: msgspec.Struct) -> Problems:
    """For sections in which an empty value could as well mean "any" as "none"."""
    for name, key in zip(section.__struct_fields__, section.__struct_encode_fields__, strict=True):
        if getattr(section, name) in ((), {}, ""):
            yield (key,), all_or_none(key)


def selector_problems(selector: Selector, *, annotations: bool = False) -> Problems:
    labels: list[Path] = [("matchLabels", key) for key in selector.match_labels]
    paths = labels + [("matchExpressions", index) for index in range(len(selector.match_expressions))]
    for path, requirement in zip(paths, selector.requirements(), strict=True):
        if (operator := requirement.operator) not in OPERATORS:
            yield (
                (*path, "operator"),
                f"unknown operator {quoted(operator)}; {suggestion(operator, OPERATORS)}",
            )
        elif problem := requirement.problem(annotations=annotations):
            yield path, f"bad selector: {problem}"
        elif unfilled := next(filter(_UNFILLED.search, requirement.values), None):
            yield path, f"{quoted(unfilled)} is a template variable that was left unfilled"
