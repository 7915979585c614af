"""The one decision for a gang: its next record, when to look again, and what to report."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from policies.base.causes import Cause, Doubt
from policies.base.times import earlier
from policies.decision.outage import outage_hold, watches_nodes
from policies.decision.termination import DENIED, Context, Denial, begin, resume
from policies.gangs.kinds import ADAPTERS
from policies.gangs.machine import Moment, UnitStatus, advance, spent
from policies.gangs.membership import awaiting_nodes, governing, members
from policies.gangs.quorum import met_since, tally
from policies.gangs.record import GangRecord, Life, Memory, State, recall
from policies.gangs.settings import GangSettings, settings_of
from policies.gangs.shape import NOTHING_MISSING, SCALED_IN, WHOLE, GangKey, Observed, Pause, Shape
from policies.records.base import OwnerRef, Record
from policies.records.pod import Pod
from policies.spec.policy import Policy, Rule
from policies.spec.verdict import Hold
from policies.store.topics import Synced
from policies.store.view import View

UNKNOWN = "Unknown"
_NEW = Life()


class GangReport(NamedTuple):
    namespace: str
    name: str
    kind: str
    rule: str
    state: str  # a State, or UNKNOWN
    available: int | None  # None if not known
    minimum: int | None
    due: float | None
    reason: str
    stuck: str | None = None  # a word for why a lasting breach is only reported


class Termination(NamedTuple):
    """To be stored only once a fresh read agrees."""

    record: GangRecord
    unit: str
    report: GangReport
    victims: tuple[Pod, ...]
    resumed: bool  # it has been charged and told already
    closes: float = math.inf  # it must not begin from then on


class GangDecision(NamedTuple):
    memory: Memory | None  # what was recalled; None in doubt, when nothing may be written
    record: GangRecord | None = None  # None: there is to be none
    again: float | None = None
    reports: tuple[GangReport, ...] = ()
    termination: Termination | None = None
    subject: Record | None = None  # what Events are about: the owner, or else a pod
    settling: frozenset[str] = frozenset()  # names of the reports whose health has yet to last


def _owner(key: GangKey, old: GangRecord | None, has_pods: bool, view: View) -> Record | None:
    """None only if it is gone for sure."""
    source = ADAPTERS[key.kind].sources[0]
    table = view.cluster.tables.get(source)
    if table and not table.served and not has_pods:
        view.reads.append(Synced(source))
        return None
    if owner := view.find(source, key.namespace, key.name):
        return owner
    if old is None:
        return view.get(source, key.namespace, key.name) if has_pods else None
    return view.owner(source, key.namespace, OwnerRef(source.kind, key.name, old.owner))


def _lives(old: GangRecord | None, shape: Shape, rule: Rule) -> dict[str, Life]:
    """What of the record still counts."""
    lives = {name: old.units.get(name, _NEW) if old else _NEW for name in shape.units}
    if old and not shape.revision <= old.revision:
        lives = {name: life if life.state is State.TERMINATING else _NEW for name, life in lives.items()}
    if old and old.rule != rule.name:
        lives = {name: replace(life, confirmed_until=0.0) for name, life in lives.items()}
    return lives


def _with_scale_in(shape: Shape, old: GangRecord | None) -> Shape:
    """If every owner that it had still has a pod and wants no more, it was scaled in for sure."""
    whole = shape.units[WHOLE]
    if not old or whole.pause != NOTHING_MISSING or not shape.revision <= old.revision:
        return shape
    if shape.revision == old.revision:
        whole = whole._replace(pause=SCALED_IN)
    else:
        whole = whole._replace(pause=None, maybe_scaled="one of its owners has no pod left")
    return shape._replace(units={**shape.units, WHOLE: whole})


def _with_outage(shape: Shape, hold: Hold | None) -> Shape:
    """A breach is not timed during an outage, so its clock starts afresh after it."""
    if hold is None:
        return shape
    pause = Pause(hold.reason, forgets=False)
    units = {name: unit._replace(pause=unit.pause or pause) for name, unit in shape.units.items()}
    return shape._replace(units=units)


def _after_outage(old: GangRecord | None, ended: float) -> GangRecord | None:
    """The same for an outage that nobody watched."""
    units = {
        name: replace(life, state=State.ARMED, since=None, due=None, healed=None)
        for name, life in (old.units.items() if old else ())
        if life.state is State.BREACHED and life.since and life.since < ended
    }
    return replace(old, units=old.units | units) if old and units else old


def _advance_all(lives: dict[str, Life], at: Moment) -> dict[str, UnitStatus]:
    def one(name: str, life: Life) -> UnitStatus:
        if life.state is State.TERMINATING:
            return UnitStatus(life, "it is being terminated", due=life.due)
        return advance(life, at.shape.units[name], at)

    whole = one(WHOLE, lives[WHOLE])
    parts = {name: life for name, life in lives.items() if name != WHOLE}
    # Parts go with the whole, and the health of its victims must not arm them.
    if whole.life.state is State.TERMINATING:
        return {WHOLE: whole} | {
            n: UnitStatus(spent(life), "it goes with its gang") for n, life in parts.items()
        }
    if whole.life.state is State.SPENT and lives[WHOLE].state is not State.SPENT:
        parts = {name: spent(life) for name, life in parts.items()}
    return {WHOLE: whole} | {name: one(name, life) for name, life in parts.items()}


def _with_lives(record: GangRecord, statuses: Mapping[str, UnitStatus]) -> GangRecord:
    return replace(record, units={name: s.life for name, s in statuses.items() if s.life != _NEW})


def _revision(old: GangRecord | None, shape: Shape) -> frozenset[str]:
    """Elements that went with the pods of a broken gang are kept, or their return would look new."""
    if old and shape.revision < old.revision and met_since(shape.units[WHOLE].quorum) is None:
        return old.revision
    return shape.revision


def _report(key: GangKey, rule: Rule, name: str, status: UnitStatus, shape: Shape) -> GangReport:
    return GangReport(
        key.namespace,
        name or str(key),
        key.kind,
        rule.name,
        status.life.state,
        *tally(shape.units[name].quorum),
        status.due,
        status.reason,
        status.stuck,
    )


def _ask_members(
    statuses: dict[str, UnitStatus], shape: Shape, context: Context
) -> tuple[dict[str, UnitStatus], tuple[str, Life] | None]:
    """The statuses once members are heard, and the first unit that is to go. The whole comes first."""
    heard, going = dict(statuses), None
    for name, status in statuses.items():
        life = None
        if status.life.state is State.TERMINATING:
            heard[name], life = resume(status.life, shape.units[name], context)
        elif status.due is not None:
            heard[name], life = begin(status, shape.units[name], context)
        if life and (denial := context.denials.get(name)):
            waits = context.now < denial.until
            reason = f"{heard[name].reason}; {denial.reason}"
            heard[name] = UnitStatus(heard[name].life, reason, denial.until if waits else None, stuck=DENIED)
            life = None if waits else life
        if life and not going:
            going = name, life
    return heard, going


def _run(
    key: GangKey, memory: Memory, old: GangRecord | None, owner: Record | None, at: Moment, context: Context
) -> GangDecision:
    shape, rule, now, uid = at.shape, context.rule, at.now, owner.uid if owner else ""
    old = old if old and old.owner == uid else None
    pods, times = shape.units[WHOLE].members, []
    empty_since = None
    if shape.ephemeral and not pods:
        # Names are used again, so the memory outlasts the pods only by what recreating them may take.
        empty_since = old.empty_since if old and old.empty_since else now
        times.append(empty_since + max(at.delay, at.body.stable_for))
        if old is None or now >= times[0]:
            return GangDecision(memory)
    statuses = _advance_all(_lives(old, shape, rule), at)
    identity = key.kind, key.namespace, key.name, key.part
    record = _with_lives(
        GangRecord(*identity, rule.name, uid, _revision(old, shape), {}, empty_since), statuses
    )
    going = None
    # Members answer from the record that they can see. A changed one is stored first, and decided again.
    if record == memory.record:
        statuses, going = _ask_members(statuses, shape, context)
        record = _with_lives(record, statuses)
    reports = {name: _report(key, rule, name, status, shape) for name, status in statuses.items()}
    termination = None
    if going:
        name, life = going
        lives = {n: s.life for n, s in statuses.items()} | {name: life}
        after = {n: UnitStatus(spent(v) if name == WHOLE != n else v, "") for n, v in lives.items()}
        victims = tuple(pod for pod in shape.units[name].members if pod.uid in life.victims)
        resumed = statuses[name].life.state is State.TERMINATING
        closes = rule.schedule.window(now).closes if rule.schedule and not resumed else math.inf
        termination = Termination(_with_lives(record, after), name, reports[name], victims, resumed, closes)
    times += (status.again for status in statuses.values() if status.again is not None)
    subject = owner or min(pods, key=lambda pod: pod.key, default=None)
    kept = record if record.units else None
    settling = frozenset(reports[name].name for name, status in statuses.items() if status.settling)
    return GangDecision(
        memory, kept, min(times, default=None), tuple(reports.values()), termination, subject, settling
    )


def _observe(
    key: GangKey, body: GangSettings, old: GangRecord | None, view: View
) -> tuple[Record | None, Shape | None]:
    adapter, pods = ADAPTERS[key.kind], members(key, body, view)
    owner = _owner(key, old, bool(pods), view) if adapter.sources else None
    if adapter.sources and owner is None:
        return None, None
    return owner, adapter.shape(Observed(key, pods, body, view), owner)


def _in_doubt(key: GangKey, rule: Rule | None, doubt: Doubt, view: View) -> GangDecision:
    """Tells what can be told without the record."""
    report = GangReport(
        key.namespace, str(key), key.kind, rule.name if rule else "", UNKNOWN, None, None, None, doubt.reason
    )
    report = report._replace(stuck=doubt.cause if doubt.cause is Cause.MALFORMED else None)
    try:
        owner, shape = (
            _observe(key, body, None, view) if rule and (body := settings_of(rule)) else (None, None)
        )
    except Doubt:
        owner, shape = None, None
    if shape:
        available, minimum = tally(shape.units[WHOLE].quorum)
        report = report._replace(available=available, minimum=minimum)
        owner = owner or min(shape.units[WHOLE].members, key=lambda pod: pod.key, default=None)
    return GangDecision(None, reports=(report,), subject=owner)


def decide_gang(
    key: GangKey,
    view: View,
    policy: Policy,
    now: float,
    last: Memory | None = None,
    denials: Mapping[str, Denial] | None = None,
) -> GangDecision:
    """`last` has the previous decision's record, from a caller that has decided on every change since."""
    rule, view.namespace = None, key.namespace
    try:
        candidates = governing(key, view, policy)
        rule = candidates[0] if candidates else None
        memory = recall(key, view)
        last = last if last and last.continued_by(memory) else None
        old = (last or memory).record
        if old and not candidates:
            candidates = awaiting_nodes(key, view, policy)
        rule = next((each for each in candidates if old and each.name == old.rule), rule)
        if rule is None or (body := settings_of(rule)) is None:
            return GangDecision(memory)
        owner, shape = _observe(key, body, old or memory.record, view)
        if shape is None:
            return GangDecision(memory)
        shape, hold = _with_scale_in(shape, old), None
        if watches_nodes(rule, policy) and not (hold := outage_hold(view, now)):
            old = _after_outage(old, view.outage().until)
        at = Moment(_with_outage(shape, hold), body, now, watched=last is not None)
        decision = _run(key, memory, old, owner, at, Context(rule, view, policy, now, denials or {}))
        return decision._replace(again=earlier(decision.again, hold.again)) if hold else decision
    except Doubt as doubt:
        return _in_doubt(key, rule, doubt, view)


def decide_as_keeper(key: GangKey, view: View, policy: Policy, now: float) -> GangDecision:
    """As the controller that keeps the record sees it: without a gap, so that its clock stands."""
    try:
        last = recall(key, view)
    except Doubt:
        last = None
    return decide_gang(key, view, policy, now, last)
