"""Beginning a termination and seeing it through. All or nothing: `decide()` must give up every member."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from policies.base.causes import Cause
from policies.decision.decide import decide
from policies.gangs.machine import UnitStatus, spent
from policies.gangs.quorum import met_since, succeeded
from policies.gangs.record import Life, State
from policies.gangs.shape import Unit
from policies.records.pod import Pod
from policies.spec.policy import Policy, Rule
from policies.spec.verdict import Action
from policies.store.view import View

# How long one confirmation lets victims be deleted. It outlasts a change of leader; after a longer pause or
# outage the gang may be at work again, and is looked at anew.
CONFIRMED_FOR = 120.0

DENIED = "denied"

_OWNER_GUARD = (Cause.OWNER_NOT_DONE, Cause.OWNER_UNKNOWN)
_BRAKES = (Cause.OUTAGE, Cause.WIDENING)
_PASSING = (Cause.SYNCING, Cause.UNREADABLE, Cause.MALFORMED, *_BRAKES)


class Denial(NamedTuple):
    """The API server's refusal of one victim's delete, in a dry run."""

    uid: str
    reason: str
    until: float  # when to try again


class Context(NamedTuple):
    rule: Rule
    view: View
    policy: Policy
    now: float
    denials: Mapping[str, Denial]  # by unit


class _Consent(NamedTuple):
    victims: frozenset[str] = frozenset()
    due: float = 0.0  # when the last of them has had its notice
    objection: str | None = None
    cause: Cause | None = None
    again: float | None = None


def _remaining_pods(pods: Iterable[Pod]) -> list[Pod]:
    return sorted((p for p in pods if not p.terminating and not succeeded(p)), key=lambda p: p.key)


def _consent(pods: list[Pod], context: Context) -> _Consent:
    rule, view, policy, now, _ = context
    victims, due = set(), 0.0
    for pod in pods:
        real = decide(pod, view, policy, now)
        verdict = next((dry_run for dry_run in real.dry_runs if dry_run.rule == rule.name), real)
        ours = verdict.rule == rule.name
        if ours and verdict.action is Action.DELETE and verdict.cause not in _PASSING:
            victims.add(pod.uid)
            due = max(due, verdict.due or 0.0)
        # A Failed pod that its owner has yet to read holds no node. It stays, and need not hold the others.
        elif not (ours and pod.finished and verdict.cause in _OWNER_GUARD):
            why = verdict.reason if ours or not verdict.rule else f"rule {verdict.rule} claims it"
            objection = f"pod {pod.name} holds the whole gang: {why}"
            return _Consent(objection=objection, cause=verdict.cause, again=real.again)
    return _Consent(frozenset(victims), due)


def begin(status: UnitStatus, unit: Unit, context: Context) -> tuple[UnitStatus, Life | None]:
    """For a breached unit: what its members say and, if it is to go now, the life to store."""
    consent, life, now = _consent(_remaining_pods(unit.members), context), status.life, context.now
    if consent.objection or not consent.victims:
        reason = f"{status.reason}; {consent.objection or 'its owner has yet to read its pods'}"
        if status.again or consent.cause in (Cause.SYNCING, *_BRAKES):
            return UnitStatus(life, reason, status.again or consent.again), None
        return UnitStatus(life, reason, consent.again, stuck="held"), None
    due = max(consent.due, status.due or 0.0)
    if schedule := context.rule.schedule:
        due = schedule.window(max(due, now)).first_moment(due)
    if now < due:
        return UnitStatus(life, status.reason, due, due), None
    victims = (pod for pod in unit.members if pod.uid in consent.victims)
    return status, Life(
        State.TERMINATING,
        life.since,
        life.due,
        life.strikes + 1,
        victims=consent.victims,
        confirmed_until=now + CONFIRMED_FOR,
        archived=all(map(context.view.cluster.receipts.of, victims)),
    )


def resume(life: Life, unit: Unit, context: Context) -> tuple[UnitStatus, Life | None]:
    """For a terminating unit: how it stands and, if it must be confirmed anew, the life to store then."""
    left = _remaining_pods(pod for pod in unit.members if pod.uid in life.victims)
    consent, now = _consent(left, context), context.now
    if consent.cause in _PASSING:
        return UnitStatus(life, f"its termination waits: {consent.objection}", consent.again), None
    if consent.objection:
        reason = f"its termination was called off: {consent.objection}"
        return UnitStatus(spent(life), reason, stuck="called-off"), None
    if not consent.victims:
        return UnitStatus(spent(life), "it was terminated"), None
    reason = f"{len(consent.victims)} of its {len(life.victims)} victims are left"
    if now < life.confirmed_until:
        return UnitStatus(life, reason, life.confirmed_until, life.due), None
    if unit.pause or met_since(unit.quorum) is not None:
        reason = f"its termination was called off: {unit.pause.reason if unit.pause else 'it has recovered'}"
        return UnitStatus(spent(life), reason, stuck="called-off"), None
    return UnitStatus(life, reason, due=life.due), replace(life, confirmed_until=now + CONFIRMED_FOR)
