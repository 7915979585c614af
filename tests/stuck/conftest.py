import pytest

from tests.run.conftest import scene as scene


@pytest.fixture(scope="package")
def controllers(plane):
    """Kubernetes' own, started once for these tests."""
    names = ["job", "cronjob", "statefulset", "garbagecollector"]
    with plane.controller_manager(names, "--kube-api-qps=200", "--kube-api-burst=200"):
        yield
