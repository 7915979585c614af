"""The decision for a training job's Service: it goes with its pod, also when that is already gone."""

from policies.file.schema import Policy, Rule
from policies.records.base import Labelled, Record
from policies.records.kubeflow import REPLICA_INDEX
from policies.records.pod import PODS
from policies.rules import kubeflow
from policies.scope import covers_namespace, outside_own_scope, outside_surroundings
from policies.verdict import UNCLAIMED, Action, Cause, Doubt, Hold, Removal, Verdict, Write
from policies.view import View


def _by_rule(service: Labelled, rule: Rule, view: View, now: float) -> Verdict | None:
    if rule.dry_run or not (rule.keep or rule.kubeflow) or outside_own_scope(rule, service):
        return None
    pod = view.find(PODS, service.namespace, service.name)
    if pod and not pod.terminating:
        return Verdict(Action.KEEP, "its pod is still there", rule.name, Cause.RETAINED)
    if outside_surroundings(rule, service.namespace, pod.node if pod else "", view):
        return None
    if rule.kubeflow is None:
        return Verdict(Action.KEEP, "a `keep` rule holds it", rule.name, Cause.KEEP_RULE)
    answer = kubeflow.by_clean_pod_policy(rule.kubeflow, service, view, would_run=True)
    if isinstance(answer, Hold):
        return Verdict(Action.KEEP, answer.reason, rule.name, answer.cause)
    if not isinstance(answer, Removal):
        return None
    seconds, start, _ = answer.wait
    due = now if start is None else start + max(seconds, rule.notice)
    if due > now:
        return Verdict(Action.DELETE, answer.reason, rule.name, due=due, again=due)
    return Verdict(Action.DELETE, answer.reason, rule.name, due=due, write=Write.DELETE)


def decide_service(service: Record, view: View, policy: Policy, now: float) -> Verdict:
    if (
        not isinstance(service, Labelled)
        or REPLICA_INDEX not in service.labels
        or len(service.owners) != 1
        or not kubeflow.belongs_to_training_job(service)
        or service.terminating
        or service.kept
        or not covers_namespace(policy.namespaces, service.namespace)
    ):
        return UNCLAIMED
    try:
        return next(filter(None, (_by_rule(service, rule, view, now) for rule in policy.rules)), UNCLAIMED)
    except Doubt as doubt:
        return Verdict(Action.KEEP, doubt.reason, cause=doubt.cause)
