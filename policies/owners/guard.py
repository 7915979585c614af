"""The owner guard: no finished pod is labelled or removed while any of its owners may still read it."""

from collections.abc import Iterator
from typing import Protocol

from policies.base.causes import Cause, Doubt
from policies.owners import argo, job, kubeflow, openshift
from policies.owners.builtin import BUILT_IN
from policies.owners.declared import Declared, unlabelled
from policies.records.base import Kind, OwnerRef
from policies.records.core import DAEMON_SET, JOB, REPLICATION_CONTROLLER, existence_of
from policies.records.kubeflow import TRAINING_JOBS
from policies.records.pod import Pod
from policies.records.workflow import WORKFLOW
from policies.spec.policy import OwnerEntry, Policy
from policies.spec.rule_kind import Case
from policies.spec.verdict import Hold, Wait
from policies.spec.writes import Write
from policies.store.view import View


class OwnerKind(Protocol):
    """Each answer is a reason in words, or None for no. A module with these two functions is one."""

    def still_reads(self, pod: Pod, ref: OwnerRef, view: View) -> str | None:
        """Whether the owner has yet to store what it needs from this finished pod."""

    def still_runs(self, pod: Pod, ref: OwnerRef, view: View) -> str | None:
        """Whether the owner runs to completion, and has not got there."""


# No `owners` entry overrides these: a mistake there would rerun or fail people's work.
FIXED: dict[Kind, OwnerKind] = {JOB: job, WORKFLOW: argo} | dict.fromkeys(TRAINING_JOBS, kubeflow)

_BUILT_IN_KINDS = {Kind(entry.group, entry.kind): Declared(entry) for entry in BUILT_IN if entry.kind}
_BUILT_IN_SELECTORS = tuple(entry for entry in BUILT_IN if entry.selector)
# Kueue takes it off once it has stored the pod's outcome.
_KUEUE_FINALIZER = "kueue.x-k8s.io/managed"
# A DaemonSet keeps a Failed pod for up to this long as its backoff, and replaces a missing one at once.
_DAEMON_SET_BACKOFF = 900.0


def _built_in(pod: Pod, ref: OwnerRef) -> OwnerKind | None:
    known = _BUILT_IN_KINDS.get(ref.kind)
    if ref.controller or (known and known.entry.done_when != "always"):
        return known
    # `always` holds only for a controlling reference. Whoever set any other may still read the pod.
    return openshift if ref.kind == REPLICATION_CONTROLLER and openshift.DEPLOYER_FOR in pod.labels else None


def _listed(ref: OwnerRef, policy: Policy) -> OwnerKind | None:
    for entry in policy.owners:
        if entry.kind and Kind(entry.group, entry.kind) == ref.kind:
            return Declared(entry)
    return None


def _selecting(entries: tuple[OwnerEntry, ...], pod: Pod) -> list[OwnerEntry]:
    return [entry for entry in entries if entry.selector and entry.selector.matches(pod.labels)]


def _owners(pod: Pod, policy: Policy) -> tuple[list[OwnerEntry], list[tuple[OwnerRef, OwnerKind | None]]]:
    """The entries that select the pod, and each reference that has a say, with its kind if that is known."""
    selecting = _selecting(policy.owners, pod)
    refs: list[tuple[OwnerRef, OwnerKind | None]] = []
    for ref in pod.owners:
        if kind := FIXED.get(ref.kind) or _listed(ref, policy):
            refs.append((ref, kind))
        elif not selecting:
            refs.append((ref, _built_in(pod, ref)))
    return selecting or _selecting(_BUILT_IN_SELECTORS, pod), refs


def _unknown(ref: OwnerRef) -> str:
    group = ref.kind.group or '""'
    return (
        f"podsweep cannot tell when {ref} is done with it; add to `owners`: "
        f"{{group: {group}, kind: {ref.kind.name}, doneWhen: ...}}"
    )


def _is_gone(pod: Pod, ref: OwnerRef, view: View) -> bool:
    try:
        return view.owner(existence_of(ref.kind), pod.namespace, ref) is None
    except Doubt as doubt:
        if doubt.cause is Cause.SYNCING:
            raise
        return False  # report the missing `owners` entry: granting the permission alone frees no pod


def is_bare(pod: Pod, policy: Policy) -> bool:
    return not pod.owners and not _owners(pod, policy)[0]


def owner_hold(case: Case[Pod]) -> Hold | None:
    """Why a finished pod must wait for an owner."""
    pod, _, view, policy, _ = case
    if _KUEUE_FINALIZER in pod.finalizers:
        return Hold(Cause.OWNER_NOT_DONE, "Kueue has not counted it yet")
    entries, refs = _owners(pod, policy)
    for entry in entries:
        if why := unlabelled(entry, pod):
            return Hold(Cause.OWNER_NOT_DONE, why)
    for ref, kind in refs:
        if kind is None:
            if not _is_gone(pod, ref, view):
                return Hold(Cause.OWNER_UNKNOWN, _unknown(ref))
        elif why := kind.still_reads(pod, ref, view):
            return Hold(Cause.OWNER_NOT_DONE, why)
    return argo.still_watched(case)


def owner_margins(case: Case[Pod], labelled: float) -> Iterator[Wait]:
    """The least that a pod waits for its owners' sake, whatever its rule says."""
    pod = case.record
    if pod.phase == "Failed" and any(ref.kind.is_named(DAEMON_SET.name) for ref in pod.owners):
        backoff = Wait.after(pod, pod.ended, _DAEMON_SET_BACKOFF, "the pod's end")
        yield backoff._replace(clock=f"{backoff.clock} (its DaemonSet's backoff)")
    yield from argo.margins(case, labelled)


def owed_to_owner(pod: Pod) -> Write | None:
    """The patch that must come before a removal. Only a finished pod has passed the guard."""
    return argo.release(pod) if pod.finished else None


def owners_asked(policy: Policy, *, if_done: bool) -> Iterator[Kind]:
    """The kinds that are read for margins or, with `if_done`, also to learn whether they are done."""
    if not if_done:
        yield WORKFLOW
        return
    entries = {Kind(e.group, e.kind): e for e in (*BUILT_IN, *reversed(policy.owners)) if e.kind}
    yield from FIXED
    yield from (kind for kind, entry in entries.items() if entry.done_when != "always")
    yield REPLICATION_CONTROLLER  # for OpenShift


def active_owner(pod: Pod, view: View, policy: Policy) -> str | None:
    """Why one of the pod's owners may have work under way."""
    entries, refs = _owners(pod, policy)
    for entry in entries:
        if why := unlabelled(entry, pod):
            return why
    for ref, kind in refs:
        if why := (kind.still_runs(pod, ref, view) if kind else _unknown(ref)):
            return why
    return None
