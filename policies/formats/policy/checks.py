"""What types cannot say. Only the first problem is shown, so later checks may assume earlier ones."""

import re
from collections.abc import Collection

from policies.base.syntax import is_label_value, is_subdomain
from policies.base.text import quoted
from policies.formats.policy.owner_checks import owner_kind_problem, owners_problems
from policies.records.jobs import SCHEDULES
from policies.rules.jobs import Jobs
from policies.spec.keys import Filter
from policies.spec.policy import SELECTORS, Policy, Rule
from policies.spec.problems import LABEL_VALUE, Problems, empty_keys, selector_problems, under

NAMESPACE_PATTERN = re.compile(r"[-a-z0-9*]{1,63}")
_MOST_EXPRESSIONS = 32  # each is answered for every pod


def _listed(wanted: Filter) -> dict[str, tuple[str, ...]]:
    return {"include": wanted.include or (), "exclude": wanted.exclude}


def _filter(wanted: Filter) -> Problems:
    return (problem for problem in empty_keys(wanted) if problem[0] == ("include",))


def _namespaces(wanted: Filter) -> Problems:
    yield from _filter(wanted)
    for key, patterns in _listed(wanted).items():
        for index, pattern in enumerate(patterns):
            if not NAMESPACE_PATTERN.fullmatch(pattern):
                cause = "use lower-case letters, digits, `-` and `*`, one name to an entry"
                yield (key, index), f"{quoted(pattern)} can match no namespace; {cause}"


def _owner_kinds(wanted: Filter, declared: Collection[str]) -> Problems:
    yield from _filter(wanted)
    for key, names in _listed(wanted).items():
        listed = set(names)
        for index, name in enumerate(names):
            if problem := owner_kind_problem(name, listed, declared):
                yield (key, index), problem


def _protections(rule: Rule) -> Problems:
    written = {
        "protect": rule.protect or None,
        "unprotect": rule.unprotect or None,
        "priorityThreshold": rule.priority_threshold,
        "storageClasses": rule.storage_classes,
        "minReplicas": rule.min_replicas,
        "minPodAge": rule.min_pod_age,
    }
    for key, value in written.items():
        if not rule.body.traits.removal and value is not None:
            kind = rule.body.traits.key
            yield (key,), f"`{key}` has no place in a `{kind}` rule: a pod that it spared would not be kept"
    if both := set(rule.protect) & set(rule.unprotect):
        yield ("unprotect",), f"`{min(both)}` is in both `protect` and `unprotect`"
    if rule.storage_classes is not None and "pvc" not in rule.protections:
        yield ("storageClasses",), "`storageClasses` narrows the protection `pvc`; add `protect: [pvc]`"
    yield from (problem for problem in empty_keys(rule) if problem[0] == ("storageClasses",))
    for index, name in enumerate(rule.storage_classes or ()):
        if not is_subdomain(name):
            yield ("storageClasses", index), f"{quoted(name)} is not the name of a StorageClass"
    if isinstance(name_or_value := rule.priority_threshold, str) and not is_subdomain(name_or_value):
        cause = "is neither a whole number nor the name of a PriorityClass"
        yield ("priorityThreshold",), f"{quoted(name_or_value)} {cause}"


def _rule(rule: Rule, declared: Collection[str]) -> Problems:
    if not (rule.name and is_label_value(rule.name)):
        yield ("name",), f"the rule name {quoted(rule.name)} must be {LABEL_VALUE}"
    if rule.namespaces:
        yield from under(("namespaces",), _namespaces(rule.namespaces))
    if rule.owner_kinds:
        if isinstance(rule.body, Jobs):  # it sees the owners of jobs
            declared = {*declared, *(source.kind.name for source in SCHEDULES.values())}
        yield from under(("ownerKinds",), _owner_kinds(rule.owner_kinds, declared))
    for key, selector in zip(SELECTORS, rule.selectors, strict=True):
        if selector:
            yield from under((key,), selector_problems(selector, annotations=key == "annotationSelector"))
    try:
        _ = rule.expression
    except ValueError as error:
        yield ("when",), f"`when` {error}"
    if rule.schedule:
        if not rule.body.traits.removal:
            cause = "it holds at all times. Give the schedule to the rules that remove"
            yield ("schedule",), f"`schedule` has no place in a `{rule.body.traits.key}` rule: {cause}"
        yield from under(("schedule",), rule.schedule.problems())
    yield from _protections(rule)
    if rule.archive is not None and not rule.body.traits.removal:
        yield (
            ("archive",),
            f"`archive` has no place in a `{rule.body.traits.key}` rule, which removes nothing",
        )
    yield from under((rule.body.traits.key,), rule.body.problems())
    yield from rule.body.rule_problems(rule)


def problems(policy: Policy) -> Problems:
    if policy.namespaces:
        yield from under(("namespaces",), _namespaces(policy.namespaces))
    if policy.approve is not None and not re.fullmatch("[0-9a-f]{12}", policy.approve):
        yield ("approve",), f"{quoted(policy.approve)} is no policy's hash; `podsweep validate` prints that"
    if not policy.limits.window:
        yield ("limits", "window"), "`window` must be longer than 0s"
    yield from under(("overrides",), empty_keys(policy.overrides))
    if policy.overrides.max_ttl == 0:
        yield ("overrides", "maxTTL"), "`maxTTL` of 0 would cut every ttl to 0s; for no limit, remove it"
    yield from under(("owners",), owners_problems(policy.owners))
    declared = {entry.kind for entry in policy.owners if entry.kind}
    names: set[str] = set()
    expressions: set[str | None] = {None}
    for index, rule in enumerate(policy.rules):
        expressions.add(rule.when)
        if len(expressions) > _MOST_EXPRESSIONS + 1:
            yield ("rules", index, "when"), f"a policy may have {_MOST_EXPRESSIONS} different expressions"
        yield from under(("rules", index), _rule(rule, declared))
        if rule.name in names:
            yield ("rules", index, "name"), f"an earlier rule is also named {rule.name}; names must differ"
        names.add(rule.name)
