import pytest

from tests.archive.scene import ArchiveScene
from tests.support.kubelet import Logs


@pytest.fixture
def scene(plane, admin, audit, ns, podsweep, tmp_path):
    with Logs(plane) as logs:
        scene = ArchiveScene(admin, audit, ns, podsweep, logs, tmp_path / "archive")
        yield scene
    for node in scene.nodes:
        admin.delete(node)
