"""What a policy needs of the cluster, known before any object is seen."""

from collections.abc import Iterable, Iterator
from typing import Any

from policies.decision.gates import GATES
from policies.decision.targets import TARGETS, Target
from policies.records.base import Kind, Record, Source
from policies.records.jobs import JOB_SOURCES, AnyJob
from policies.records.pod import POD, Pod
from policies.rules.overrides import override_needs
from policies.spec.needs import FOLLOW, Need, Severity, to_judge
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Pods
from policies.spec.scope import scope_reads
from policies.spec.writes import MARK, UNMARK, Write


def needs_live_pods(policy: Policy) -> bool:
    """If not, only finished pods are listed and cached, which saves most of the memory."""
    return any(Pods.LIVE in rule.body.traits.removes or rule.min_replicas for rule in policy.rules)


def takes(policy: Policy, source: Source[Record]) -> bool:
    return any(source in rule.body.traits.takes for rule in policy.rules)


def job_sources(policy: Policy) -> list[Source[AnyJob]]:
    return [source for source in JOB_SOURCES.values() if takes(policy, source)]


def judged(policy: Policy) -> list[Source[Record]]:
    """The sources whose objects the policy labels and removes. The widening brake counts those."""
    return [each.source for each in TARGETS.values() if each.labelled and takes(policy, each.source)]


def _on_objects(target: Target[Any], writes: Iterable[Write]) -> Iterator[Need]:
    yield Need(target.source.kind, FOLLOW, *target.missing_permission)
    for write in writes:
        for verb, _, subresource in (permission.partition(" ") for permission in write.permissions):
            yield Need(target.source.kind, (verb,), *target.missing_permission, subresource)


def _of_rule(rule: Rule, policy: Policy, *, writes: bool) -> Iterator[Need]:
    traits = rule.body.traits
    yield from (to_judge(rule, source) for source in scope_reads(rule))
    yield from (need if writes else need.reads_only() for need in rule.body.needs(rule, policy))
    for target in TARGETS.values():
        if traits.removal and target.source in traits.takes:
            made = [*[MARK] * target.labelled, traits.removal] if writes else []
            yield from _on_objects(target, made)
            yield from target.needs(rule, policy)
            yield from override_needs(rule, policy)
    of_gates = (need for gate in GATES if gate.applies(rule, policy) for need in gate.needs(rule))
    yield from (need if writes else need.reads_only() for need in of_gates)


def needs(policy: Policy, *, writes: bool) -> Iterator[Need]:
    """Every permission that the policy may come to use. `writes` is false for a dry run."""
    yield from _on_objects(TARGETS[Pod], ())
    for rule in policy.rules:
        yield from _of_rule(rule, policy, writes=writes and rule.acts)
    if writes:
        yield Need(POD, UNMARK.permissions, "the labels of rules that were removed stay", Severity.NOTE)
    if writes and any(rule.acts for rule in policy.rules):
        yield Need(Kind("", "Event"), ("create",), "tenants see no Events of what was removed", Severity.NOTE)
