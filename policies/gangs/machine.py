"""The state machine of one unit, up to the point where it is due.

Only Breached can become Terminating, only Armed can become Breached, and only health arms. So it cannot loop.
"""

import math
from typing import NamedTuple

from msgspec.structs import replace

from policies.base.durations import format_duration
from policies.gangs.quorum import (
    crashed,
    last_met,
    met_since,
    readiness_changed,
    shortfall,
    starting_until,
    steady_until,
    succeeded,
)
from policies.gangs.record import Life, State
from policies.gangs.settings import GangSettings
from policies.gangs.shape import Pause, Shape, Unit
from policies.records.containers import Role
from policies.records.pod import Pod

# Whoever cleans up Succeeded pods must not thereby break the gang of those that still work.
_WINDING_DOWN = Pause("its missing members may have succeeded", forgets=False)


class Moment(NamedTuple):
    shape: Shape
    body: GangSettings
    now: float
    watched: bool  # False if the gang may have changed unseen since its record was made

    @property
    def delay(self) -> float:
        return self.shape.delay if self.body.after is None else self.body.after


class UnitStatus(NamedTuple):
    life: Life
    reason: str
    again: float | None = None
    due: float | None = None  # later than the life's while members are starting
    stuck: str | None = None  # set, to a word for why, once a lasting breach will not be acted on
    settling: bool = False  # at its minimum, but not yet for long enough to count as healthy


def spent(life: Life) -> Life:
    return Life(State.SPENT, strikes=life.strikes)


def _finishing(life: Life, unit: Unit, at: Moment) -> bool:
    return life.finishing or (at.shape.batch and any(map(succeeded, unit.members)))


def _settling(life: Life, since: float, at: Moment) -> UnitStatus | None:
    """None once health that began at `since` has lasted. A crash loop is Ready briefly at each attempt."""
    stable = since + at.body.stable_for
    reason = f"it is healthy, but not yet for {format_duration(at.body.stable_for)}"
    return UnitStatus(life, reason, stable, settling=True) if at.now < stable else None


def _healing(life: Life, met: float, at: Moment) -> UnitStatus | None:
    """A breach that is not over yet. Its clock and labels stay, but the status is never due."""
    if life.state is not State.BREACHED:
        return None
    healed = life.healed or at.now
    if not at.watched:  # it may have been healthy for longer than its present pods show
        life, healed = _without_clock(life), min(met, at.now)
    return _settling(replace(life, healed=healed, short_since=None), healed, at)


def _healthy(life: Life, unit: Unit, met: float, at: Moment) -> UnitStatus:
    since = (life.healed if life.state is State.BREACHED else life.since) or at.now
    # The pods' own times show a break that nobody watched.
    unbroken, probation = max(since, met), life.probation
    if life.state is State.SPENT:
        unproven = _settling(replace(life, since=since), unbroken, at)
    elif life.state is State.WAITING:
        young = _settling(life, met, at)
        unproven = young if any(map(crashed, unit.members)) else None
        probation = met + at.body.stable_for if young else 0.0
    else:
        unproven = _healing(life, met, at)
    if unproven:
        return unproven
    forgiven = unbroken + at.body.reset_after
    strikes = life.strikes if at.now < forgiven else 0
    finishing = _finishing(life, unit, at)
    armed = Life(State.ARMED, since, None, strikes, unit.incarnation, finishing, probation=probation)
    return UnitStatus(armed, "it is healthy", forgiven if strikes else None)


def _stuck_from(lasting: float, life: Life, reason: str, word: str, at: Moment) -> UnitStatus:
    return UnitStatus(life, reason, lasting) if at.now < lasting else UnitStatus(life, reason, stuck=word)


def _only_reported(life: Life, unit: Unit, why: str, word: str, at: Moment) -> UnitStatus:
    reason = f"{shortfall(unit.quorum)}; {why}"
    changes = [steady_until(pod) for pod in unit.members if not pod.terminating]
    # A pod that is gone left no time, and in an update it is likely to have gone just now.
    broken = last_met(unit.quorum, math.inf if unit.pause else max(changes, default=math.inf), steady_until)
    if broken == math.inf:
        return UnitStatus(life, reason)
    if life.state is State.SPENT and not unit.pause:
        # Stored, because members that flicker or are recreated keep moving their own times.
        life = replace(life, short_since=life.short_since or at.now)
        broken = min(broken, life.short_since or broken)
    lasting = max(broken + at.delay, starting_until(unit.quorum, at.body.startup_grace))
    return _stuck_from(lasting, life, reason, word, at)


def _paused(life: Life, unit: Unit, pause: Pause, at: Moment) -> UnitStatus:
    if pause.forgets:
        life = spent(life) if life.state is State.SPENT else Life(strikes=life.strikes)
    else:
        state = State.ARMED if life.state is State.BREACHED else life.state
        life = replace(life, state=state, since=None, due=None, healed=None, short_since=None)
    if pause.intended or met_since(unit.quorum) is not None:
        return UnitStatus(life, pause.reason)
    return _only_reported(life, unit, pause.reason, "paused", at)


