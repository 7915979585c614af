"""Checks of what a policy says about owners: `ownerKinds` and the entries of `owners`."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache

from policies.base.selectors import Selector
from policies.base.syntax import is_subdomain
from policies.base.text import quoted
from policies.owners.builtin import BUILT_IN
from policies.owners.declared import asks_owner
from policies.owners.guard import FIXED
from policies.records.base import Kind
from policies.spec.policy import DoneWhen, OwnerEntry
from policies.spec.problems import Problems, empty_keys, selector_problems, under

# Kinds that own no pod themselves, each with the kind that does it for them.
INDIRECT = {
    "Deployment": "ReplicaSet",
    "CronJob": "Job",
    "JobSet": "Job",
    "TrainJob": "Job",
    "CronWorkflow": "Workflow",
    "PipelineRun": "TaskRun",
    "ScheduledSparkApplication": "SparkApplication",
    "LeaderWorkerSet": "StatefulSet",
    "PodCliqueSet": "PodClique",
    "PodCliqueScalingGroup": "PodClique",
}
_KNOWN = {
    *INDIRECT,
    *(kind.name for kind in FIXED),
    *(entry.kind for entry in BUILT_IN if entry.kind),
    "Node",
}
_SPELLINGS = {name.lower() + plural: name for name in _KNOWN for plural in ("", "s")}
# Kinds that their own controller writes in lower case in `ownerReferences`.
_LOWER_CASE = ("flyteworkflow",)
_CORE = ("Pod", "ReplicationController", "Node", "Namespace", "ConfigMap", "Secret", "Service", "PodTemplate")
_CORE_KINDS = (*_CORE, "PersistentVolume", "PersistentVolumeClaim", "ServiceAccount")
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9]{0,62}")
_FIELD = re.compile(r"\.?[\w-]+(?:\.[\w-]+)*")


@lru_cache
def _meant(name: str) -> str | None:
    """The well-known kind that this is a slip of the pen away from."""
    lower = name.lower()
    near = [known for known in _SPELLINGS if len(known) >= 8 and abs(len(known) - len(lower)) <= 1]
    return _SPELLINGS.get(lower) or next(
        (_SPELLINGS[k] for k in get_close_matches(lower, near, 1, 0.88)), None
    )


def owner_kind_problem(name: str, listed: Collection[str], declared: Collection[str] = ()) -> str | None:
    """Why this entry of `ownerKinds` would match no pod. A kind under `owners` is taken at its word."""
    if Kind("", name).is_named(*declared) or name in _LOWER_CASE:
        return None
    if name not in _KNOWN and (meant := _meant(name)):
        return f"no owner has the kind {quoted(name)}; did you mean `{INDIRECT.get(meant, meant)}`?"
    # Any other name in lower case is likely kubectl's word for a resource, such as `sts` or `rayjobs`.
    if not _KIND.fullmatch(name) or name[0].islower():
        return f"{quoted(name)} is not a kind; write it as the owner's own `kind`, such as ReplicaSet"
    if (direct := INDIRECT.get(name)) and direct not in listed:
        return (
            f"`ownerKinds` sees direct owners only, and a {name}'s pods belong to a {direct}; use `{direct}`"
        )
    return None


def _done_when(when: DoneWhen) -> Problems:
    yield from empty_keys(when)
    if not (asks_owner(when) or when.pod_labels or when.values):
        yield (), "`doneWhen` is empty; write `always` if the owner never reads a finished pod"
    if bool(when.field) != bool(when.values):
        yield ("field" if when.field else "values",), "`field` and `values` need each other"
    if when.field and not _FIELD.fullmatch(when.field):
        yield ("field",), f"{quoted(when.field)} is not a path of keys such as status.phase"
    for index, condition in enumerate(when.conditions or ()):
        yield from under(("conditions", index), empty_keys(condition))
    if problem := Selector(when.annotations or {}).problem(annotations=True):
        yield ("annotations",), problem
    if problem := Selector(when.pod_labels or {}).problem():
        yield ("podLabels",), problem


def _by_kind(kind: Kind) -> Problems:
    if "/" in kind.group or kind.group in ("v1", "core"):
        group = kind.group.partition("/")[0] if "/" in kind.group else ""
        yield ("group",), f"`group` is the API group alone, with no version; write {quoted(group)}"
    if kind.group and not is_subdomain(kind.group):
        yield ("group",), f"{quoted(kind.group)} is not an API group"
    if not _KIND.fullmatch(kind.name):
        yield ("kind",), f"{quoted(kind.name)} is not a kind; write it as in `ownerReferences`"
    if kind.name.islower() and (meant := _SPELLINGS.get(kind.name)) and not kind.is_named(meant):
        yield ("kind",), f"{quoted(kind.name)} is a resource, not a kind; did you mean `{meant}`?"
    if kind in FIXED:
        yield ("kind",), f"podsweep knows when a {kind.name} is done, and no entry overrides that; remove it"
    if not kind.group and not kind.is_named(*_CORE_KINDS):
        yield ("kind",), f"{kind.name} is not in the core API group; add its `group`"


def _by_selector(entry: OwnerEntry, selector: Selector) -> Problems:
    if entry.group:
        yield ("group",), "`group` goes with `kind`, not with `selector`"
    if not selector.requirements():
        yield ("selector",), "the `selector` is empty, and would take every pod from its owner"
    yield from under(("selector",), selector_problems(selector))
    if isinstance(entry.done_when, DoneWhen) and asks_owner(entry.done_when):
        yield ("doneWhen",), "an entry with a `selector` has no owner to read; use `always` or `podLabels`"


def owners_problems(owners: tuple[OwnerEntry, ...]) -> Problems:
    seen: set[object] = set()
    for index, entry in enumerate(owners):
        identity: object = None
        if entry.kind is not None and entry.selector is None:
            identity = kind = Kind(entry.group, entry.kind)
            yield from under((index,), _by_kind(kind))
        elif entry.selector is not None and entry.kind is None:
            identity = frozenset(entry.selector.requirements())
            yield from under((index,), _by_selector(entry, entry.selector))
        else:
            yield (index,), "an entry of `owners` needs either `kind` or `selector`, and not both"
        if identity in seen:
            yield (index,), "an earlier entry of `owners` names the same pods; merge the two"
        seen.add(identity)
        if isinstance(entry.done_when, DoneWhen):
            yield from under((index, "doneWhen"), _done_when(entry.done_when))
