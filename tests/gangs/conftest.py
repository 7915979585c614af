import pytest

from tests.gangs.live import Live
from tests.support import objects
from tests.support.crds import crd


@pytest.fixture
def live(admin, audit, ns, podsweep):
    admin.create(objects.namespace(f"{ns}-state"))
    return Live(admin, audit, ns, podsweep)


@pytest.fixture(scope="session")
def other_gang_kinds(admin):
    admin.install_crds(
        [
            crd("scheduling.volcano.sh", "PodGroup", "v1beta1"),
            crd("scheduling.x-k8s.io", "PodGroup", "v1alpha1"),
            crd("leaderworkerset.x-k8s.io", "LeaderWorkerSet"),
            crd("apps.kruise.io", "CloneSet", "v1alpha1"),
        ]
    )
