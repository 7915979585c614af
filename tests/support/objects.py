"""Builders of plain manifests, for a server or for a table test."""

import itertools
import time
import uuid
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from controller.sandbox.plane import Manifest as Manifest
from policies.records.pod import FINISHED_PHASES
from policies.records.workflow import COMPLETED, ENDED_PHASES, NODE_ID, NODE_NAME, WORKFLOW_LABEL

_IMAGE = "registry.example/app:1"
_versions = itertools.count(1)


def timestamp(seconds: float | None = None) -> str:
    """RFC 3339 for epoch seconds; now by default."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _present(**fields: object) -> Manifest:
    return {key: value for key, value in fields.items() if value is not None}


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None = None,
    *,
    owner: Manifest | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    finalizers: Sequence[str] | None = None,
    **body: object,
) -> Manifest:
    """Any object. `owner` is a stored object or an owner reference; `body` is spec, status, data."""
    metadata = _present(
        name=name,
        namespace=namespace,
        labels=dict(labels) if labels else None,
        annotations=dict(annotations) if annotations else None,
        finalizers=list(finalizers) if finalizers else None,
        ownerReferences=[owner_ref(owner) if "metadata" in owner else owner] if owner else None,
    )
    return _present(apiVersion=api_version, kind=kind, metadata=metadata, **body)


def owner_ref(obj: Manifest, *, controller: bool = True) -> Manifest:
    return {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "name": obj["metadata"]["name"],
        "uid": obj["metadata"]["uid"],
        "controller": controller,
    }


def namespace(name: str, **metadata: Any) -> Manifest:
    return manifest("v1", "Namespace", name, **metadata)


def condition(kind: str, holds: bool, since: str) -> Manifest:
    return {"type": kind, "status": str(holds), "lastTransitionTime": since}


def pod_status(
    phase: str = "Running",
    *,
    ready: bool | None = None,
    reason: str | None = None,
    exit_code: int | None = None,
    restarts: int = 0,
    waiting: str | None = None,
    ended: float | None = None,
    containers: Sequence[Manifest] = ({"name": "main", "image": _IMAGE},),
) -> Manifest:
    """The status that a kubelet would write. `ended` is the time of the last change, now by default.

    `reason` is the pod's (Evicted), but for those that a kubelet gives to a container (OOMKilled).
    """
    changed = time.time() if ended is None else ended
    start, end = timestamp(changed - 10), timestamp(changed)
    finished = phase in FINISHED_PHASES
    if ready is None:
        ready = phase == "Running" and not waiting
    if exit_code is None:
        exit_code = 0 if phase == "Succeeded" else 137 if reason == "OOMKilled" else 1
    exit_reason = "Error" if exit_code else "Completed"
    if reason in ("OOMKilled", "Error", "Completed", "ContainerCannotRun", "StartError"):
        exit_reason, reason = reason, None
    exited = {
        "terminated": {"exitCode": exit_code, "reason": exit_reason, "startedAt": start, "finishedAt": end}
    }
    state: Manifest = {"running": {"startedAt": start}}
    if finished:
        state = exited
    elif waiting or phase == "Pending":
        state = {"waiting": {"reason": waiting or "ContainerCreating"}}
    conditions = [condition(kind, True, start) for kind in ("PodScheduled", "Initialized")]
    conditions += [condition(kind, ready, end) for kind in ("ContainersReady", "Ready")]
    statuses = [
        {
            "name": container["name"],
            "image": container.get("image", _IMAGE),
            "imageID": "",
            "ready": ready,
            "started": "running" in state,
            "restartCount": restarts,
            "state": state,
            "lastState": exited if restarts and not finished else {},
        }
        for container in containers
    ]
    return _present(
        phase=phase, reason=reason, startTime=start, conditions=conditions, containerStatuses=statuses
    )


def pod(
    name: str,
    namespace: str = "default",
    *,
    phase: str = "Running",
    owner: Manifest | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    finalizers: Sequence[str] | None = None,
    node: str | None = "node-1",
    spec: Mapping[str, Any] | None = None,
    heavy: bool = False,
    **status: Any,
) -> Manifest:
    """`status` takes the keywords of `pod_status`, and `heavy` gives it an ordinary pod's weight.

    With `node=None` and `phase="Pending"` it is unscheduled, so no kubelet has written its status.
    """
    restart = "Never" if phase in FINISHED_PHASES else "Always"
    full = _present(
        containers=[{"name": "main", "image": _IMAGE}], nodeName=node, restartPolicy=restart
    ) | dict(spec or {})
    built = manifest(
        "v1",
        "Pod",
        name,
        namespace,
        owner=owner,
        labels=labels,
        annotations=annotations,
        finalizers=finalizers,
        spec=full,
        status=pod_status(phase, containers=full["containers"], **status),
    )
    if heavy:
        _add_weight(built)
    if phase == "Pending" and not full.get("nodeName"):
        built["status"] = {"phase": "Pending"}
    return built


def workflow_nodes(phases: Mapping[str, str]) -> Manifest:
    """A workflow's `status.nodes`, from each node ID's phase."""
    return {key: {"id": key, "name": key, "type": "Pod", "phase": phase} for key, phase in phases.items()}


def workflow(
    name: str,
    namespace: str = "default",
    *,
    phase: str = "Running",
    strategy: str | None = None,
    pod_gc: Mapping[str, Any] | None = None,
    nodes: Mapping[str, str] | None = None,
    ended: float | None = None,
    labels: Mapping[str, str] | None = None,
    spec: Mapping[str, Any] | None = None,
    status: Mapping[str, Any] | None = None,
    **metadata: Any,
) -> Manifest:
    """An Argo Workflow, labelled as Argo would. `nodes` maps node IDs to phases."""
    over = phase in ENDED_PHASES
    collection = _present(strategy=strategy) | dict(pod_gc or {})
    finished_at = timestamp(ended) if over else None
    return manifest(
        "argoproj.io/v1alpha1",
        "Workflow",
        name,
        namespace,
        labels={COMPLETED: str(over).lower(), "workflows.argoproj.io/phase": phase, **(labels or {})},
        spec=_present(entrypoint="main", podGC=collection or None) | dict(spec or {}),
        status=_present(phase=phase, finishedAt=finished_at, nodes=workflow_nodes(nodes or {}))
        | dict(status or {}),
        **metadata,
    )


def workflow_pod(
    workflow: Manifest,
    name: str,
    *,
    node_id: str | None = None,
    phase: str = "Succeeded",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    spec: Mapping[str, Any] | None = None,
    **options: Any,
) -> Manifest:
    """A pod of a stored workflow. Its node ID is its name by default."""
    owner = workflow["metadata"]
    return pod(
        name,
        owner["namespace"],
        phase=phase,
        owner=workflow,
        labels={WORKFLOW_LABEL: owner["name"], COMPLETED: "false", **(labels or {})},
        annotations={NODE_ID: node_id or name, NODE_NAME: f"{owner['name']}.{name}", **(annotations or {})},
        spec={"restartPolicy": "Never", **(spec or {})},
        **options,
    )


def stored(obj: Manifest, *, created: float | None = None, **metadata: object) -> Manifest:
    """A copy with the metadata that a server would add, for use without one."""
    added = {
        "uid": str(uuid.uuid4()),
        "resourceVersion": str(next(_versions)),
        "creationTimestamp": timestamp(created),
    }
    return obj | {"metadata": added | obj["metadata"] | metadata}


def node(name: str, *, ready: bool = True, **metadata: Any) -> Manifest:
    room = {"cpu": "64", "memory": "256Gi", "pods": "1000"}
    status = {"capacity": room, "allocatable": room, "conditions": [condition("Ready", ready, timestamp())]}
    return manifest("v1", "Node", name, status=status, **metadata)


def _add_weight(pod: Manifest) -> None:
    metadata = pod["metadata"]
    number = zlib.crc32(metadata["name"].encode())
    metadata["labels"] = {
        "app.kubernetes.io/name": f"service-{number % 200}",
        "app.kubernetes.io/version": f"1.{number % 30}.0",
        "pod-template-hash": f"{number % 2000:010x}",
        "team": f"team-{number % 20}",
        **metadata.get("labels", {}),
    }
    metadata["annotations"] = {
        "example.com/config-checksum": f"{number:08x}" * 8,
        **metadata.get("annotations", {}),
    }
    pod["spec"]["containers"][0] |= {
        "env": [{"name": f"SETTING_{i}", "value": f"value-{number:x}-{i}"} for i in range(22)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
    }
