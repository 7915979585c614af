"""`keepLast` and `keepAtMost`: which of an owner's finished pods are its newest."""

import math
from functools import partial
from itertools import takewhile

from policies.conditions import unmet_by_pod
from policies.file.schema import Finished, Rule
from policies.owners.argo import has_argos_label
from policies.protections import protections_of
from policies.records.core import CRON_JOB, JOB, JOBS
from policies.records.pod import Pod
from policies.rules import argo
from policies.rules.base import Case
from policies.scope import outside_own_scope, outside_surroundings


def _meets(rule: Rule, body: Finished, pod: Pod, now: float) -> bool:
    return pod.finished and not (outside_own_scope(rule, pod) or unmet_by_pod(body, pod, now))


def _is_rival(rule: Rule, case: Case) -> bool:
    """Whether an earlier rule removes pods of this namespace, and a pod alone tells if it is one of them."""
    asks_more = (rule.node_selector, rule.priority_threshold, rule.min_replicas, rule.min_pod_age)
    return (
        not rule.dry_run
        and (rule.argo is not None or (rule.finished is not None and rule.finished.node_ready is None))
        and all(key is None for key in asks_more)
        and protections_of(rule) <= {"bare", "ownerless"}
        and not outside_surroundings(rule, case.pod.namespace, "", case.view)
    )


def _takes(rival: Rule, pod: Pod) -> bool:
    """Whether the rival claims the pod at any age.

    One that waits for an age does not count: it takes the oldest pods first, and those displace none.
    """
    if rival.finished:
        return _meets(rival, rival.finished, pod, pod.created)
    assert rival.argo
    passed_over = outside_own_scope(rival, pod) or argo.passes(rival.argo, pod, pod.created)
    return not (passed_over or has_argos_label(pod))


def _counts(rule: Rule, body: Finished, rivals: list[Rule], pod: Pod) -> bool:
    """Whether a pod takes one of the places. Being too young to claim is no bar.

    One that an earlier rule has must not, or it would push out the very pods that are to stay.
    """
    if pod.terminating or pod.kept or not _meets(rule, body, pod, math.inf):
        return False
    return not any(_takes(rival, pod) for rival in rivals)


def among_newest(size: int | None, body: Finished, case: Case) -> bool | None:
    """None where there is no such limit, or no owner to count by."""
    pod, rule, view, policy, _ = case
    owner = pod.owner
    if size is None or owner is None:
        return None
    job = view.owner(JOBS, pod.namespace, owner) if owner.kind == JOB else None
    if job and job.owner and job.owner.kind == CRON_JOB:
        owner = job.owner
    rivals = [
        each for each in takewhile(lambda other: other is not rule, policy.rules) if _is_rival(each, case)
    ]
    counts = partial(_counts, rule, body, rivals)
    if not counts(pod):  # it has no place to lose
        return True
    names = rule.name, *(rival.name for rival in rivals)
    return view.among_newest(pod, size, (pod.namespace, owner.uid), names, counts)
