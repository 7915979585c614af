"""A control plane apart: a release acts on the whole cluster, and its reads are audited too."""

import json

import pytest

from tests.deploy.release import Release
from tests.run.scene import Scene
from tests.support.audit import AuditLog
from tests.support.crds import crd, standard_crds
from tests.support.plane import ControlPlane

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [
        {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        {"level": "Metadata", "users": ["admin"], "nonResourceURLs": ["/version"]},
    ],
}


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    policy = tmp_path_factory.mktemp("audit") / "policy.json"
    policy.write_text(json.dumps(_AUDIT_POLICY))
    spark = crd("sparkoperator.k8s.io", "SparkApplication")
    spark["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
    with ControlPlane(audit=True, flags=[f"--audit-policy-file={policy}"]) as plane:
        plane.admin.install_crds(
            [
                *standard_crds(),
                crd("scheduling.volcano.sh", "PodGroup", "v1beta1"),
                crd("scheduling.x-k8s.io", "PodGroup", "v1alpha1"),
                crd("leaderworkerset.x-k8s.io", "LeaderWorkerSet"),
                crd("tekton.dev", "TaskRun"),
                spark,
                crd("batch.volcano.sh", "Job"),
                crd("example.com", "Batch", plural="batches"),
                crd("monitoring.coreos.com", "ServiceMonitor"),
                crd("monitoring.coreos.com", "PrometheusRule"),
            ]
        )
        yield plane


@pytest.fixture(scope="session")
def admin(plane):
    return plane.admin


@pytest.fixture(scope="session")
def audit(plane):
    return AuditLog(plane)


@pytest.fixture
def scene(admin, audit, ns):
    return Scene(admin, audit, ns, None)


@pytest.fixture
def release(plane, audit, tmp_path):
    with Release(plane, audit, tmp_path) as release:
        yield release
