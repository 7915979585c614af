"""The policy that `plan` and `explain` use when they are given none."""

from functools import cache

from policies.formats.policy.load import load_policy
from policies.spec.policy import Policy

RECOMMENDED_TEXT = """\
apiVersion: podsweep.io/v1
kind: CleanupPolicy
rules:
  # Does what each workflow's podGC asks for.
  - name: argo
    argo: {}
  # Does what each finished training job's cleanPodPolicy asks for.
  - name: kubeflow
    kubeflow: {}
  # Evicted and otherwise dead pods that their controller has replaced.
  - name: replaced
    ownerKinds: {include: [ReplicaSet, ReplicationController, DaemonSet]}
    notice: 1h
    finished: {after: 24h}
  # Failed pods stay for their logs, and so does every pod of a Job that still runs.
  - name: succeeded-jobs
    ownerKinds: {include: [Job]}
    protect: [activeOwner]
    notice: 1h
    finished: {phases: [Succeeded], after: 7d}
"""


@cache
def recommended() -> Policy:
    return load_policy(RECOMMENDED_TEXT.encode(), "the recommended policy")
