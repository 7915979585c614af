"""What keeps a rule from claiming a pod that it otherwise would."""

from collections.abc import Callable, Iterator

from policies.owners.guard import active_owner, is_bare
from policies.records.base import Labelled, Record, Source
from policies.records.core import BUDGETS, CRON_JOB, PRIORITY_CLASSES, VOLUME_CLAIMS
from policies.records.jobs import CRON_WORKFLOW
from policies.records.pod import Pod
from policies.spec.policy import Policy, Protection, Rule
from policies.spec.rule_kind import Case
from policies.spec.verdict import Skip
from policies.store.table import OwnerKey, by_namespace, by_owner, replicas
from policies.store.view import View

CRITICAL_PRIORITY = 2_000_000_000

# The protections that spare every pod of one kind of owner.
PROTECTED_KINDS: dict[Protection, str] = {"daemonSet": "DaemonSet", "statefulSet": "StatefulSet"}


# The labels and annotations by which each knows its objects.
_MANAGERS = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "argocd.argoproj.io/hook": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "meta.helm.sh/release-name": "Helm",
    "helm.sh/hook": "Helm",
    "app.kubernetes.io/instance": "Argo CD or Helm",  # all that Argo CD sets by default before version 3
}


def _managed(record: Labelled) -> str | None:
    if record.owner and record.owner.kind in (CRON_JOB, CRON_WORKFLOW):
        return None  # its labels come from a template, and only its owner is managed
    for key, manager in _MANAGERS.items():
        if key in record.labels or key in record.annotations:
            return f"{manager} would create it again ({key})"
    return (
        "Helm would create it again" if record.labels.get("app.kubernetes.io/managed-by") == "Helm" else None
    )


def _owned_by(pod: Pod, name: Protection) -> str | None:
    kind = PROTECTED_KINDS[name]
    return f"a {kind} owns it" if any(ref.kind.is_named(kind) for ref in pod.owners) else None


def _claims_volume(pod: Pod, rule: Rule, view: View) -> str | None:
    for name in pod.spec.volume_claims:
        claim = view.find(VOLUME_CLAIMS, pod.namespace, name) if rule.storage_classes else None
        if (
            claim is None
            or not claim.storage_class  # "" is how a claim asks for no class
            or claim.storage_class in (rule.storage_classes or ())
        ):
            return f"it mounts the claim {name}"
    return None


def _lacks_budget(pod: Pod, view: View) -> str | None:
    budgets = view.related(BUDGETS, by_namespace, pod.namespace)
    if any(b.selector and not b.selector.problem() and b.selector.matches(pod.labels) for b in budgets):
        return None
    return "no disruption budget covers it"


# Those that read other objects come last.
_CHECKS: dict[Protection, Callable[[Pod, Rule, View, Policy], str | None]] = {
    "critical": lambda pod, *_: (
        "its priority is critical" if pod.spec.priority >= CRITICAL_PRIORITY else None
    ),
    "daemonSet": lambda pod, *_: _owned_by(pod, "daemonSet"),
    "statefulSet": lambda pod, *_: _owned_by(pod, "statefulSet"),
    "localStorage": lambda pod, *_: (
        "it has an emptyDir, hostPath or ephemeral volume" if pod.spec.local_storage else None
    ),
    "bare": lambda pod, _rule, _view, policy: "it has no owner" if is_bare(pod, policy) else None,
    # Unlike `bare`, this covers pods whose owner is known only by their labels, such as Airflow's.
    "ownerless": lambda pod, *_: None if pod.owners else "it has no owner reference",
    "managed": lambda pod, *_: _managed(pod),
    "resourceClaims": lambda pod, *_: "it has resource claims" if pod.spec.resource_claims else None,
    "pvc": lambda pod, rule, view, _policy: _claims_volume(pod, rule, view),
    "withoutPDB": lambda pod, _rule, view, _policy: _lacks_budget(pod, view),
    "activeOwner": lambda pod, _rule, view, policy: active_owner(pod, view, policy),
}


def _remaining(pod: Record) -> OwnerKey | None:
    return by_owner(pod) if isinstance(pod, Pod) and not pod.terminating else None


def _too_few_replicas(pod: Pod, least: int, view: View) -> bool:
    index = _remaining if pod.finished else replicas  # a dead pod is no replica for a live one
    bucket = by_owner(pod) if pod.finished else replicas(pod)
    too_few = pod.owner is not None and len(view.siblings(index, bucket)) < least
    if too_few:
        view.lines.append((index, bucket, least))
    return too_few


def _protected(key: str, why: str, again: float | None = None) -> Skip:
    return Skip(f"protected by `{key}`: {why}", again, key)


def protection_reads(rule: Rule) -> Iterator[Source[Record]]:
    if "withoutPDB" in rule.protections:
        yield BUDGETS
    if "pvc" in rule.protections and rule.storage_classes:
        yield VOLUME_CLAIMS
    if isinstance(rule.priority_threshold, str):
        yield PRIORITY_CLASSES


def job_protection(job: Labelled, rule: Rule) -> Skip | None:
    why = _managed(job) if "managed" in rule.protections else None
    return _protected("managed", why) if why else None


def protection(case: Case[Pod]) -> Skip | None:
    pod, rule, view, policy, now = case
    if active := rule.protections:
        for name, check in _CHECKS.items():
            if name in active and (why := check(pod, rule, view, policy)):
                return _protected(name, why)
    if (threshold := rule.priority_threshold) is not None:
        least = threshold if isinstance(threshold, int) else view.get(PRIORITY_CLASSES, "", threshold).value
        if pod.spec.priority >= least:
            return _protected("priorityThreshold", f"its priority is {pod.spec.priority}")
    if rule.min_pod_age is not None:
        if pod.started is None:
            return _protected("minPodAge", "it has not started")
        if (old_enough := pod.started + rule.min_pod_age) > now:
            return _protected("minPodAge", "it started too recently", old_enough)
    if rule.min_replicas and _too_few_replicas(pod, rule.min_replicas, view):
        return _protected("minReplicas", f"its owner has fewer than {rule.min_replicas} pods")
    return None
