"""Kubeflow's training jobs, which count their replicas from the pods that exist, on every pass."""

from policies.records.base import OwnerRef, Record
from policies.records.kubeflow import TRAINING_JOBS, TrainingJob
from policies.store.view import View


def job_of(dependent: Record, ref: OwnerRef, view: View) -> TrainingJob | None:
    return view.owner(TRAINING_JOBS[ref.kind], dependent.namespace, ref, can_resume=True)


def still_runs(pod: Record, ref: OwnerRef, view: View) -> str | None:
    job = job_of(pod, ref, view)
    return f"{ref} has not finished" if job and not job.finished else None


still_reads = still_runs
