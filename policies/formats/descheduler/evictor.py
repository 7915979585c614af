"""DefaultEvictor's arguments, as a rule's protections."""

import math
from typing import get_args

from msgspec.structs import replace

from policies.base.durations import parse_go_duration
from policies.base.selectors import Requirement, Selector
from policies.base.syntax import is_subdomain
from policies.formats.descheduler.notes import Notes, Topic
from policies.formats.descheduler.schema import DefaultProtection, Evictor
from policies.rules.finished import Finished
from policies.spec.policy import Protection, Rule

EVICT = "descheduler.alpha.kubernetes.io/evict"
_PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"

_NATIVE: dict[str, tuple[Protection, ...]] = {
    "SystemCriticalPods": ("critical",),
    "DaemonSetPods": ("daemonSet",),
    "PodsWithLocalStorage": ("localStorage",),
    "FailedBarePods": ("bare", "ownerless"),
    "PodsWithPVC": ("pvc",),
    "PodsWithoutPDB": ("withoutPDB",),
    "PodsWithResourceClaims": ("resourceClaims",),
}


def in_force(args: Evictor) -> set[str]:
    """descheduler's protections, by its names."""
    listed = args.pod_protections
    switched = {*listed.default_disabled, *listed.extra_enabled, *args.switched_by_booleans()}
    return set(get_args(DefaultProtection)) ^ switched


def impossible_class(args: Evictor) -> bool:
    name = args.priority_threshold.name
    return bool(name) and not is_subdomain(name)


def both(one: Selector | None, other: Selector | None) -> Selector | None:
    """A selector for what both match; None for everything."""
    narrowing = [selector for selector in (one, other) if selector and selector.requirements()]
    if len(narrowing) < 2:
        return narrowing[0] if narrowing else None
    first, second = narrowing
    return replace(first, match_expressions=(*first.match_expressions, *second.requirements()))


def _with_exactly(rule: Rule, protections: tuple[Protection, ...]) -> Rule:
    wanted, defaults = (*rule.protect, *protections), rule.body.traits.protections
    protect = tuple(each for each in wanted if each not in defaults)
    return replace(rule, protect=protect, unprotect=tuple(sorted(defaults - set(wanted))))


def protected(rule: Rule, args: Evictor, notes: Notes) -> Rule:
    """The rule, sparing the pods that the evictor's filter does."""
    active = in_force(args)
    if not (isinstance(rule.body, Finished) and rule.body.phases == ("Failed",)):
        active.add("FailedBarePods")  # turning it off frees Failed pods only
    threshold = args.priority_threshold.name or args.priority_threshold.value
    if impossible_class(args):
        threshold = None
    if "SystemCriticalPods" not in active:
        if threshold is not None:
            notes.add(Topic.IGNORED, "`priorityThreshold` has no effect once critical pods may be evicted.")
    elif isinstance(rule.body, Finished):
        active.remove("SystemCriticalPods")
        notes.add(
            Topic.MORE,
            "priority no longer protects a finished pod, so Failed pods of system-critical priority go "
            "too. To keep them, add `critical` to `protect` in the `finished` rules.",
        )
    if "PodsWithoutPDB" in active:
        notes.add(
            Topic.MORE,
            "PodsWithoutPDB spares only pods that no disruption budget covers, as documented. "
            "descheduler 0.35 and 0.36 see no budgets outside a dry run, and so spare every pod.",
        )
    classes = args.pod_protections.config.volumes.protected_storage_classes if "PodsWithPVC" in active else ()
    age = parse_go_duration(args.min_pod_age or "")
    unasked = Selector(match_expressions=(Requirement(_PREFER_NO_EVICTION, "DoesNotExist"),))
    if args.min_replicas > 1:
        notes.add(Topic.FEWER, "`minReplicas` counts no terminating pod, and is checked before each removal.")
    rule = replace(
        rule,
        selector=both(rule.selector, args.label_selector),
        annotation_selector=unasked if args.no_eviction_policy == "Mandatory" else None,
        priority_threshold=threshold if "SystemCriticalPods" in active else None,
        storage_classes=tuple(each.name for each in classes) or None,
        min_replicas=args.min_replicas if args.min_replicas > 1 else None,
        min_pod_age=None if age is None else float(math.ceil(age)),
    )
    return _with_exactly(rule, tuple(each for name in _NATIVE if name in active for each in _NATIVE[name]))


def annotated(rule: Rule, notes: Notes) -> Rule:
    """The rule, for pods whose annotation takes them past the evictor's filter."""
    notes.add(
        Topic.FEWER,
        f'the annotation {EVICT} lifts protections only when it is "true" or empty; descheduler takes any '
        'value, even "false".',
    )
    asked = Selector(match_expressions=(Requirement(EVICT, "In", ("true", "")),))
    return _with_exactly(replace(rule, name=f"{rule.name}-annotated", annotation_selector=asked), ())
