"""The demo's policy and pods."""

from functools import partial

from controller.sandbox import objects
from controller.sandbox.admin import Admin
from controller.sandbox.objects import Manifest
from policies.base.names import KEEP

NAMESPACE = "demo"

RULES = """\
rules:
  - name: argo           # as each workflow's podGC says
    argo: {}
  - name: evicted
    notice: 2s
    finished: {phases: [Failed], reasons: [Evicted], after: 2s}
  - name: crash-loops
    live: {states: [CrashLoopBackOff], restarts: 20, after: 3s}
"""
POLICY = f"apiVersion: podsweep.io/v1\nkind: CleanupPolicy\n{RULES}"

BUILD, TEST = "ci-build", "ci-test"
EVICTED, CRASHING, KEPT, HEALTHY = "web-evicted", "web-crashing", "web-kept", "web-healthy"


def _replica_set(admin: Admin) -> Manifest:
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": objects.pod("web", node=None)["spec"]}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    return admin.create(objects.manifest("apps/v1", "ReplicaSet", "web", NAMESPACE, spec=spec))


def set_stage(admin: Admin) -> Manifest:
    """Creates the pods and their owners, and returns the workflow."""
    admin.install_crds([objects.workflow_crd()])
    admin.create(objects.namespace(NAMESPACE))
    steps = dict.fromkeys((BUILD, TEST), "Running")
    workflow = admin.create(objects.workflow("ci", NAMESPACE, strategy="OnPodCompletion", nodes=steps))
    web = _replica_set(admin)
    evicted = partial(objects.pod, namespace=NAMESPACE, owner=web, phase="Failed", reason="Evicted")
    # With no kubelet to end it, an evicted pod goes only if it has no grace period.
    running = partial(objects.pod, namespace=NAMESPACE, owner=web, spec={"terminationGracePeriodSeconds": 0})
    for pod in (
        *(objects.workflow_pod(workflow, name) for name in steps),
        evicted(EVICTED),
        evicted(KEPT, labels={KEEP: "true"}),
        running(CRASHING, waiting="CrashLoopBackOff", restarts=27),
        running(HEALTHY),
    ):
        admin.create(pod)
    return workflow
