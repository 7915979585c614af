"""The demo's policy and pods."""

from controller.sandbox import objects
from controller.sandbox.admin import Admin
from controller.sandbox.crds import standard_crds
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
    admin.install_crds(crd for crd in standard_crds() if crd["spec"]["names"]["kind"] == "Workflow")
    admin.create(objects.namespace(NAMESPACE))
    steps = dict.fromkeys((BUILD, TEST), "Running")
    workflow = admin.create(objects.workflow("ci", NAMESPACE, strategy="OnPodCompletion", nodes=steps))
    web = _replica_set(admin)
    admin.create_all(
        [
            *(objects.workflow_pod(workflow, name) for name in steps),
            objects.pod(EVICTED, NAMESPACE, owner=web, phase="Failed", reason="Evicted"),
            objects.pod(
                KEPT,
                NAMESPACE,
                owner=web,
                phase="Failed",
                reason="Evicted",
                labels={KEEP: "true"},
            ),
            objects.pod(CRASHING, NAMESPACE, owner=web, waiting="CrashLoopBackOff", restarts=27),
            objects.pod(HEALTHY, NAMESPACE, owner=web),
        ]
    )
    return workflow
