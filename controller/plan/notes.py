"""What a reader of a plan must know besides each pod's verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator

from controller.plan.brakes import BrakeStatus
from controller.plan.from_dumps import FromDumps
from controller.plan.plan import Plan, Stage, stage_of
from controller.plan.snapshot import Origin
from controller.plan.stuck import stuck_notes
from policies.base.names import GANG
from policies.base.words import counted, roughly
from policies.formats.state import Window
from policies.gangs.record import RECORDS
from policies.records.pod import Pod
from policies.spec.limits import Draw, counted_as
from policies.spec.verdict import Action

PAUSED = "The policy is paused: nothing is labelled or removed until that ends."


def _spread(plan: Plan, action: Action, noun: str, stored: Iterable[Window]) -> Iterator[str]:
    places = Counter(
        (record.namespace, record.node if isinstance(record, Pod) else "")
        for record, verdict in (*plan.pods, *plan.jobs)
        if counted_as(verdict.action) is action
        and verdict.limited
        and stage_of(verdict, plan.at) is Stage.NOW
    )
    demand = Counter[Draw]()
    for (namespace, node), count in places.items():
        for limit in plan.policy.limits.drawn_on(action, namespace, [node]):
            demand[limit] += count
    if not demand:
        return
    for window in stored:
        if (draw := plan.policy.limits.on_bucket(window.bucket)) and draw in demand:
            demand[draw] += sum(count for at, count in window.removals.items() if at + draw.window > plan.at)
    limit = max(demand, key=lambda limit: demand[limit] / limit.allowed if limit.allowed else float("inf"))
    if limit.allowed == 0:
        yield f"`limits.{noun}s` allows none, so the {counted(places.total(), noun)} due now must wait."
    elif windows := (demand[limit] - 1) // limit.allowed:
        span = roughly(windows * plan.policy.limits.window)
        yield f"`limits.{noun}s` spreads the {counted(places.total(), noun)} due now over at least {span}."


def notes(plan: Plan, origin: Origin, brakes: BrakeStatus, *, paused: bool) -> Iterator[str]:
    if paused:
        yield PAUSED
    yield from (*brakes.engaged, *brakes.notes)
    windows = brakes.stored.state.windows if brakes.stored else ()
    gaps = origin.gaps
    unknown = Counter(gaps[verdict.reason] for _, verdict in plan.pods if verdict.reason in gaps)
    for gap, count in unknown.most_common():
        yield f"{counted(count, 'pod')} could not be judged: {gap}."
    yield from (f"No {kind} could be judged: {why}." for kind, why in plan.unseen.items())
    yield from stuck_notes(plan.stuck)
    if plan.gangs and isinstance(origin, FromDumps) and not origin.has(RECORDS.kind):
        yield (
            "The dump has no gang records, so no gang counts as having been healthy. If podsweep runs, "
            f"add `kubectl get configmap -A -l {GANG} -o json`."
        )
    if isinstance(origin, FromDumps):
        yield from origin.ignored()
    yield from _spread(plan, Action.DELETE, "deletion", windows)
    yield from _spread(plan, Action.EVICT, "eviction", windows)
    if any(each.action is Action.EVICT and stage_of(each, plan.at) is Stage.NOW for _, each in plan.pods):
        yield "Evictions wait for disruption budgets, and an owner's Ready pods go one at a time."
