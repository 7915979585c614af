"""The rules that stand for one plugin.

descheduler removes what any plugin picks, while podsweep's first claiming rule decides. The two agree
because none of these rules holds a pod that a later one would remove: protections pass it on.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from policies.base.selectors import Selector
from policies.base.text import quoted
from policies.formats.descheduler import criteria, evictor
from policies.formats.descheduler.notes import Notes, Topic
from policies.formats.descheduler.profiles import Plugin
from policies.rules.finished import Finished
from policies.rules.live import Live
from policies.spec.policy import Rule
from policies.spec.schedule import Schedule

_STEMS = {
    "RemoveFailedPods": "failed-pods",
    "RemovePodsHavingTooManyRestarts": "restarts",
    "PodLifeTime": "lifetime",
}


class Shared(NamedTuple):
    """What the policy says for all its plugins."""

    nodes: Selector | None
    grace: int | None
    dry_run: str | None  # why no rule may act
    schedule: Schedule | None


class Converted(NamedTuple):
    rule: Rule
    comment: str


def _dry_run(plugin: Plugin, body: Finished | Live, notes: Notes) -> str | None:
    if plugin.unknown_filters:
        return f"podsweep cannot tell which pods the filter {quoted(plugin.unknown_filters[0])} spares"
    if problem := criteria.misspelt_exclusion(plugin.args):
        return f"an exclusion is misspelt, and left out ({problem})"
    if evictor.impossible_class(plugin.evictor) and isinstance(body, Live):
        name = quoted(plugin.evictor.priority_threshold.name)
        return f"`priorityThreshold` is left out, since no PriorityClass can have the name {name}"
    if plugin.evictor.node_fit and isinstance(body, Live):
        return "podsweep has no `nodeFit`, which spares pods that fit on no other node"
    if plugin.evictor.node_fit:
        notes.add(Topic.MORE, "`nodeFit` does not apply to finished pods, which need no other node.")
    return None


def _name(plugin: Plugin, body: Finished | Live) -> str:
    stem = _STEMS[plugin.name]
    if isinstance(body, Live):
        return f"{stem}-live"
    if plugin.name == "RemoveFailedPods":
        return stem
    return f"{stem}-{body.phases[0].lower() if body.phases else 'finished'}"


def _noted(rule: Rule, *, lost_exclusion: bool, notes: Notes) -> Rule:
    if isinstance(rule.body, Finished):
        notes.add(
            Topic.FEWER,
            "a finished pod stays until its owner has read it. For an owner of a kind that podsweep does "
            "not know, that takes an entry in `owners`.",
        )
        return rule
    notes.add(
        Topic.PACE,
        "a pod goes when it matches, not at the next cycle. An owner's Ready pods go one at a time, and "
        "evictions back off when the replacements fail too.",
    )
    if lost_exclusion:
        notes.add(
            Topic.FEWER,
            f"{rule.name} has `activeOwner` in place of an excluded owner kind that was left out. That also "
            "spares the pods of unfinished Jobs and workflows, and of unknown kinds of owner.",
        )
        return replace(rule, protect=("activeOwner",))
    notes.add(
        Topic.CHECK,
        "as in descheduler, the running pods of Jobs and workflows can be evicted. To spare them, take "
        "`activeOwner` out of `unprotect`.",
    )
    return rule


def rules_for(
    plugin: Plugin, prefix: str, shared: Shared, notes: Notes, *, annotated: bool
) -> Iterator[Converted]:
    by_phase = "FailedBarePods" not in evictor.in_force(plugin.evictor)
    try:
        namespaces = criteria.namespaces(plugin, notes)
        owner_kinds, lost_exclusion = criteria.owner_kinds(plugin, notes)
        bodies = list(criteria.bodies(plugin, notes, by_phase=by_phase, grace=shared.grace))
    except criteria.MatchesNothing as key:
        notes.add(Topic.SKIPPED, f"{plugin} has no rule, since nothing usable is left in `{key}`.")
        return
    for body in bodies:
        why_dry = shared.dry_run or _dry_run(plugin, body, notes)
        scope = Rule(
            name=prefix + _name(plugin, body),
            dry_run=why_dry is not None,
            schedule=shared.schedule,
            namespaces=namespaces,
            owner_kinds=owner_kinds,
            selector=evictor.both(plugin.args.label_selector, None),
            namespace_selector=evictor.both(plugin.evictor.namespace_label_selector, None),
            node_selector=shared.nodes,
            body=body,
        )
        rule = _noted(scope, lost_exclusion=lost_exclusion, notes=notes)
        dry = ""
        if why_dry:
            notes.add(
                Topic.DRY_RUN, f"{why_dry}. Remove `dryRun` from the rules that say so to let them act."
            )
            dry = f" A dry run: {why_dry}."
        yield Converted(evictor.protected(rule, plugin.evictor, notes), f"{plugin}.{dry}")
        if annotated:
            yield Converted(evictor.annotated(rule, notes), f"The same for annotated pods, unprotected.{dry}")
        else:
            notes.add(
                Topic.FEWER,
                f"the annotation {evictor.EVICT} lifts no protection. If pods have it, convert with "
                "`--annotated`, which adds rules for them.",
            )
