"""Kubernetes label selectors."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta

from policies.base.syntax import is_label_key, is_label_value

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
# Records drop annotation values that are longer than this, so no selector may ask for one.
LONGEST_ANNOTATION = 253


class Requirement(msgspec.Struct, frozen=True, omit_defaults=True):
    key: Annotated[str, Meta(description="The key to look at.")]
    operator: Annotated[
        str, Meta(description="How the key's value is compared with `values`.", extra={"words": OPERATORS})
    ]
    values: Annotated[tuple[str, ...], Meta(description="For In and NotIn only.")] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        match self.operator:
            case "In":
                return labels.get(self.key) in self.values
            case "NotIn":
                return labels.get(self.key) not in self.values
            case "Exists":
                return self.key in labels
            case _:
                return self.key not in labels

    def problem(self, *, annotations: bool = False) -> str | None:
        if not is_label_key(self.key):
            return f"{self.key[:320]!r} is not a valid key"
        if self.operator not in OPERATORS:
            return f"{self.operator[:80]!r} is not one of {', '.join(OPERATORS)}"
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            return f"{self.operator} {'takes no' if self.values else 'needs'} values"
        for value in self.values:
            if annotations and len(value) > LONGEST_ANNOTATION:
                return f"the value for {self.key} is longer than {LONGEST_ANNOTATION} characters"
            if not annotations and not is_label_value(value):
                return f"{value[:80]!r} is not a valid label value"
        return None


class Selector(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """Matches everything when empty. Check `problem()` before trusting `matches()`."""

    match_labels: Annotated[dict[str, str], Meta(description="Each key must have this value.")] = {}
    match_expressions: Annotated[tuple[Requirement, ...], Meta(description="Each must hold.")] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.match_expressions:
            if not requirement.matches(labels):
                return False
        return self.match_labels.items() <= labels.items()

    def requirements(self) -> list[Requirement]:
        equalities = (Requirement(key, "In", (value,)) for key, value in self.match_labels.items())
        return [*equalities, *self.match_expressions]

    def problem(self, *, annotations: bool = False) -> str | None:
        problems = (requirement.problem(annotations=annotations) for requirement in self.requirements())
        return next(filter(None, problems), None)
