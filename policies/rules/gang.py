"""`gang` labels the members of a breached gang, and deletes those that its stored record lists as victims."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from policies.base.causes import Cause
from policies.base.syntax import is_label_key
from policies.base.text import quoted
from policies.gangs.kinds import ADAPTERS
from policies.gangs.membership import gang_of, slot_of
from policies.gangs.quorum import succeeded
from policies.gangs.record import RECORDS, GangRecord, State, Stored, recall
from policies.gangs.settings import GangSettings
from policies.gangs.shape import WHOLE
from policies.owners.builtin import BUILT_IN
from policies.owners.guard import FIXED
from policies.records.base import Kind, Labelled, Record
from policies.records.pod import PODS, Pod
from policies.spec.needs import FOLLOW, READ, Need, Severity, of_owners
from policies.spec.policy import Policy, Rule
from policies.spec.problems import Problems, empty_keys
from policies.spec.rule_kind import Case, Pods, RuleKind, Traits
from policies.spec.verdict import Answer, Hold, Removal, Skip, Wait
from policies.spec.writes import DELETE

_SUCCEEDED = Skip("it has succeeded")
_NO_GANG = Skip("it is in no gang of `kinds`")
_NOT_BREACHED = Skip("no termination is coming for its gang")
_NOT_YET = Hold(Cause.GANG, "it goes only together with its gang")


class _Breach(NamedTuple):
    """Of a unit that the pod is in. The most urgent sorts first."""

    undecided: bool  # its termination has not begun
    due: float
    since: float
    unit: str
    record: GangRecord
    stored: Stored | None


def _kept_by_namespace(pod: Record) -> str | None:
    return pod.namespace if isinstance(pod, Labelled) and pod.kept else None


class Gang(RuleKind[Pod], GangSettings, frozen=True, kw_only=True):
    traits = Traits(
        key="gang",
        doc="Terminates gangs that were healthy and broke.",
        removal=DELETE,
        removes=Pods.FINISHED | Pods.LIVE,
        by_health=True,
        protections=frozenset({"critical", "bare", "activeOwner"}),
    )

    def skips(self, record: Pod, now: float) -> Skip | None:
        if succeeded(record):
            return _SUCCEEDED
        return None if gang_of(record, self) else _NO_GANG

    def answer(self, case: Case[Pod]) -> Answer:
        breach = self._breach(case)
        if breach is None:
            return _NOT_BREACHED
        reason = f"its gang {breach.unit or breach.record.gang} was healthy, and fell below its minimum"
        wait = Wait(breach.due - breach.since, breach.since, "its gang broke")
        return Removal(DELETE, reason, wait, limited=False)

    def gate(self, case: Case[Pod]) -> Hold | None:
        """Opens once the termination is stored. A keep label on one victim closes it for all at once."""
        breach = self._breach(case)
        if breach is None or breach.undecided or not (breach.stored and breach.stored.record):
            return _NOT_YET
        life = breach.record.units[breach.unit]
        if breach.stored.record.units.get(breach.unit) != life or case.now >= life.confirmed_until:
            return _NOT_YET
        kept = case.view.related(PODS, _kept_by_namespace, case.record.namespace)
        return _NOT_YET if any(pod.uid in life.victims and not pod.terminating for pod in kept) else None

    def begun(self, case: Case[Pod]) -> bool:
        breach = self._breach(case)
        return breach is not None and not breach.undecided

    def archived(self, case: Case[Pod]) -> bool:
        """So that neither a restart nor a failing archive stops a termination halfway."""
        breach = self._breach(case)
        return breach is not None and breach.record.units[breach.unit].archived

    def needs(self, rule: Rule, policy: Policy) -> Iterable[Need]:
        for name in self.kinds:
            for source in ADAPTERS[name].sources:
                yield Need(source.kind, READ, f"no {name} gang is terminated")
        if any(ADAPTERS[name].loose for name in self.kinds):
            owners = [Kind(entry.group, entry.kind) for entry in (*BUILT_IN, *policy.owners) if entry.kind]
            yield from of_owners(rule, owners, "a gang that lacks pods of a {} is only reported")
            # A gang is judged whole, so the owners of members outside `ownerKinds` are read too.
            for kind in (*FIXED, *owners):
                loss = f"a gang with pods of a {kind.name} may be reported wrongly"
                yield Need(kind, READ, loss, Severity.NOTE)
        if not rule.dry_run:
            verbs = (*FOLLOW, "create", "update", "delete")
            yield Need(RECORDS.kind, verbs, "no gang is terminated", own_state=True)

    def problems(self) -> Problems:
        yield from empty_keys(self)
        if "label" in self.kinds and self.label is None:
            yield ("kinds",), "the kind `label` needs `label`, the pod label whose value names the gang"
        for key, value in (("label", self.label), ("minAvailable", self.min_available)):
            if value is not None and "label" not in self.kinds:
                yield (key,), f"`{key}` is only for the kind `label`; add that to `kinds`"
        if self.label and not is_label_key(self.label):
            yield ("label",), f"{quoted(self.label)} is not a valid label key"
        if self.min_available == 0:
            yield ("minAvailable",), "`minAvailable` must be at least 1"

    def shadowed_by(self, earlier: RuleKind[Any]) -> bool:
        return False  # it still reports its gangs

    def _breach(self, case: Case[Pod]) -> _Breach | None:
        pod, key = case.record, gang_of(case.record, self)
        record, stored = recall(key._replace(slot=slot_of(case.rule)), case.view) if key else (None, None)
        if record is None or record.rule != case.rule.name:
            return None
        coming = (
            _Breach(life.state is not State.TERMINATING, life.due, life.since, name, record, stored)
            for name in {WHOLE, ADAPTERS[record.kind].unit_of(pod)} & record.units.keys()
            if (life := record.units[name]).due is not None
            and life.since is not None
            and (life.state is State.BREACHED or pod.uid in life.victims)
        )
        return min(coming, default=None)
