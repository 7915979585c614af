"""Warnings about a valid policy that does not do what its author will expect."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from policies.file.checks import phases_for
from policies.file.coverage import (
    covers_conditions,
    covers_scope,
    covers_selectors,
    kinds_remain,
    protects_no_more,
    remaining,
)
from policies.file.schema import SELECTORS, Argo, Conditions, Filter, Kubeflow, Limits, Live, Policy, Rule
from policies.file.states import PHASES
from policies.protections import PROTECTED_KINDS, protections_of
from policies.records.kubeflow import TRAINING_JOBS
from policies.records.workflow import WORKFLOW
from policies.selectors import Selector

# The owners whose pods a kind of rule is for.
_OWNERS: dict[type, Filter] = {
    Argo: Filter(include=(WORKFLOW.name,)),
    Kubeflow: Filter(include=tuple(kind.name for kind in TRAINING_JOBS)),
}
_HEALTHY_CONDITIONS = (None, "Ready", "ContainersReady", "Initialized", "PodScheduled")
# Bounds the time taken: in a policy of hundreds of rules, each is compared with the first ones only.
_MOST_PAIRS = 100_000


def _contradicted_key(selector: Selector) -> str | None:
    by_key = attrgetter("key")
    for key, group in groupby(sorted(selector.requirements(), key=by_key), by_key):
        requirements = list(group)
        # No selector can name a value with a NUL, so it stands for all that this one does not.
        values = next((r.values for r in requirements if r.operator == "In"), ("\0",))
        candidates: list[dict[str, str]] = [{}, *({key: value} for value in values)]
        if not any(all(r.matches(labels) for r in requirements) for labels in candidates):
            return str(key)
    return None


def _empty_scope(rule: Rule, policy: Policy) -> Iterator[str]:
    if not remaining(rule.namespaces):
        yield "its `namespaces` excludes all that it includes"
    if not remaining(rule.namespaces, policy.namespaces) or not remaining(policy.namespaces, rule.namespaces):
        yield "the policy's `namespaces` leaves out all of its namespaces"
    if not kinds_remain(rule.owner_kinds):
        yield "its `ownerKinds` excludes all that it includes"
    if (owners := _OWNERS.get(type(rule.body))) and not kinds_remain(owners, rule.owner_kinds):
        yield f"its `ownerKinds` leaves out {', '.join(owners.include or ())}"
    protections = sorted(protections_of(rule) & PROTECTED_KINDS.keys())
    if not kinds_remain(rule.owner_kinds, Filter(exclude=tuple(PROTECTED_KINDS[p] for p in protections))):
        yield f"all of its `ownerKinds` are protected; see `unprotect: [{', '.join(protections)}]`"
    for name, selector in zip(SELECTORS, rule.selectors, strict=True):
        if selector and (key := _contradicted_key(selector)):
            yield f"its `{name}` contradicts itself on {key}"


def _contradictions(rule: Rule, body: Conditions) -> Iterator[str]:
    phases = set(body.phases or phases_for(body))
    # Unknown is also a reason that container runtimes give.
    if body.states and set(body.states) <= set(PHASES) - {"Unknown"} - phases:
        yield f"its `states` has only phases that it never sees; it sees {', '.join(sorted(phases))}"
    if body.scheduled is False:
        if body.node_ready is not None or rule.node_selector:
            yield "`scheduled: false` asks for no node, and `nodeReady` or `nodeSelector` for one"
        if body.restarts or body.exit_codes or phases == {"Running"}:
            yield "a pod that is not scheduled has never run"


def _shadows(earlier: Rule, rule: Rule) -> bool:
    first, second = earlier.body, rule.body
    if earlier.dry_run or rule.gang:
        return False
    if isinstance(first, Conditions) and isinstance(second, Conditions):
        claims = type(first) is type(second) and covers_conditions(first, second)
    elif isinstance(first, Argo) and isinstance(second, Argo):
        same_pods = first.instance_id in (None, second.instance_id)
        claims = same_pods and first.default_strategy == second.default_strategy
    elif isinstance(first, Kubeflow) and isinstance(second, Kubeflow):
        claims = first.default_clean_pod_policy == second.default_clean_pod_policy
    else:
        claims = earlier.keep is not None
    return claims and covers_scope(earlier, rule) and protects_no_more(earlier, rule)


def _never_claims(rule: Rule, earlier: tuple[Rule, ...], policy: Policy) -> Iterator[str]:
    yield from _empty_scope(rule, policy)
    if isinstance(body := rule.body, Conditions):
        yield from _contradictions(rule, body)
    for other in earlier:
        if _shadows(other, rule):
            yield f"rule {other.name} comes first and claims all of its pods"


def _matches_healthy_pods(rule: Rule, body: Live) -> bool:
    waits = body.after or body.age or rule.notice or rule.min_pod_age
    ailing = body.reasons or body.exit_codes or body.restarts or False in (body.scheduled, body.node_ready)
    ready = body.conditions is None or any(
        c.type in _HEALTHY_CONDITIONS and c.status in (None, "True") and not (c.reason or c.lasting)
        for c in body.conditions
    )
    running = all("Running" in words for words in (body.phases, body.states) if words)
    return running and ready and not (waits or ailing or rule.node_selector)


def _takers(rule: Rule, earlier: tuple[Rule, ...]) -> Iterator[Rule]:
    """The `finished` rules that get a workload rule's pods before any rule of that kind does."""
    owners = _OWNERS.get(type(rule.body))
    for other in earlier if owners else ():
        if other.dry_run:
            continue
        if type(other.body) is type(rule.body):
            return
        if (
            other.finished
            and kinds_remain(owners, other.owner_kinds, rule.owner_kinds)
            and remaining(other.namespaces, rule.namespaces)
            and remaining(rule.namespaces, other.namespaces)
            and covers_selectors(other, rule)
        ):
            yield other


def _rule_warnings(rule: Rule, earlier: tuple[Rule, ...], policy: Policy) -> Iterator[str]:
    if why := next(_never_claims(rule, earlier, policy), None):
        yield f"rule {rule.name} can never claim a pod: {why}"
        return
    if rule.live and _matches_healthy_pods(rule, rule.live):
        yield f"rule {rule.name} matches healthy pods, and each replacement at once; add `age` or `after`"
    if rule.keep and rule.dry_run:
        yield f"rule {rule.name} keeps nothing: with `dryRun`, later rules still get its pods"
    for other in _takers(rule, earlier):
        asks = "podGC" if rule.argo else "cleanPodPolicy"
        yield (
            f"rule {other.name} comes before rule {rule.name} and takes its finished pods, "
            f"whatever {asks} says; put {rule.name} first"
        )


def _zero_limits(limits: Limits) -> Iterator[str]:
    for name, allowance in (("evictions", limits.evictions), ("deletions", limits.deletions)):
        scopes = {"total": allowance.total, "perNamespace": allowance.per_namespace}
        for key, allowed in (scopes | {"perNode": allowance.per_node}).items():
            if allowed == 0:
                yield f"`limits.{name}.{key}` is 0, which allows no {name}; it does not mean unlimited"


def warnings(policy: Policy) -> list[str]:
    found = [*_zero_limits(policy.limits)]
    if not policy.rules:
        found.append("the policy has no rules, so it removes nothing")
    for index, rule in enumerate(policy.rules):
        found += _rule_warnings(rule, policy.rules[: min(index, _MOST_PAIRS // len(policy.rules))], policy)
    return found
