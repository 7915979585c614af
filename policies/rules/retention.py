"""`keepLast`, `keepAtMost` and `groupBy`: which objects are the newest of their group."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Annotated, Any, Protocol

from policies.base.causes import Cause
from policies.base.syntax import is_label_key
from policies.base.text import quoted
from policies.records.base import OwnerRef, Source
from policies.records.marks import Markable
from policies.spec.keys import Count, doc
from policies.spec.policy import Rule
from policies.spec.problems import Problems
from policies.spec.rule_kind import Case, R
from policies.spec.scope import answer_to, outside_own_scope, outside_surroundings
from policies.spec.verdict import Hold, Removal, Wait
from policies.store.ranking import ByLabels
from policies.store.table import by_owner
from policies.store.topics import Bucket

KeepLast = Annotated[Count | None, doc("Holds the newest N of each owner or group.")]
KeepAtMost = Annotated[
    Count | None, doc("All but the newest N of each owner or group are due at once.", may_be_blank=True)
]
GroupBy = Annotated[
    tuple[str, ...] | None, doc("Label keys. Those with the same values count together, not by owner.")
]

# Kinds of owner that have one pod each, then labels of pods that share no owner; with a label to count by.
_OF_ONE_POD = {
    "taskrun": "tekton.dev/pipeline",
    "sparkapplication": "sparkoperator.k8s.io/scheduled-app-name",
    "ephemeralrunner": "actions.github.com/scale-set-name",
    "virtualmachineinstance": "vm.kubevirt.io/name",
}
_ON_THEIR_OWN = {
    "tekton.dev/": "tekton.dev/pipeline",
    "airflow-worker": "dag_id",
    "kubernetes_pod_operator": "dag_id",
    "dag_id": "dag_id",
}


class Retention(Protocol):
    """A rule kind that has the three keys."""

    @property
    def keep_last(self) -> int | None: ...
    @property
    def keep_at_most(self) -> int | None: ...
    @property
    def group_by(self) -> tuple[str, ...] | None: ...


def retention_problems(keys: Retention) -> Problems:
    if keys.keep_at_most is not None and keys.keep_at_most < (keys.keep_last or 0):
        yield (
            ("keepAtMost",),
            f"`keepAtMost` ({keys.keep_at_most}) is less than `keepLast` ({keys.keep_last})",
        )
    if keys.group_by is not None and not counts_newest(keys):
        yield ("groupBy",), "`groupBy` says how `keepLast` and `keepAtMost` count; add one of them"
    for index, key in enumerate(keys.group_by or ()):
        if not is_label_key(key):
            yield ("groupBy", index), f"{quoted(key)} is not a label's key, such as tekton.dev/pipeline"


def counts_newest(keys: Retention) -> bool:
    return keys.keep_last is not None or keys.keep_at_most is not None


def uncounted_pods(keys: Retention, rule: Rule) -> Iterator[str]:
    """Warns of a rule whose scope shows that no two of its pods have the same owner."""
    if keys.group_by or not (keys.keep_last or keys.keep_at_most):
        return
    kinds = [name.lower() for name in (rule.owner_kinds and rule.owner_kinds.include) or ()]
    labels = [_OF_ONE_POD[kind] for kind in kinds] if set(kinds) <= _OF_ONE_POD.keys() else []
    for asked in rule.selector.requirements() if rule.selector else ():
        if asked.operator in ("In", "Exists"):
            labels += (label for start, label in _ON_THEIR_OWN.items() if asked.key.startswith(start))
    if labels:
        key = "keepLast" if keys.keep_last else "keepAtMost"
        yield (
            f"counts `{key}` by owner, but no two of its pods have the same one; "
            f"count by a label, as with `groupBy: [{labels[0]}]`"
        )


def _is_rival(rule: Rule, case: Case[Any], source: Source[Markable]) -> bool:
    """Whether an earlier rule removes such objects here, and an object alone tells if it is one of them."""
    asks_more = (rule.node_selector, rule.priority_threshold, rule.min_replicas, rule.min_pod_age)
    traits, own = rule.body.traits, case.rule.body.traits
    return (
        rule.acts
        and source in traits.takes
        and traits.removes is own.removes
        and all(key is None for key in asks_more)
        and rule.protections <= (own.protections & case.rule.protections) | {"bare", "ownerless"}
        and not outside_surroundings(rule, case.record.namespace, "", case.view)
    )


def _takes(rival: Rule, record: Markable) -> bool:
    spared = not record.owners and not rival.protections.isdisjoint({"bare", "ownerless"})
    return not spared and rival.body.always_claims(record) and not outside_own_scope(rival, record)


def _counts(rule: Rule, rivals: list[Rule], elsewhere: ByLabels | None, record: Markable) -> bool:
    """Whether an object takes one of the places. Being too young to claim is no bar.

    One that an earlier rule has must not, or it would push out the very objects that are to stay. An earlier
    rule that waits for an age takes the oldest first, and those push out none.
    """
    if record.terminating or record.kept or (elsewhere and elsewhere(record)):
        return False
    if (
        answer_to(rule, record) is not True
        or outside_own_scope(rule, record)
        or rule.body.skips(record, math.inf)
    ):
        return False
    return not any(_takes(rival, record) for rival in rivals)


def retained(
    keys: Retention, case: Case[R], source: Source[R], owner: OwnerRef | None, removal: Removal
) -> Hold | Removal:
    """What retention makes of a rule's `removal`. `owner` is what counts where `groupBy` does not."""
    record, rule, view, policy, _ = case
    by_labels = ByLabels(keys.group_by) if keys.group_by else None
    if by_labels and (values := by_labels(record)):
        group, elsewhere = Bucket(source, by_labels, values), None
        whose = "its group's"
    elif owner and counts_newest(keys):
        group, elsewhere = Bucket(source, by_owner, (record.namespace, owner.uid)), by_labels
        whose = "its owner's"
    else:
        return removal
    earlier = takewhile(lambda other: other is not rule, policy.rules)
    rivals = [each for each in earlier if _is_rival(each, case, source)]
    counts = partial(_counts, rule, rivals, elsewhere)
    names = rule.name, *(rival.name for rival in rivals)

    def among_newest(size: int) -> bool:
        # One that takes no place has none to lose.
        return not counts(record) or view.among_newest(record, size, group, names, counts)

    if keys.keep_last is not None and among_newest(keys.keep_last):
        return Hold(Cause.RETAINED, f"it is one of {whose} newest {keys.keep_last} (`keepLast`)")
    if keys.keep_at_most is not None and not among_newest(keys.keep_at_most):
        reason = f"{removal.reason}, not one of {whose} newest {keys.keep_at_most} (`keepAtMost`)"
        return Removal(removal.write, reason, Wait(0.0))
    return removal
