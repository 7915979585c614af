"""OpenShift's deployer and hook pods, which refer to a ReplicationController that does not control them."""

from policies.records.base import OwnerRef
from policies.records.declared import declared_owners
from policies.records.pod import Pod
from policies.store.view import View

DEPLOYER_FOR = "openshift.io/deployer-pod-for.name"
_PHASE = "openshift.io/deployment.phase"


def still_runs(pod: Pod, ref: OwnerRef, view: View) -> str | None:
    # `oc rollout retry` starts a failed deployment again.
    owner = view.owner(declared_owners(ref.kind, None), pod.namespace, ref, can_resume=True)
    if owner is None or owner.annotations.get(_PHASE) in ("Complete", "Failed"):
        return None
    return f"{ref} is not done: waiting for its annotation {_PHASE} to be Complete or Failed"


still_reads = still_runs
