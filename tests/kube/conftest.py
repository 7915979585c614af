import asyncio

import pytest

from controller.kube.client import connect
from tests.support.objects import manifest

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
async def client(proxy):
    """A client with every right, behind the fault proxy."""
    async with connect(str(proxy.kubeconfig()), None) as client:
        yield client


@pytest.fixture
async def limited(plane):
    async with connect(str(plane.kubeconfig("limited")), None) as client:
        yield client


@pytest.fixture
def grant(admin):
    def grant(namespace, verb, resource, **rule):
        name = f"{verb}-{resource}"
        rules = [{"apiGroups": [""], "resources": [resource], "verbs": [verb], **rule}]
        admin.create(manifest(f"{RBAC}/v1", "Role", name, namespace, rules=rules))
        role = {"apiGroup": RBAC, "kind": "Role", "name": name}
        subjects = [{"kind": "User", "name": "limited"}]
        admin.create(manifest(f"{RBAC}/v1", "RoleBinding", name, namespace, roleRef=role, subjects=subjects))

    return grant


@pytest.fixture
async def background():
    """Starts tasks that end with the test, and fails the test if one of them has failed."""
    tasks = []

    def start(coroutine):
        tasks.append(asyncio.create_task(coroutine))
        return tasks[-1]

    yield start
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert not [outcome for outcome in outcomes if isinstance(outcome, Exception)]
