"""`finished` deletes Succeeded and Failed pods some time after they ended."""

from collections.abc import Iterable
from typing import Annotated

from policies.base.causes import Cause
from policies.base.names import TTL
from policies.records.core import CRON_JOB, JOB, JOBS
from policies.records.pod import PODS, Pod
from policies.rules.conditional import Conditional
from policies.rules.overrides import wait_of
from policies.rules.retention import (
    GroupBy,
    KeepAtMost,
    KeepLast,
    counts_newest,
    retained,
    retention_problems,
    uncounted_pods,
)
from policies.spec.advice import Advice, kubectl
from policies.spec.keys import Duration, doc
from policies.spec.policy import Rule
from policies.spec.problems import Problems
from policies.spec.rule_kind import Case, Pods, Traits
from policies.spec.verdict import Answer, Hold, Removal, Skip, Verdict, Wait
from policies.spec.writes import DELETE

_NOT_FINISHED = Skip("it has not finished")


class Finished(Conditional, frozen=True, kw_only=True):
    traits = Traits(
        key="finished",
        doc="Deletes Succeeded and Failed pods.",
        removal=DELETE,
        removes=Pods.FINISHED,
        # A dead pod's priority protects nothing, while something unseen may still read a bare one.
        protections=frozenset({"bare"}),
    )

    after: Annotated[Duration, doc("The wait from the pod's end to its deletion.")]
    keep_last: KeepLast = None
    keep_at_most: KeepAtMost = None
    group_by: GroupBy = None

    def skips(self, record: Pod, now: float) -> Skip | None:
        return self.unmet(record, now) if record.finished else _NOT_FINISHED

    def answer(self, case: Case[Pod]) -> Answer:
        pod = case.record
        if unmet := self.unmet(pod, case.now, case.view):
            return unmet
        if isinstance(found := wait_of(pod, case.view, case.policy, self.after), Hold):
            return found
        wait, whence = found
        reason = self.describe(case) + whence
        removal = Removal(DELETE, reason, Wait.after(pod, pod.ended, wait, "the pod's end"))
        if not counts_newest(self):
            return removal
        owner = pod.owner
        job = case.view.owner(JOBS, pod.namespace, owner) if owner and owner.kind == JOB else None
        if job and job.owner and job.owner.kind == CRON_JOB:
            owner = job.owner
        return retained(self, case, PODS, owner, removal)

    def always_claims(self, record: Pod) -> bool:
        return not (self.of_cluster or self.skips(record, record.created))

    def problems(self) -> Problems:
        yield from super().problems()
        yield from retention_problems(self)

    def warnings(self, rule: Rule) -> Iterable[str]:
        yield from super().warnings(rule)
        yield from uncounted_pods(self, rule)

    def advice(self, rule: Rule, record: Pod, verdict: Verdict) -> Iterable[Advice]:
        if verdict.cause is Cause.RETAINED:
            whose = "group" if self.group_by else "owner"
            yield Advice(
                f"It goes once its {whose} has newer pods, or with a lower `keepLast` in rule {rule.name}."
            )
        elif verdict.removal_time is not None:
            yield Advice("To give it a wait of its own:", kubectl("annotate", record, f"{TTL}=7d"))
