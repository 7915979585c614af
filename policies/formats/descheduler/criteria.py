"""What a plugin's own arguments ask of a pod, as a rule's scope and conditions."""

from collections.abc import Iterator
from typing import cast, get_args

from msgspec.structs import asdict, replace

from policies.base.syntax import is_dns_label
from policies.base.text import quoted
from policies.formats.descheduler.notes import Notes, Topic
from policies.formats.descheduler.profiles import Plugin
from policies.formats.descheduler.schema import CleanupArgs, FailedPods, LifeTime, Names, TooManyRestarts
from policies.formats.policy.checks import NAMESPACE_PATTERN
from policies.formats.policy.owner_checks import INDIRECT, owner_kind_problem
from policies.records.pod import FINISHED_PHASES
from policies.rules.conditions.pod import ConditionMatch
from policies.rules.conditions.states import PHASES, WAITING, Phase, mistaken_reason
from policies.rules.conditions.table import Conditions
from policies.rules.finished import Finished
from policies.rules.live import Live
from policies.spec.keys import Filter, Status

# Stands in for descheduler's interval, where the file does not have that.
CYCLE = 300.0

_LIVE_PHASES = tuple(phase for phase in PHASES if phase not in FINISHED_PHASES)
_OF_NEW_PODS = {"Pending", "ContainerCreating", "PodInitializing", "Running"}


class MatchesNothing(Exception):
    """Names the key that no pod can meet. Leaving such a key out would match every pod."""


def _filter(names: Names, dropped: set[str], key: str) -> Filter | None:
    include, exclude = (
        tuple(name for name in dict.fromkeys(side) if name not in dropped)
        for side in (names.include, names.exclude)
    )
    if names.include and not include:
        raise MatchesNothing(key)
    return Filter(include=include or None, exclude=exclude) if include or exclude else None


def namespaces(plugin: Plugin, notes: Notes) -> Filter | None:
    names = plugin.args.namespaces
    dropped = [name for name in (*names.include, *names.exclude) if not is_dns_label(name)]
    for name in dropped:
        text = f"{quoted(name)} in `namespaces` matches nothing, since descheduler takes exact names only."
        notes.add(Topic.CHECK, text)
    return _filter(names, set(dropped), "namespaces")


def _kinds(args: CleanupArgs) -> Names:
    if isinstance(args, FailedPods):
        return Names(exclude=args.exclude_owner_kinds)
    return args.owner_kinds if isinstance(args, LifeTime) else Names()


def misspelt_exclusion(args: CleanupArgs) -> str | None:
    """It spares nothing in descheduler, but shows that somebody meant to spare pods."""
    for kind in _kinds(args).exclude:
        if kind not in INDIRECT and (problem := owner_kind_problem(kind, ())):
            return problem
    for name in args.namespaces.exclude:
        if not NAMESPACE_PATTERN.fullmatch(name):
            return f"no namespace can have the name {quoted(name)}"
    return None


def owner_kinds(plugin: Plugin, notes: Notes) -> tuple[Filter | None, bool]:
    """The filter, and whether it had to give up an exclusion."""
    names = _kinds(plugin.args)
    listed = dict.fromkeys((*names.include, *names.exclude))
    dropped = [kind for kind in listed if owner_kind_problem(kind, listed)]
    for kind in dropped:
        notes.add(
            Topic.CHECK,
            f"the owner kind {quoted(kind)} is left out. Only a pod's direct owner counts, in descheduler "
            "too, and is spelt exactly: Job for a CronJob's pods, ReplicaSet for a Deployment's.",
        )
    return _filter(names, set(dropped), "ownerKinds"), bool(dropped and names.exclude)


def _condition_matches(args: LifeTime, notes: Notes) -> tuple[ConditionMatch, ...] | None:
    matches = []
    for each in args.conditions:
        if each.status and each.status not in get_args(Status):
            text = f"no condition has the status {quoted(each.status)}; it is True, False or Unknown."
            notes.add(Topic.IGNORED, text)
            continue
        lasting = each.min_time_since_last_transition_seconds
        match = ConditionMatch(
            type=each.type or None,
            status=cast(Status, each.status) or None,
            reason=each.reason or None,
            lasting=None if lasting is None else float(lasting),
        )
        if each.type or each.status or each.reason:
            matches.append(match)
        else:  # a rule's entry must name something
            matches += (replace(match, status=status) for status in get_args(Status))
    if args.conditions and not matches:
        raise MatchesNothing("conditions")
    return tuple(matches) or None


