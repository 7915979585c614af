"""The demo's policy and pods."""

import time
from collections.abc import Iterable

from controller.demo.actor import Actor
from controller.sandbox.node import LogRequest, served
from controller.sandbox.plane import Manifest
from policies.base.names import KEEP
from policies.base.times import format_time
from policies.records.workflow import COMPLETED, NODE_ID, WORKFLOW_LABEL

NAMESPACE, NODE = "demo", "node-1"

RULES = """\
archive: true            # a pod's record and logs are stored before it goes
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


_CONTAINER = {"name": "main", "image": "registry.example/app:1"}
# With no kubelet to end it, an evicted pod goes only if it has no grace period.
_POD_SPEC = {"containers": [_CONTAINER], "terminationGracePeriodSeconds": 0}
_WEB = {"app": "web"}
_REPLICA_SET_SPEC = {
    "replicas": 2,
    "selector": {"matchLabels": _WEB},
    "template": {"metadata": {"labels": _WEB}, "spec": _POD_SPEC},
}
_ANY_FIELDS = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_WORKFLOW_CRD_SPEC = {
    "group": "argoproj.io",
    "names": {"kind": "Workflow", "plural": "workflows"},
    "scope": "Namespaced",
    "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": _ANY_FIELDS}],
}


CRASH_LOG = "connecting to db.demo:5432\npanic: connection refused\n"


def log_of(request: LogRequest) -> tuple[int, Iterable[bytes]]:
    return served(CRASH_LOG.encode() if request.pod == CRASHING else b"all is well\n", request)


def now() -> str:
    return format_time(int(time.time()))


def steps(phase: str, *names: str) -> Manifest:
    """A workflow's `status.nodes`."""
    return {name: {"type": "Pod", "phase": phase} for name in names}


def _object(api_version: str, kind: str, name: str, **metadata: object) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}


def _status(phase: str, state: Manifest, restarts: int = 0) -> Manifest:
    container = _CONTAINER | {"state": state, "restartCount": restarts}
    return {"phase": phase, "containerStatuses": [container]}


def _pod(name: str, owner: Manifest, status: Manifest, **metadata: object) -> Manifest:
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": True}
    pod = _object("v1", "Pod", name, namespace=NAMESPACE, ownerReferences=[reference], **metadata)
    return pod | {"spec": _POD_SPEC | {"nodeName": NODE}, "status": status}


def set_stage(actor: Actor) -> Manifest:
    """Creates the pods and their owners, and returns the workflow."""
    crd = _object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "workflows.argoproj.io")
    actor.create(crd | {"spec": _WORKFLOW_CRD_SPEC})
    actor.create(_object("v1", "Namespace", NAMESPACE))

    workflow = _object("argoproj.io/v1alpha1", "Workflow", "ci", namespace=NAMESPACE)
    workflow["spec"] = {"podGC": {"strategy": "OnPodCompletion"}}
    workflow["status"] = {"phase": "Running", "nodes": steps("Running", BUILD, TEST)}
    workflow = actor.create(workflow)
    succeeded = _status("Succeeded", {"terminated": {"exitCode": 0, "finishedAt": now()}})
    for name in (BUILD, TEST):
        labels = {WORKFLOW_LABEL: "ci", COMPLETED: "false"}
        actor.create(_pod(name, workflow, succeeded, labels=labels, annotations={NODE_ID: name}))

    web = _object("apps/v1", "ReplicaSet", "web", namespace=NAMESPACE)
    web = actor.create(web | {"spec": _REPLICA_SET_SPEC})
    evicted = _status("Failed", {"terminated": {"exitCode": 1, "finishedAt": now()}}) | {"reason": "Evicted"}
    actor.create(_pod(EVICTED, web, evicted))
    actor.create(_pod(KEPT, web, evicted, labels={KEEP: "true"}))
    actor.create(_pod(CRASHING, web, _status("Running", {"waiting": {"reason": "CrashLoopBackOff"}}, 27)))
    actor.create(_pod(HEALTHY, web, _status("Running", {"running": {}})))
    return workflow
