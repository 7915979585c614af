"""Whether an object is in a rule's scope."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from policies.base.causes import Cause, Doubt
from policies.records.base import Kind, Record, Source
from policies.records.core import NAMESPACES, NODES
from policies.records.marks import Markable
from policies.spec.keys import Filter
from policies.spec.policy import Rule
from policies.spec.verdict import Hold, Skip
from policies.store.view import View

_WHEN_IS_FALSE = Skip("`when` is false")


@lru_cache(maxsize=1 << 14)
def covers_namespace(namespaces: Filter | None, namespace: str) -> bool:
    if namespaces is None:
        return True
    if any(fnmatchcase(namespace, pattern) for pattern in namespaces.exclude):
        return False
    return namespaces.include is None or any(
        fnmatchcase(namespace, pattern) for pattern in namespaces.include
    )


def covers_owners(wanted: Filter, kinds: Collection[Kind]) -> bool:
    if any(kind.is_named(*wanted.exclude) for kind in kinds):
        return False
    return not wanted.include or any(kind.is_named(*wanted.include) for kind in kinds)


def outside_own_scope(rule: Rule, record: Markable) -> Skip | None:
    """The part of the scope that the object alone answers. A `when` without an answer does not exclude it."""
    if rule.namespaces and not covers_namespace(rule.namespaces, record.namespace):
        return Skip("its namespace is outside `namespaces`")
    if rule.owner_kinds and not covers_owners(rule.owner_kinds, [ref.kind for ref in record.owners]):
        return Skip("its owner is outside `ownerKinds`")
    if rule.selector and not rule.selector.matches(record.labels):
        return Skip("its labels do not match `selector`")
    if rule.annotation_selector and not rule.annotation_selector.matches(record.annotations):
        return Skip("its annotations do not match `annotationSelector`")
    return _WHEN_IS_FALSE if rule.when and answer_to(rule, record) is False else None


def answer_to(rule: Rule, record: Markable) -> bool | str | None:
    """To the rule's `when`: true, false or what went wrong. None until the object is read again."""
    return record.answers.get(rule.expression.key) if rule.expression else True


def unanswered(rule: Rule, record: Markable) -> Hold | None:
    """For an object that the rule would claim, if `when` were true."""
    answer = answer_to(rule, record)
    if answer is None:
        raise Doubt(Cause.SYNCING, "`when` has yet to be answered for it")
    return (
        Hold(Cause.MALFORMED, f"`when` has no answer for it: {answer}") if isinstance(answer, str) else None
    )


def scope_reads(rule: Rule) -> Iterator[Source[Record]]:
    if rule.namespace_selector:
        yield NAMESPACES
    if rule.node_selector:
        yield NODES


def outside_surroundings(rule: Rule, namespace: str, node: str, view: View) -> Skip | None:
    """The part that needs other objects. Ask it last, so that only likely candidates depend on them."""
    if rule.namespace_selector and not rule.namespace_selector.matches(
        view.get(NAMESPACES, "", namespace).labels
    ):
        return Skip("its namespace does not match `namespaceSelector`")
    if rule.node_selector and not (node and rule.node_selector.matches(view.get(NODES, "", node).labels)):
        return Skip("it is on no node that matches `nodeSelector`")
    return None
