"""Argo's real workflow-controller, on a control plane of its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.operators.isolation import require_isolation
from tests.support import objects
from tests.support.plane import ControlPlane, Process

API = "argoproj.io/v1alpha1"
NAMESPACE = "argo"
# Without a command, the controller would ask the image's registry for one.
CONTAINER = {"image": "registry.example/step:1", "command": ["step"]}


class Argo(NamedTuple):
    program: Path
    crds: Path

    @contextmanager
    def plane(self, *flags: str, audit: bool = True) -> Iterator[ControlPlane]:
        files = sorted(self.crds.glob("argoproj.io_*.yaml"))
        if not files:
            raise FileNotFoundError(f"{self.crds} has no argoproj.io_*.yaml")
        # Argo watches pods from no version. With WatchList, that fails on an old etcd, and Argo only polls.
        with ControlPlane(audit=audit, flags=["--feature-gates=WatchList=false", *flags]) as plane:
            plane.admin.install_crds(yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in files)
            plane.admin.create(objects.namespace(NAMESPACE))
            config = {"config": "metricsConfig: {enabled: false}"}
            plane.admin.create(
                objects.manifest("v1", "ConfigMap", "workflow-controller-configmap", NAMESPACE, data=config)
            )
            yield plane

    def start(self, plane: ControlPlane, *flags: str, env: Mapping[str, str] | None = None) -> Process:
        require_isolation()
        kubeconfig = plane.kubeconfig("operator", namespace=NAMESPACE)
        return plane.spawn(
            [self.program, f"--kubeconfig={kubeconfig}", "--loglevel=warn", *flags],
            {"LEADER_ELECTION_DISABLE": "true", **(env or {})},
        )