def _reasons(args: FailedPods, notes: Notes) -> Iterator[str]:
    for reason in filter(str.strip, args.reasons):
        if advice := mistaken_reason(reason):
            notes.add(Topic.CHECK, f"no pod has the reason {quoted(reason)}, so it is left out; {advice}")
        else:
            yield reason


def _conditions(plugin: Plugin, notes: Notes) -> Conditions:
    args = plugin.args
    # descheduler sees only pods on Ready nodes.
    common = Conditions(node_ready=True, init_containers=args.including_init_containers)
    if isinstance(args, TooManyRestarts):
        return replace(common, restarts=args.pod_restart_threshold, states=args.states or None)
    assert isinstance(args, FailedPods | LifeTime)
    common = replace(common, exit_codes=args.exit_codes or None)
    if isinstance(args, FailedPods):
        reasons = tuple(_reasons(args, notes)) or None
        if args.reasons and not reasons:
            raise MatchesNothing("reasons")
        age = float(args.min_pod_lifetime_seconds) or None
        return replace(common, phases=("Failed",), reasons=reasons, age=age)
    longest = args.max_pod_life_time_seconds
    return replace(
        common,
        states=args.states or None,
        conditions=_condition_matches(args, notes),
        age=None if longest is None else longest + 1.0,  # descheduler wants whole seconds above it
        ephemeral_containers=args.including_ephemeral_containers and bool(args.states),
    )


def _in_phases(wanted: Conditions, phases: tuple[str, ...]) -> Conditions | None:
    """`wanted` without the states that name other phases; None if it then matches nothing."""
    never = {*PHASES, *(WAITING if phases == ("Succeeded",) else ())} - {*phases}
    states = tuple(state for state in wanted.states or () if state not in never)
    if (wanted.states and not states) or (wanted.phases and set(phases).isdisjoint(wanted.phases)):
        return None
    left = replace(wanted, states=states or None)
    if states and set(states) <= set(phases) - {"Unknown"}:  # which is also a reason
        left = replace(
            wanted, states=None, phases=None if states == phases else cast("tuple[Phase, ...]", states)
        )
    if any(condition.by_container for condition, _ in left.asked.values()):
        return left
    return replace(left, init_containers=True, ephemeral_containers=False)


def _catches_new_pods(wanted: Conditions) -> bool:
    if wanted.age or wanted.restarts or wanted.exit_codes:
        return False
    if wanted.conditions:
        return not all(match.lasting for match in wanted.conditions)
    return not _OF_NEW_PODS.isdisjoint(wanted.states or wanted.phases or ())


def bodies(plugin: Plugin, notes: Notes, *, by_phase: bool, grace: int | None) -> Iterator[Finished | Live]:
    """Together they match what the plugin does. `by_phase` keeps Failed and Succeeded pods apart."""
    wanted = _conditions(plugin, notes)
    if wanted.init_containers and (
        0 in (wanted.exit_codes or ()) or "Completed" in (wanted.states or wanted.reasons or ())
    ):
        notes.add(
            Topic.FEWER, "an init container that exited 0 never matches, since healthy pods have those."
        )
    if wanted.reasons or set(wanted.states or ()) - set(PHASES) or wanted.exit_codes:
        notes.add(
            Topic.MORE,
            "a crash loop matches both CrashLoopBackOff and its last exit all through its backoff; "
            "descheduler sees only the one that the kubelet shows at that moment.",
        )
    for phases in (("Failed",), ("Succeeded",)) if by_phase else (FINISHED_PHASES,):
        if finished := _in_phases(wanted, phases):
            yield Finished(**asdict(replace(finished, phases=phases) if by_phase else finished), after=0.0)
    if live := _in_phases(wanted, _LIVE_PHASES):
        after = CYCLE if _catches_new_pods(live) else 0.0
        if after:
            notes.add(
                Topic.PACE,
                f"{plugin} sets no age, and healthy pods may match it while they are new. descheduler looks "
                "only now and then; podsweep would catch them all, so a live pod must match for 5m.",
            )
        yield Live(**asdict(live), after=after, grace_period=None if grace is None else float(grace))
