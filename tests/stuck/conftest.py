import pytest

from tests.run.scene import Scene

_MADE = [
    ("batch/v1", "CronJob"),
    ("batch/v1", "Job"),
    ("apps/v1", "StatefulSet"),
    ("argoproj.io/v1alpha1", "Workflow"),
    ("kubeflow.org/v1", "PyTorchJob"),
]


@pytest.fixture
def scene(admin, audit, ns, podsweep):
    """It leaves nothing for the controllers of a later test to work on."""
    yield Scene(admin, audit, ns, podsweep)
    for kind in _MADE:
        admin.delete(admin.collection(*kind, ns), propagationPolicy="Background")


@pytest.fixture
def controllers(plane, scene):
    names = ["job", "cronjob", "statefulset", "garbagecollector"]
    with plane.controller_manager(names, "--kube-api-qps=200", "--kube-api-burst=200"):
        yield
