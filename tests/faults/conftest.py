import orjson
import pytest

from tests.faults import policy
from tests.faults.history import AUDIT_POLICY
from tests.support import objects
from tests.support.crds import standard_crds
from tests.support.plane import ControlPlane


@pytest.fixture
def plane(tmp_path):
    """A control plane of the test's own, which logs the objects that it stores, and holds the policy."""
    audit_policy = tmp_path / "audit-policy.json"
    audit_policy.write_bytes(orjson.dumps(AUDIT_POLICY))
    with ControlPlane(audit=True, flags=[f"--audit-policy-file={audit_policy}"]) as plane:
        kinds = ("Workflow", "PyTorchJob")
        plane.admin.install_crds(crd for crd in standard_crds() if crd["spec"]["names"]["kind"] in kinds)
        data = {"policy.yaml": policy.text(spare=True, after=2)}
        plane.admin.create(objects.manifest("v1", "ConfigMap", "policy", policy.NAMESPACE, data=data))
        yield plane
