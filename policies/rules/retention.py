"""`keepLast` and `keepAtMost`: which of an owner's finished pods are its newest."""

import math
from functools import partial
from itertools import takewhile

from policies.records.core import CRON_JOB, JOB, JOBS
from policies.records.pod import Pod
from policies.spec.policy import Rule
from policies.spec.rule_kind import Case, Pods
from policies.spec.scope import outside_own_scope, outside_surroundings


def _is_rival(rule: Rule, case: Case[Pod]) -> bool:
    """Whether an earlier rule removes pods of this namespace, and a pod alone tells if it is one of them."""
    asks_more = (rule.node_selector, rule.priority_threshold, rule.min_replicas, rule.min_pod_age)
    return (
        rule.acts
        and rule.body.traits.removes is Pods.FINISHED
        and all(key is None for key in asks_more)
        and rule.protections <= {"bare", "ownerless"}
        and not outside_surroundings(rule, case.record.namespace, "", case.view)
    )


def _counts(rule: Rule, rivals: list[Rule], pod: Pod) -> bool:
    """Whether a pod takes one of the places. Being too young to claim is no bar.

    One that an earlier rule has must not, or it would push out the very pods that are to stay. An earlier
    rule that waits for an age takes the oldest pods first, and those push out none.
    """
    if pod.terminating or pod.kept or outside_own_scope(rule, pod) or rule.body.skips(pod, math.inf):
        return False
    return not any(each.body.always_claims(pod) and not outside_own_scope(each, pod) for each in rivals)


def among_newest(size: int | None, case: Case[Pod]) -> bool | None:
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
    counts = partial(_counts, rule, rivals)
    if not counts(pod):  # it has no place to lose
        return True
    names = rule.name, *(rival.name for rival in rivals)
    return view.among_newest(pod, size, (pod.namespace, owner.uid), names, counts)
