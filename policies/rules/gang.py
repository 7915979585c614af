"""`gang` labels the members of a breached gang, and deletes those that its stored record lists as victims."""

from policies.file.schema import Gang
from policies.gangs.kinds import ADAPTERS
from policies.gangs.membership import gang_of, slot_of
from policies.gangs.quorum import succeeded
from policies.gangs.record import Life, State, recall
from policies.gangs.shape import WHOLE
from policies.records.base import Labelled, Record
from policies.records.pod import PODS, Pod
from policies.rules.base import Case
from policies.verdict import Action, Answer, Cause, Hold, Pass, Removal, Wait

_SUCCEEDED = Pass("it has succeeded")
_NO_GANG = Pass("it is in no gang of `kinds`")
_NOT_BREACHED = Pass("no termination is coming for its gang")
_NOT_YET = Hold(Cause.GANG, "it goes only together with its gang")


def passes(body: Gang, pod: Pod, now: float) -> Pass | None:
    if succeeded(pod):
        return _SUCCEEDED
    return None if gang_of(pod, body) else _NO_GANG


def _kept_by_namespace(pod: Record) -> str | None:
    return pod.namespace if isinstance(pod, Labelled) and pod.kept else None


def _may_go(life: Life, case: Case) -> bool:
    """A keep label on one victim stops the others at once, before the record says so."""
    if life.state is not State.TERMINATING or case.now >= life.confirmed_until:
        return False
    kept = case.view.related(PODS, _kept_by_namespace, case.pod.namespace)
    return not any(pod.uid in life.victims and not pod.terminating for pod in kept)


def answer(body: Gang, case: Case) -> Answer:
    pod, key = case.pod, gang_of(case.pod, body)
    record, stored = recall(key._replace(slot=slot_of(case.rule)), case.view) if key else (None, None)
    if record is None or record.rule != case.rule.name:
        return _NOT_BREACHED
    units = {WHOLE, ADAPTERS[record.kind].unit_of(pod)} & record.units.keys()
    coming = [
        (life.state is State.BREACHED, life.due, life.since, name)
        for name in units
        if (life := record.units[name]).due is not None
        and life.since is not None
        and (life.state is State.BREACHED or pod.uid in life.victims)
    ]
    if not coming:
        return _NOT_BREACHED
    _, due, since, name = min(coming)
    life = record.units[name]
    free = stored and stored.record and stored.record.units.get(name) == life and _may_go(life, case)
    return Removal(
        Action.DELETE,
        f"its gang {name or record.gang} was healthy, and fell below its minimum",
        Wait(due - since, since, "its gang broke"),
        gate=None if free else lambda _: _NOT_YET,
        limited=False,
    )
