"""The kinds of object that are judged and removed, with what holds for each under every rule."""

from collections.abc import Iterable
from typing import Any, ClassVar, Generic

from policies.base.causes import Cause
from policies.owners.argo import JUST_FINISHED
from policies.owners.guard import owed_to_owner, owner_hold, owner_margins, owners_asked
from policies.records.base import Record, Source
from policies.records.core import JOB
from policies.records.jobs import JOB_SOURCES, SCHEDULES, AnyJob, WholeWorkflow
from policies.records.kubeflow import REPLICA_INDEX, REPLICA_SERVICES, TRAINING_JOBS, Service
from policies.records.pod import PODS, Pod
from policies.rules.protections import job_protection, protection, protection_reads
from policies.spec.needs import READ, Need, Severity, of_owners, to_judge
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Case, Pods, R
from policies.spec.scope import outside_surroundings
from policies.spec.verdict import Answer, Hold, Removal, Skip, Wait
from policies.spec.writes import FORCE_DELETE, SET_FAILED, Write, was_set_failed


class Target(Generic[R]):
    noun: str
    labelled: ClassVar[bool] = True  # whether it gets podsweep's label before it goes
    missing_permission: ClassVar[tuple[str, Severity]]  # what happens without the rights on these objects
    source: Source[R]

    def untouchable(self, record: R) -> str | None:
        """Why no rule may have it."""
        return None

    def before_rule(self, case: Case[R]) -> Skip | Hold | None:
        """Checks the part of the rule's scope that needs other objects."""
        return outside_surroundings(case.rule, case.record.namespace, "", case.view)

    def after_rule(self, case: Case[R], answer: Hold | Removal) -> Answer:
        """May overrule a rule that claims it."""
        return answer

    def margins(self, case: Case[R], labelled: float) -> Iterable[Wait]:
        """The least that it waits, whatever the rule says."""
        return ()

    def before_removal(self, record: R, removal: Write) -> Write | None:
        """A patch that must come first, such as taking off Argo's finalizer."""
        return None

    def needs(self, rule: Rule, policy: Policy) -> Iterable[Need]:
        """What the methods above read."""
        return ()


class _Pods(Target[Pod]):
    noun, source = "pod", PODS
    missing_permission = "the controller does not start", Severity.FAILS

    def untouchable(self, record: Pod) -> str | None:
        if record.spec.static:
            return "it is a static pod"
        if not record.finished and record.labels.get("app.kubernetes.io/name") == "podsweep":
            return "it is podsweep's own"
        return None

    def before_rule(self, case: Case[Pod]) -> Skip | None:
        return outside_surroundings(case.rule, case.record.namespace, case.record.node, case.view)

    def after_rule(self, case: Case[Pod], answer: Hold | Removal) -> Answer:
        if protected := protection(case):
            return protected
        # A pod that podsweep has set to Failed has no outcome for an owner to read.
        guarded = isinstance(answer, Removal) and case.record.finished and not was_set_failed(case.record)
        return (guarded and owner_hold(case)) or answer

    def margins(self, case: Case[Pod], labelled: float) -> Iterable[Wait]:
        return () if was_set_failed(case.record) else owner_margins(case, labelled)

    def before_removal(self, record: Pod, removal: Write) -> Write | None:
        if removal is FORCE_DELETE:
            return None if record.finished else SET_FAILED
        return owed_to_owner(record)

    def needs(self, rule: Rule, policy: Policy) -> Iterable[Need]:
        traits = rule.body.traits
        yield from (to_judge(rule, source) for source in protection_reads(rule))
        if_done = Pods.FINISHED in traits.removes or "activeOwner" in rule.protections
        yield from of_owners(rule, traits.owners or owners_asked(policy, if_done=if_done))


class _Services(Target[Service]):
    """The Service of a training job's replica goes with its pod, also when that is already gone."""

    noun, source, labelled = "service", REPLICA_SERVICES, False
    missing_permission = "training jobs' Services stay", Severity.HOLDS

    def untouchable(self, record: Service) -> str | None:
        owned = len(record.owners) == 1 and record.owners[0].kind in TRAINING_JOBS
        return None if owned and REPLICA_INDEX in record.labels else "it is no replica's Service"

    def before_rule(self, case: Case[Service]) -> Skip | Hold | None:
        service, rule, view, _, _ = case
        if rule.dry_run:
            return Skip("a dry run removes no pod")
        pod = view.find(PODS, service.namespace, service.name)
        if pod and not pod.terminating:
            return Hold(Cause.RETAINED, "its pod is still there")
        return outside_surroundings(rule, service.namespace, pod.node if pod else "", view)


class _Jobs(Target[AnyJob]):
    """The jobs of one kind."""

    missing_permission = "such jobs stay; the chart grants this with `rbac.jobs`", Severity.HOLDS

    def __init__(self, source: Source[AnyJob]) -> None:
        self.noun, self.source = source.kind.name.lower(), source

    def after_rule(self, case: Case[AnyJob], answer: Hold | Removal) -> Answer:
        return job_protection(case.record, case.rule) or answer

    def margins(self, case: Case[AnyJob], labelled: float) -> Iterable[Wait]:
        if isinstance(job := case.record, WholeWorkflow):
            yield Wait.after(job, job.ended, JUST_FINISHED, "the workflow's end")

    def needs(self, rule: Rule, policy: Policy) -> Iterable[Need]:
        kind, loss = self.source.kind, f"rule {rule.name} holds some jobs"
        yield Need(PODS.kind, ("get",), loss)
        if schedules := SCHEDULES.get(kind):
            yield Need(schedules.kind, READ, self.missing_permission[0])
        # The owner guard is asked about its pods, which may have other owners too.
        yield from (Need(each, READ, loss) for each in (JOB, *owners_asked(policy, if_done=True)))


TARGETS: dict[type[Record], Target[Any]] = {
    Pod: _Pods(),
    Service: _Services(),
    **{record: _Jobs(source) for record, source in JOB_SOURCES.items()},
}
