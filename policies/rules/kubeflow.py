"""`kubeflow` deletes the pods and Services of finished training jobs, as their `cleanPodPolicy` says."""

from typing import Annotated, Any, Literal, get_args

from policies.base.causes import Cause
from policies.owners.kubeflow import job_of
from policies.records.kubeflow import REPLICA_SERVICES, TRAINING_JOBS
from policies.records.marks import Markable
from policies.records.pod import PODS, Pod
from policies.spec.keys import Duration, Section, doc
from policies.spec.rule_kind import Case, Pods, RuleKind, Traits
from policies.spec.verdict import Answer, Hold, Removal, Skip, Wait
from policies.spec.writes import DELETE

CleanPodPolicy = Literal["None", "Running", "All"]

_NOT_KUBEFLOWS = Skip("no Kubeflow job owns it")


def _would_run(record: Markable) -> bool:
    """A Failed pod that asked for restarts did not end by itself: it was evicted, or its node went."""
    if not isinstance(record, Pod):
        return True
    return record.phase in ("Pending", "Running") or (
        record.phase == "Failed" and record.spec.restart_policy != "Never"
    )


class Kubeflow(RuleKind[Markable], Section, frozen=True, kw_only=True):
    traits = Traits(
        key="kubeflow",
        doc="Cleans up as each job's cleanPodPolicy says.",
        removal=DELETE,
        removes=Pods.FINISHED | Pods.LIVE,
        takes=(PODS, REPLICA_SERVICES),
        owners=tuple(TRAINING_JOBS),
        setting="cleanPodPolicy",
    )

    after: Annotated[Duration, doc("The wait from the job's end.")] = 0.0
    default_clean_pod_policy: Annotated[
        CleanPodPolicy, doc("For jobs with no cleanPodPolicy.", may_be_blank=True)
    ] = "None"

    def skips(self, record: Markable, now: float) -> Skip | None:
        return None if record.owner and record.owner.kind in TRAINING_JOBS else _NOT_KUBEFLOWS

    def answer(self, case: Case[Markable]) -> Answer:
        record, ref = case.record, case.record.owners[0]
        job = job_of(record, ref, case.view)
        if job is None:
            return Skip(f"{ref} is gone")
        if not job.finished:
            return Skip(f"{ref} has not finished")
        policy = self.default_clean_pod_policy if job.clean_pod_policy is None else job.clean_pod_policy
        if policy not in get_args(CleanPodPolicy):
            reason = f"{ref} has the unknown cleanPodPolicy {policy!r}; use None, Running or All"
            return Hold(Cause.MALFORMED, reason)
        if policy == "None" or (policy == "Running" and not _would_run(record)):
            return Skip(f"cleanPodPolicy {policy} keeps it")
        if isinstance(record, Pod):
            wait = Wait.after(record, job.finished_at, self.after, "the job's end")
        else:  # a Service has no label to count from, and waits for its pod anyway
            seconds = 0.0 if job.finished_at is None else max(self.after, case.rule.notice)
            wait = Wait(seconds, job.finished_at, "the job's end")
        return Removal(DELETE, f"{ref} has finished, with cleanPodPolicy {policy}", wait)

    def shadowed_by(self, earlier: RuleKind[Any]) -> bool:
        if not isinstance(earlier, Kubeflow):
            return super().shadowed_by(earlier)
        return earlier.default_clean_pod_policy == self.default_clean_pod_policy
