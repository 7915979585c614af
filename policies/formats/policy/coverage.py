"""Whether one rule takes in all that another does. Each answer is true only where that is certain."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from policies.base.selectors import Requirement, Selector
from policies.spec.keys import Filter
from policies.spec.policy import Rule

EVERYTHING = Filter()


def _within(pattern: str, patterns: Collection[str]) -> bool:
    """Only a `*` matches a `*`, so whatever matches `pattern` as text matches all that it stands for."""
    return pattern in patterns or any(fnmatchcase(pattern, wider) for wider in patterns if "*" in wider)


def remaining(*filters: Filter | None) -> list[str]:
    """The first filter's patterns that some name may still match, with all the filters applied."""
    first, *others = present = [wanted or EVERYTHING for wanted in filters]
    return [
        pattern
        for pattern in first.include or ("*",)
        if not any(_within(pattern, wanted.exclude) for wanted in present)
        and all(any(_may_meet(pattern, p) for p in other.include or ("*",)) for other in others)
    ]


def _folded(kinds: Filter | None) -> Filter | None:
    """A filter of owner kinds in lower case, since their case does not count."""
    if kinds is None:
        return None
    include, exclude = (tuple(map(str.lower, names or ())) for names in (kinds.include, kinds.exclude))
    return Filter(include=include or None, exclude=exclude)


def kinds_remain(*filters: Filter | None) -> bool:
    return bool(remaining(*map(_folded, filters)))


def _may_meet(one: str, other: str) -> bool:
    if "*" not in one or "*" not in other:
        return one == other or ("*" in one + other and (fnmatchcase(one, other) or fnmatchcase(other, one)))
    a, b = one.split("*"), other.split("*")
    return (a[0].startswith(b[0]) or b[0].startswith(a[0])) and (
        a[-1].endswith(b[-1]) or b[-1].endswith(a[-1])
    )


def _covers_names(wide: Filter | None, narrow: Filter | None) -> bool:
    if wide is None:
        return True
    patterns, left_out = remaining(narrow), (narrow or EVERYTHING).exclude
    return all(_within(pattern, wide.include or ("*",)) for pattern in patterns) and all(
        _within(gap, left_out) or not any(_may_meet(gap, pattern) for pattern in patterns)
        for gap in wide.exclude
    )


def _implies(one: Requirement, other: Requirement) -> bool:
    mine, theirs = set(one.values), set(other.values)
    implied = {
        ("In", "In"): mine <= theirs,
        ("In", "NotIn"): not mine & theirs,
        ("In", "Exists"): True,
        ("NotIn", "NotIn"): mine >= theirs,
        ("DoesNotExist", "NotIn"): True,
    }
    return one.key == other.key and implied.get((one.operator, other.operator), one == other)


def covers_selectors(wide: Rule, narrow: Rule) -> bool:
    if wide.when not in (None, narrow.when):
        return False
    # Even an empty node selector leaves out the pods that are on no node.
    return (not wide.node_selector or bool(narrow.node_selector)) and all(
        any(_implies(have, need) for have in (mine or Selector()).requirements())
        for theirs, mine in zip(wide.selectors, narrow.selectors, strict=True)
        if theirs
        for need in theirs.requirements()
    )


def covers_scope(wide: Rule, narrow: Rule) -> bool:
    return (
        _covers_names(wide.namespaces, narrow.namespaces)
        and _covers_names(_folded(wide.owner_kinds), _folded(narrow.owner_kinds))
        and covers_selectors(wide, narrow)
    )


def _any_of(wide: Collection[object] | None, narrow: Collection[object] | None) -> bool:
    return wide is None or (narrow is not None and set(narrow) <= set(wide))


def protects_no_more(wide: Rule, narrow: Rule) -> bool:
    more = wide.protections - narrow.protections
    if narrow.owner_kinds and narrow.owner_kinds.include:
        more -= {"bare", "ownerless"}
    return (
        not more
        and ("pvc" not in wide.protections or _any_of(narrow.storage_classes, wide.storage_classes))
        and wide.priority_threshold in (None, narrow.priority_threshold)
        and wide.min_replicas in (None, narrow.min_replicas)
        and wide.min_pod_age in (None, narrow.min_pod_age)
    )
