"""Owners that an `owners` entry describes, a user's or a built-in one."""

from collections.abc import Mapping
from typing import NamedTuple

from policies.records.base import OwnerRef
from policies.records.declared import DeclaredOwner, declared_owners
from policies.records.pod import POD, PODS, Pod
from policies.spec.policy import DoneWhen, OwnerEntry
from policies.store.view import View


def _lacking(wanted: Mapping[str, str] | None, present: Mapping[str, str]) -> str | None:
    return next(
        (f"{key}={value}" for key, value in (wanted or {}).items() if present.get(key) != value), None
    )


def unlabelled(entry: OwnerEntry, pod: Pod) -> str | None:
    if isinstance(entry.done_when, DoneWhen) and (label := _lacking(entry.done_when.pod_labels, pod.labels)):
        return f"its owner has not labelled it {label} yet"
    return None


def asks_owner(when: DoneWhen) -> bool:
    return bool(when.conditions or when.field or when.annotations)


def _owner(when: DoneWhen, pod: Pod, ref: OwnerRef, view: View) -> DeclaredOwner | None:
    if ref.kind != POD or when.field != "status.phase":
        return view.owner(declared_owners(ref.kind, when.field), pod.namespace, ref, can_resume=True)
    # Pods are cached anyway, and need no second watch.
    owner = view.owner(PODS, pod.namespace, ref)
    if owner is None:
        return None
    conditions = {condition.type: condition.status for condition in owner.condition_states}
    identity = owner.key, owner.namespace, owner.uid, owner.version, owner.terminating, owner.owners
    return DeclaredOwner(*identity, owner.annotations, conditions, owner.phase)


def _awaited(when: DoneWhen, owner: DeclaredOwner) -> str | None:
    if when.conditions and not any(owner.conditions.get(c.type) in c.status for c in when.conditions):
        return "its condition " + " or ".join(f"{c.type}={'|'.join(c.status)}" for c in when.conditions)
    if when.field and owner.value not in (when.values or ()):
        return f"its {when.field} to be {' or '.join(when.values or ())}"
    annotation = _lacking(when.annotations, owner.annotations)
    return annotation and f"its annotation {annotation}"


class Declared(NamedTuple):
    entry: OwnerEntry

    def still_runs(self, pod: Pod, ref: OwnerRef, view: View) -> str | None:
        when = self.entry.done_when
        if not isinstance(when, DoneWhen):
            return None
        waits = unlabelled(self.entry, pod)
        if not waits and not asks_owner(when):
            return None
        owner = _owner(when, pod, ref, view)
        if owner is None:
            return None
        awaited = _awaited(when, owner)
        return f"{ref} is not done: waiting for {awaited}" if awaited else waits

    def still_reads(self, pod: Pod, ref: OwnerRef, view: View) -> str | None:
        return self.still_runs(pod, ref, view)
