"""Gangs whose pods belong to any owners. Only those owners show an update, a scale-in or the job's end."""

from collections.abc import Iterable, Sequence

from policies.base.causes import Cause, Doubt
from policies.gangs.quorum import Quorum, met_since, succeeded
from policies.gangs.replicas import wanted
from policies.gangs.shape import FINISHED, NOTHING_MISSING, UPDATING, WHOLE, Observed, Pause, Shape, Unit
from policies.owners.guard import FIXED
from policies.records.core import STATEFUL_SET, WORKLOADS
from policies.records.pod import PODS, Pod
from policies.store.table import by_owner
from policies.store.view import View

_ON_LEFTOVERS = Pause("only the pods of an earlier run make up its minimum", forgets=False)


def _template(pod: Pod) -> str:
    return pod.labels.get("pod-template-hash") or pod.labels.get("controller-revision-hash", "")


def _updating(live: Sequence[Pod]) -> bool:
    """Whether one workload has pods of two templates. A Deployment names its ReplicaSets after their hash."""
    templates = {
        (pod.owner.kind, pod.owner.name.removesuffix(f"-{_template(pod)}"), _template(pod))
        for pod in live
        if pod.owner
    }
    return len({template[:2] for template in templates}) < len(templates)


def _outdated(live: Sequence[Pod], view: View) -> bool:
    """A StatefulSet deletes a pod before it makes the new one, which admission may then refuse."""
    templates = {(pod.owner, _template(pod)) for pod in live}
    return any(
        (workload := view.owner(WORKLOADS[ref.kind], live[0].namespace, ref))
        and workload.revision not in (None, template)
        for ref, template in templates
        if ref and ref.kind == STATEFUL_SET
    )


def _finished(pods: Sequence[Pod], view: View) -> bool:
    return bool(pods) and all(
        pod.owner and pod.owner.kind in FIXED and not FIXED[pod.owner.kind].still_runs(pod, pod.owner, view)
        for pod in pods
    )


def _leftovers(pods: Sequence[Pod], live: Sequence[Pod]) -> set[str]:
    """The UIDs of other owners' pods that had ended before any that is live was made."""
    if len(live) in (0, len(pods)):
        return set()
    owners, began = set(map(by_owner, live)), min(pod.created for pod in live)
    return {pod.uid for pod in pods if by_owner(pod) not in owners and (pod.ended or pod.created) <= began}


def _in_place(pod: Pod) -> bool:
    """Whether it fills one of its owner's replicas, Ready or not."""
    return not pod.terminating and (not pod.finished or succeeded(pod))


def _with_scale(unit: Unit, live: Sequence[Pod], view: View) -> Unit:
    """Missing pods are a breach only if their owners still want enough of them to make up the minimum."""
    parts = unit.quorum.parts or [unit.quorum]
    missing = max(part.minimum - sum(map(_in_place, part.pods)) for part in parts)
    if missing <= 0 or not live:
        return unit
    unknown = []
    for ref, pod in {pod.owner: pod for pod in live}.items():
        try:
            desired = wanted(ref, pod.namespace, view)
        except Doubt as doubt:
            if doubt.cause is Cause.SYNCING:
                raise
            unknown.append(doubt.reason)
        else:
            missing -= max(desired - sum(map(_in_place, view.related(PODS, by_owner, by_owner(pod)))), 0)
    if unknown:  # a scale-in leaves no Failed pod behind
        newest = {by_owner(pod): pod.created for pod in sorted(live, key=lambda pod: pod.created)}
        missing -= sum(
            not (_in_place(pod) or pod.terminating)
            and newest.get(by_owner(pod), 0.0) <= (pod.ended or pod.created)
            for pod in unit.members
        )
    if missing <= 0:
        return unit
    return unit._replace(maybe_scaled=min(unknown)) if unknown else unit._replace(pause=NOTHING_MISSING)


def _size(quorum: Quorum) -> int:
    return quorum.parts[0].minimum if quorum.parts else quorum.minimum


def _pause(seen: Observed, live: Sequence[Pod], quorum: Quorum) -> Pause | None:
    if _size(quorum) < 1:
        return Pause("it has no minimum")
    if _updating(live):
        return UPDATING
    # Owners are read only for a gang that is short, so a healthy cluster needs no watch on them.
    if met_since(quorum) is not None:
        leftovers = _leftovers(seen.pods, live)
        return _ON_LEFTOVERS if leftovers and met_since(quorum.without(leftovers)) is None else None
    if _finished(seen.pods, seen.view):
        return FINISHED
    return UPDATING if _outdated(live, seen.view) else None


def loose_shape(seen: Observed, quorum: Quorum, terms: Iterable[str], pause: Pause | None) -> Shape:
    """`terms` are what the gang's definition adds to its revision."""
    live = [pod for pod in seen.pods if not pod.finished]
    # Another owner's pods under the same name are another gang, whose health has yet to be seen.
    revision = frozenset({*terms, *(f"{pod.owner.uid}/{_template(pod)}" for pod in live if pod.owner)})
    unit = Unit(quorum, seen.pods, pause or _pause(seen, live, quorum))
    unit = unit if unit.pause else _with_scale(unit, live, seen.view)
    return Shape({WHOLE: unit}, revision, batch=True, ephemeral=True)
