"""Kubeflow's real training-operator, on a control plane of its own."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.operators.isolation import require_isolation
from tests.support import objects
from tests.support.plane import ControlPlane

NAMESPACE = "kubeflow"
# The operator waits for a certificate at this fixed path. The mount is seen by the operator alone.
_CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"
_MOUNT = f'mkdir -p {_CERTIFICATES} && mount --bind "$0" {_CERTIFICATES} && exec "$@"'


class Operator(NamedTuple):
    program: Path
    crds: Path

    @contextmanager
    def plane(self):
        files = sorted(self.crds.glob("kubeflow.org_*.yaml"))
        if not files:
            raise FileNotFoundError(f"{self.crds} has no kubeflow.org_*.yaml")
        with ControlPlane(audit=True) as plane:
            plane.admin.install_crds(yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in files)
            plane.admin.create(objects.namespace(NAMESPACE))
            plane.admin.create(objects.manifest("v1", "Secret", "training-operator-webhook-cert", NAMESPACE))
            (folder := plane.directory / "webhook").mkdir()
            serving = plane.authority.issue("training-operator")
            shutil.copy(serving.certificate, folder / "tls.crt")
            shutil.copy(serving.key, folder / "tls.key")
            yield plane

    def start(self, plane):
        """Its webhooks only validate, and are not registered with the API server."""
        require_isolation()
        return plane.spawn(
            [
                *("unshare", "--mount", "sh", "-c", _MOUNT, plane.directory / "webhook"),
                *(self.program, "--metrics-bind-address=0", "--health-probe-bind-address=0"),
                *("--kube-api-qps=200", "--kube-api-burst=300"),
            ],
            {"KUBECONFIG": str(plane.kubeconfig("operator")), "TMPDIR": "/tmp"},
        )
