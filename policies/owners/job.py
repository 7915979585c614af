"""batch/v1 Jobs."""

from policies.records.base import OwnerRef
from policies.records.core import JOBS
from policies.records.pod import Pod
from policies.store.view import View

# The Job controller takes it off only after it has stored the pod's outcome.
TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"


def still_reads(pod: Pod, ref: OwnerRef, view: View) -> str | None:
    if TRACKING_FINALIZER in pod.finalizers:
        return f"{ref} has not counted it yet"
    # Only Kubernetes' controller sets that finalizer, and only on the pods that it made.
    job = view.owner(JOBS, pod.namespace, ref)
    return still_runs(pod, ref, view) if job and (job.foreign or not ref.controller) else None


def still_runs(pod: Pod, ref: OwnerRef, view: View) -> str | None:
    job = view.owner(JOBS, pod.namespace, ref)
    return f"{ref} has not finished" if job and not job.finished else None
