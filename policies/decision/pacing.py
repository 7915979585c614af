"""Paces evictions per workload: healthy pods go one at a time, and evicting that does not help backs off."""

from collections.abc import Iterable

from policies.base.causes import Cause
from policies.base.durations import DAY, format_duration
from policies.records.base import Kind, OwnerRef, Record
from policies.records.core import WORKLOADS
from policies.records.pod import PODS, Pod
from policies.rules.protections import PROTECTED_KINDS
from policies.spec.needs import Need, of_owners
from policies.spec.policy import Rule
from policies.spec.rule_kind import Case
from policies.spec.verdict import Hold
from policies.store.cluster import EvictionHistory
from policies.store.table import replicas
from policies.store.topics import LastEviction
from policies.store.view import View

FIRST_BACKOFF = 60.0
LONGEST_BACKOFF = 6 * 3600.0
# An owner's evictions are forgotten after this long without one.
MEMORY = DAY
# An eviction that has not shown in the cache by then did not happen.
_SHOWS_WITHIN = 120.0


_LEADER_WORKER_SET = "leaderworkerset.sigs.k8s.io/name"
_POD_CLIQUE = Kind("grove.io", "PodClique")


def _set_of(pod: Pod, owner: OwnerRef) -> str | None:
    """The set that spreads one service's pods over many direct owners."""
    if name := pod.labels.get(_LEADER_WORKER_SET):
        return f"LeaderWorkerSet/{name}"
    if owner.kind == _POD_CLIQUE and (name := pod.labels.get("app.kubernetes.io/part-of")):
        return f"PodCliqueSet/{name}"
    return None


def workload_of(pod: Pod) -> str | None:
    """Names the pods that take turns: those of one set, or else of one direct owner."""
    return f"{pod.namespace}/{_set_of(pod, pod.owner) or pod.owner.uid}" if pod.owner else None


# Indexes, so that counting a replica's siblings costs the same at any size.
def _active(pod: Record) -> str | None:
    return workload_of(pod) if isinstance(pod, Pod) and not (pod.finished or pod.terminating) else None


def _unready(pod: Record) -> str | None:
    return _active(pod) if isinstance(pod, Pod) and not pod.ready else None


def _leaving(pod: Record) -> str | None:
    return workload_of(pod) if isinstance(pod, Pod) and pod.terminating else None


def _recent(workload: str, view: View, now: float) -> EvictionHistory | None:
    last = view.evictions(workload)
    return last if last and now < last.at + MEMORY else None


def _backoff(pod: Pod, last: EvictionHistory | None, due: float, now: float) -> Hold | None:
    if last is None or not last.is_replacement(pod):
        return None
    wait = min(FIRST_BACKOFF * 2 ** min(last.strikes, 20), LONGEST_BACKOFF)
    until = max(last.at, due) + wait
    if now >= until:
        return None
    reason = f"evicting does not help: it replaced an evicted pod, so it waits {format_duration(wait)} more"
    return Hold(Cause.EVICTING_DOES_NOT_HELP, reason, until)


def _turn(pod: Pod, owner: OwnerRef, last: EvictionHistory | None, view: View, now: float) -> Hold | None:
    workload, in_set = workload_of(pod), _set_of(pod, owner)
    if unready := len(view.siblings(_unready, workload)):
        return Hold(Cause.PACING, f"waiting for {unready} other pod(s) of {in_set or owner} to be Ready")
    waits = "waiting for the last evicted pod's replacement"
    active = view.siblings(_active, workload)
    evicted = view.table(PODS).records[last.pod_key] if last and last.pod_key in active else None
    unseen = last and evicted and pod.uid != evicted.uid == last.pod_uid
    if last and unseen and now < last.at + _SHOWS_WITHIN:
        return Hold(Cause.PACING, waits, last.at + _SHOWS_WITHIN)
    if in_set and view.siblings(_leaving, workload):
        return Hold(Cause.PACING, f"waiting for a pod of {in_set} that is being deleted to be replaced")
    if (in_set or not _states_replicas(owner)) and last and len(active) < last.active:
        return Hold(Cause.PACING, waits, last.at + MEMORY)
    return None


def _states_replicas(owner: OwnerRef) -> bool:
    return owner.kind in WORKLOADS and owner.controller


def _shortfall(pod: Pod, owner: OwnerRef, view: View) -> Hold | None:
    """The owner's own count survives a restart of podsweep, and follows a scale-in."""
    if _states_replicas(owner) and (wanted := view.owner(WORKLOADS[owner.kind], pod.namespace, owner)):
        has = len(view.siblings(replicas, replicas(pod)))
        if has < wanted.desired:
            return Hold(Cause.PACING, f"waiting for {owner} to have {wanted.desired} pods; it has {has}")
    return None


def pacing_needs(rule: Rule) -> Iterable[Need]:
    spared = {PROTECTED_KINDS.get(name) for name in rule.protections}
    return of_owners(rule, (kind for kind in WORKLOADS if kind.name not in spared))


def pace(case: Case[Pod], due: float) -> Hold | None:
    """Why a pod that is due for eviction must wait."""
    pod, _, view, _, now = case
    owner, workload = pod.owner, workload_of(pod)
    if owner is None or workload is None:
        return None
    if not pod.ready:
        view.siblings(_active, workload)  # its eviction is noted with their count, which may be in doubt
        hold = _backoff(pod, _recent(workload, view, now), due, now)
        if hold:  # its wait is its own, and ends early if the last eviction is refused
            view.reads.append(LastEviction(workload))
        return hold
    # The owners of a set each have their own count. Any other workload has one owner, and so one line.
    line = (workload, None if _set_of(pod, owner) else owner)
    if hold := _turn(pod, owner, _recent(workload, view, now), view, now):
        view.lines.append(line)
    elif hold := _shortfall(pod, owner, view):
        view.lines.append((workload, owner))
    return hold


def after_eviction(pod: Pod, workload: str, view: View, now: float) -> EvictionHistory:
    """What to remember once this pod's eviction is under way."""
    view.namespace = pod.namespace
    active, last = view.siblings(_active, workload), _recent(workload, view, now)
    newest, originals, strikes = (
        (last.newest, last.originals, last.strikes) if last else (None, frozenset(), 0)
    )
    if not pod.ready and newest is None:
        siblings = [pod, *view.related(PODS, _active, workload)]
        newest = max(each.created for each in siblings)
        originals = frozenset(each.uid for each in siblings if each.created == newest)
    elif not pod.ready and last and last.is_replacement(pod):
        strikes += 1
    return EvictionHistory(pod.key, pod.uid, now, len(active), newest, originals, strikes)
