"""Whether an object is in a rule's scope."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import lru_cache

from policies.file.schema import Filter, Rule
from policies.records.base import Kind, Labelled
from policies.records.core import NAMESPACES, NODES
from policies.verdict import Pass
from policies.view import View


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


def outside_own_scope(rule: Rule, record: Labelled) -> Pass | None:
    """The part of the scope that the object alone answers."""
    if rule.namespaces and not covers_namespace(rule.namespaces, record.namespace):
        return Pass("its namespace is outside `namespaces`")
    if rule.owner_kinds and not covers_owners(rule.owner_kinds, [ref.kind for ref in record.owners]):
        return Pass("its owner is outside `ownerKinds`")
    if rule.selector and not rule.selector.matches(record.labels):
        return Pass("its labels do not match `selector`")
    if rule.annotation_selector and not rule.annotation_selector.matches(record.annotations):
        return Pass("its annotations do not match `annotationSelector`")
    return None


def outside_surroundings(rule: Rule, namespace: str, node: str, view: View) -> Pass | None:
    """The part that needs other objects. Ask it last, so that only likely candidates depend on them."""
    if rule.namespace_selector and not rule.namespace_selector.matches(
        view.get(NAMESPACES, "", namespace).labels
    ):
        return Pass("its namespace does not match `namespaceSelector`")
    if rule.node_selector and not (node and rule.node_selector.matches(view.get(NODES, "", node).labels)):
        return Pass("it is on no node that matches `nodeSelector`")
    return None