def _recycled(life: Life, unit: Unit, at: Moment) -> bool:
    """Whether its own operator has terminated it, which spends its health as podsweep's doing so would."""
    if not life.incarnation or not life.incarnation.isdisjoint(unit.incarnation):
        return False
    # One object alone may have been recreated by anybody; the operator waits first.
    broken = at.now if life.state is State.ARMED and at.watched else life.since or 0.0
    return len(life.incarnation) > 1 or at.now - broken >= at.shape.recycles_after / 2


def _broken_since(life: Life, unit: Unit, at: Moment) -> float | None:
    if life.state is State.ARMED or (at.watched and life.healed and not _settling(life, life.healed, at)):
        return at.now
    if at.watched or life.since is None:
        return life.since
    # It may have healed and broken again unseen. A pod that is gone left no time, but healing leaves a trace.
    stirred = any(readiness_changed(pod) > life.since for pod in unit.members)
    return min(max(life.since, last_met(unit.quorum, at.now if stirred else life.since)), at.now)


def _pointless(unit: Unit, at: Moment) -> str | None:
    holding = (
        pod.node and not (pod.terminating or succeeded(pod) or (pod.finished and at.shape.batch))
        for pod in unit.members
    )
    return unit.unsettled or (None if any(holding) else "no member holds a node, so there is nothing to free")


def _without_clock(life: Life) -> Life:
    return Life(State.BREACHED, None, None, life.strikes, life.incarnation, life.finishing)


def _maybe_scaled(life: Life, unit: Unit, at: Moment) -> UnitStatus:
    since = life.short_since or at.now
    reason = f"{shortfall(unit.quorum)}; it may have been scaled in: {unit.maybe_scaled}"
    life = replace(_without_clock(life), short_since=since)
    return _stuck_from(since + at.delay, life, reason, "maybe-scaled", at)


def _exited(pod: Pod) -> bool:
    """Whether it is unready because a container ended that the kubelet will start again."""
    ended = any(c.role is Role.MAIN and c.exit_code is not None for c in pod.containers)
    return not (pod.ready or pod.finished or pod.terminating) and (ended or crashed(pod))


def _health_is_void(life: Life, unit: Unit, at: Moment) -> bool:
    """Whether it must show its health anew: after a crash on probation, or what may have been a scale-out."""
    if life.state is State.BREACHED and life.short_since and not unit.maybe_scaled:
        return at.now >= life.short_since + at.delay
    first = (pod for pod in unit.members if pod.created <= (life.since or 0.0))
    return at.now < life.probation and met_since(unit.quorum) is None and any(map(_exited, first))


def _breached(life: Life, unit: Unit, at: Moment) -> UnitStatus:
    reason, since = shortfall(unit.quorum), _broken_since(life, unit, at)
    life = _without_clock(life)
    # The clock stops, and later starts afresh: or the first pod to come back would find its gang overdue.
    if (since is None or at.now >= since + at.delay) and (why := _pointless(unit, at)):
        over = at.shape.ephemeral and not unit.members
        return UnitStatus(life, f"{reason}; {why}", stuck=None if over else "idle")
    since = at.now if since is None else since
    due = since + at.delay
    if life.strikes >= at.body.max_strikes:
        reason += f"; it has had its {at.body.max_strikes} terminations (`maxStrikes`)"
        return _stuck_from(due, replace(life, since=since), reason, "strikes", at)
    life = replace(life, since=since, due=due)
    grace = at.body.startup_grace
    if (starting := min(starting_until(unit.quorum, grace), due + grace)) > max(due, at.now):
        return UnitStatus(life, f"{reason}; enough are starting", starting, starting)
    if at.now >= due and unit.deferred:
        return UnitStatus(life, f"{reason}; {unit.deferred}", stuck="deferred")
    return UnitStatus(life, reason, due if at.now < due else None, due)


def advance(life: Life, unit: Unit, at: Moment) -> UnitStatus:
    """For any state but Terminating."""
    if unit.pause:
        return _paused(life, unit, unit.pause, at)
    if _health_is_void(life, unit, at):
        life = Life(strikes=life.strikes)
    if (met := met_since(unit.quorum)) is not None:
        return _healthy(life, unit, met, at)
    if life.state is State.WAITING:
        why = "it has not been seen healthy, so it is left alone"
        return _only_reported(life, unit, why, "never-healthy", at)
    if life.state is State.SPENT or _recycled(life, unit, at):
        why = "it has not been healthy since it was terminated, so it is left alone"
        life = replace(life, since=None) if life.state is State.SPENT else spent(life)
        return _only_reported(life, unit, why, "spent", at)
    life = replace(life, finishing=_finishing(life, unit, at))
    if life.finishing and all(succeeded(pod) or (pod.ready and not pod.finished) for pod in unit.members):
        ready = max(map(readiness_changed, unit.members), default=at.now)
        return _healing(life, ready, at) or _paused(life, unit, _WINDING_DOWN, at)
    return _maybe_scaled(life, unit, at) if unit.maybe_scaled else _breached(life, unit, at)
