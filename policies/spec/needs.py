"""Permissions, as rule kinds, conditions, protections and gates declare them."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from policies.records.base import Kind, Record, Source
from policies.spec.policy import Rule
from policies.spec.scope import covers_owners

FOLLOW = ("list", "watch")
READ = ("get", *FOLLOW)  # an owner is also read singly: to confirm it, or to learn that it is gone


class Severity(IntEnum):
    OK = 0
    NOTE = 1  # worth knowing; every pod still goes when it should
    HOLDS = 2  # the controller runs, and keeps some pods that should go
    FAILS = 3  # the controller cannot do its work


class Need(NamedTuple):
    kind: Kind
    verbs: tuple[str, ...]
    loss: str  # what happens if this permission is missing
    severity: Severity = Severity.HOLDS  # how bad that is
    subresource: str = ""
    namespace: str | None = None  # a fixed one, where it is not beside the pods
    own_state: bool = False  # in podsweep's state namespace, not beside the pods
    to_remove: bool = False  # a read that only a removal makes, and so no dry run

    def reads_only(self) -> "Need":
        return self._replace(verbs=tuple(verb for verb in self.verbs if verb in READ and not self.to_remove))


def to_judge(rule: Rule, source: Source[Record]) -> Need:
    return Need(source.kind, FOLLOW, f"rule {rule.name} holds the pods that it cannot judge")


def of_owners(
    rule: Rule, kinds: Iterable[Kind], loss: str = "pods that a {} owns are held"
) -> Iterator[Need]:
    """Those outside the rule's `ownerKinds` are never read."""
    in_scope = (kind for kind in kinds if not rule.owner_kinds or covers_owners(rule.owner_kinds, [kind]))
    return (Need(kind, READ, loss.format(kind.name)) for kind in in_scope)
