"""Warnings about a valid policy that does not do what its author will expect."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from policies.base.durations import format_duration
from policies.base.selectors import Selector
from policies.formats.policy.coverage import (
    covers_scope,
    covers_selectors,
    kinds_remain,
    protects_no_more,
    remaining,
)
from policies.rules.finished import Finished
from policies.rules.protections import PROTECTED_KINDS
from policies.spec.keys import Filter
from policies.spec.limits import Limits
from policies.spec.policy import SELECTORS, Policy, Rule
from policies.spec.rule_kind import Pods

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


def _own_owners(rule: Rule) -> Filter | None:
    names = tuple(kind.name for kind in rule.body.traits.owners)
    return Filter(include=names) if names else None


def _empty_scope(rule: Rule, policy: Policy) -> Iterator[str]:
    if not remaining(rule.namespaces):
        yield "its `namespaces` excludes all that it includes"
    if not remaining(rule.namespaces, policy.namespaces) or not remaining(policy.namespaces, rule.namespaces):
        yield "the policy's `namespaces` leaves out all of its namespaces"
    if not kinds_remain(rule.owner_kinds):
        yield "its `ownerKinds` excludes all that it includes"
    if (owners := _own_owners(rule)) and not kinds_remain(owners, rule.owner_kinds):
        yield f"its `ownerKinds` leaves out {', '.join(owners.include or ())}"
    protections = sorted(rule.protections & PROTECTED_KINDS.keys())
    if not kinds_remain(rule.owner_kinds, Filter(exclude=tuple(PROTECTED_KINDS[p] for p in protections))):
        yield f"all of its `ownerKinds` are protected; see `unprotect: [{', '.join(protections)}]`"
    for name, selector in zip(SELECTORS, rule.selectors, strict=True):
        if selector and (key := _contradicted_key(selector)):
            yield f"its `{name}` contradicts itself on {key}"


def _shadows(earlier: Rule, rule: Rule) -> bool:
    claims = not earlier.dry_run and rule.body.shadowed_by(earlier.body)
    return claims and covers_scope(earlier, rule) and protects_no_more(earlier, rule)


def never_claims(rule: Rule, earlier: tuple[Rule, ...], policy: Policy) -> Iterator[str]:
    yield from _empty_scope(rule, policy)
    yield from rule.body.contradictions(rule)
    for other in earlier:
        if _shadows(other, rule):
            yield f"rule {other.name} comes first and claims all of its pods"


def _takers(rule: Rule, earlier: tuple[Rule, ...]) -> Iterator[Rule]:
    """The rules for any finished pod that get this rule's pods before a rule of its kind does."""
    owners = _own_owners(rule)
    for other in earlier if owners else ():
        if other.dry_run:
            continue
        if type(other.body) is type(rule.body):
            return
        if (
            other.body.traits.removes is Pods.FINISHED
            and not other.body.traits.owners
            and kinds_remain(owners, other.owner_kinds, rule.owner_kinds)
            and remaining(other.namespaces, rule.namespaces)
            and remaining(rule.namespaces, other.namespaces)
            and covers_selectors(other, rule)
        ):
            yield other


def _rule_warnings(rule: Rule, earlier: tuple[Rule, ...], policy: Policy) -> Iterator[str]:
    if why := next(never_claims(rule, earlier, policy), None):
        yield f"rule {rule.name} can never claim a pod: {why}"
        return
    yield from (f"rule {rule.name} {warning}" for warning in rule.body.warnings(rule))
    if isinstance(rule.body, Finished) and 0 < (policy.overrides.max_ttl or 0) < rule.body.after:
        yield (
            f"rule {rule.name} waits longer than `maxTTL`, so a pod whose ttl asks for more goes sooner; "
            f"raise `maxTTL` to {format_duration(rule.body.after)}"
        )
    for other in _takers(rule, earlier):
        yield (
            f"rule {other.name} comes before rule {rule.name} and takes its finished pods, "
            f"whatever {rule.body.traits.setting} says; put {rule.name} first"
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
