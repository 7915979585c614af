"""Reads a plugin's `args`, and refuses what descheduler refuses."""

import re
from typing import TypeVar

import msgspec
import yaml

from policies.base.durations import LONGEST, parse_go_duration
from policies.base.syntax import is_subdomain
from policies.base.text import quoted
from policies.formats.descheduler.schema import Args, CleanupArgs, ConditionFilter, Evictor, LifeTime
from policies.formats.descheduler.wrappers import RENDERED
from policies.formats.errors import PolicyError
from policies.formats.reader import line_at, read
from policies.spec.problems import Problems, selector_problems, under

A = TypeVar("A", bound=Args)

# Helm and Flux fill these in before descheduler sees them. Taken as text, an exclusion would be lost.
_PLACEHOLDER = re.compile(rb"\{\{|\$\{")


def _evictor_problems(args: Evictor) -> Problems:
    if args.priority_threshold.value is not None and args.priority_threshold.name:
        yield ("priorityThreshold",), "`priorityThreshold` takes `value` or `name`, not both"
    if args.namespace_label_selector:
        yield from under(("namespaceLabelSelector",), selector_problems(args.namespace_label_selector))
    if args.min_pod_age is not None:
        age = parse_go_duration(args.min_pod_age)
        if age is None or age > LONGEST:
            cause = f"must be a duration such as 90s or 1h30m, up to 10 years, not {quoted(args.min_pod_age)}"
            yield ("minPodAge",), f"`minPodAge` {cause}"
    protections = args.pod_protections
    listed = (*protections.default_disabled, *protections.extra_enabled)
    if len(set(listed)) < len(listed):
        yield ("podProtections",), "`podProtections` names a protection twice"
    if listed and args.switched_by_booleans():
        yield (
            ("podProtections",),
            "`podProtections` cannot be used with the older evict... and ignore... keys",
        )
    for each in protections.config.volumes.protected_storage_classes:
        if not is_subdomain(each.name):
            yield ("podProtections", "config"), f"{quoted(each.name)} is not the name of a StorageClass"


def _life_time_problems(args: LifeTime) -> Problems:
    if args.owner_kinds.include and args.owner_kinds.exclude:
        yield ("ownerKinds",), "`ownerKinds` takes `include` or `exclude`, not both"
    if ConditionFilter() in args.conditions:
        yield ("conditions", args.conditions.index(ConditionFilter())), "an entry of `conditions` is empty"
    if args.max_pod_life_time_seconds is None and not (args.states or args.conditions or args.exit_codes):
        yield (), "PodLifeTime needs `maxPodLifeTimeSeconds`, `states`, `conditions` or `exitCodes`"


def _problems(args: Args) -> Problems:
    for key, value in msgspec.to_builtins(args).items():
        if _PLACEHOLDER.search(msgspec.json.encode(value)):
            yield (key,), f"`{key}` has a placeholder that is not filled in; {RENDERED}"
    if args.label_selector:
        yield from under(("labelSelector",), selector_problems(args.label_selector))
    if isinstance(args, CleanupArgs) and args.namespaces.include and args.namespaces.exclude:
        yield ("namespaces",), "`namespaces` takes `include` or `exclude`, not both"
    if isinstance(args, Evictor):
        yield from _evictor_problems(args)
    if isinstance(args, LifeTime):
        yield from _life_time_problems(args)


def read_args(node: yaml.Node, wanted: type[A], plugin: str, source: str) -> A:
    args = read(node, wanted, source, what=f"the `args` of {plugin}")
    for path, cause in _problems(args):
        raise PolicyError(source, line_at(node, path, source), cause)
    return args
