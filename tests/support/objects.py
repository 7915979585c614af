"""Builders of plain manifests, for a server or for a table test: the sandbox's, and more."""

import itertools
import uuid
import zlib
from collections.abc import Callable
from functools import wraps
from typing import Any

from controller.sandbox import objects
from controller.sandbox.objects import (
    Manifest,
    condition,
    manifest,
    namespace,
    owner_ref,
    pod_status,
    timestamp,
    workflow,
    workflow_nodes,
)

__all__ = [
    "Manifest",
    "manifest",
    "namespace",
    "node",
    "owner_ref",
    "pod",
    "pod_status",
    "stored",
    "timestamp",
    "workflow",
    "workflow_nodes",
    "workflow_pod",
]

_versions = itertools.count(1)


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


def _extended(build: Callable[..., Manifest]) -> Callable[..., Manifest]:
    """`heavy` gives a pod an ordinary pod's weight.

    With `node=None` and `phase="Pending"` it is unscheduled, so no kubelet has written its status.
    """

    @wraps(build)
    def extended(*args: Any, heavy: bool = False, **options: Any) -> Manifest:
        pod = build(*args, **options)
        if heavy:
            _add_weight(pod)
        if pod["status"]["phase"] == "Pending" and not pod["spec"].get("nodeName"):
            pod["status"] = {"phase": "Pending"}
        return pod

    return extended


pod = _extended(objects.pod)
workflow_pod = _extended(objects.workflow_pod)
