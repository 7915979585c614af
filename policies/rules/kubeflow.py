"""`kubeflow` deletes the pods of finished training jobs, as their `cleanPodPolicy` says."""

from typing import get_args

from policies.file.schema import CleanPodPolicy, Kubeflow
from policies.owners.kubeflow import job_of
from policies.records.base import Record
from policies.records.kubeflow import TRAINING_JOBS
from policies.records.pod import Pod
from policies.rules.base import Case
from policies.verdict import Action, Answer, Cause, Hold, Pass, Removal, Wait
from policies.view import View

_NOT_KUBEFLOWS = Pass("no Kubeflow job owns it")


def belongs_to_training_job(dependent: Record) -> bool:
    return bool(dependent.owners) and dependent.owners[0].kind in TRAINING_JOBS


def passes(body: Kubeflow, pod: Pod, now: float) -> Pass | None:
    return None if belongs_to_training_job(pod) else _NOT_KUBEFLOWS


def _would_run(pod: Pod) -> bool:
    """A Failed pod that asked for restarts did not end by itself: it was evicted, or its node went."""
    return pod.phase in ("Pending", "Running") or (
        pod.phase == "Failed" and pod.spec.restart_policy != "Never"
    )


def by_clean_pod_policy(body: Kubeflow, dependent: Record, view: View, *, would_run: bool) -> Answer:
    ref = dependent.owners[0]
    job = job_of(dependent, ref, view)
    if job is None:
        return Pass(f"{ref} is gone")
    if not job.finished:
        return Pass(f"{ref} has not finished")
    policy = body.default_clean_pod_policy if job.clean_pod_policy is None else job.clean_pod_policy
    if policy not in get_args(CleanPodPolicy):
        return Hold(
            Cause.MALFORMED, f"{ref} has the unknown cleanPodPolicy {policy!r}; use None, Running or All"
        )
    if policy == "None" or (policy == "Running" and not would_run):
        return Pass(f"cleanPodPolicy {policy} keeps it")
    reason = f"{ref} has finished, with cleanPodPolicy {policy}"
    if isinstance(dependent, Pod):
        return Removal(
            Action.DELETE, reason, Wait.after(dependent, job.finished_at, body.after, "the job's end")
        )
    return Removal(Action.DELETE, reason, Wait(body.after, job.finished_at))


def answer(body: Kubeflow, case: Case) -> Answer:
    return by_clean_pod_policy(body, case.pod, case.view, would_run=_would_run(case.pod))
