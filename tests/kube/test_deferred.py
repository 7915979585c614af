import orjson
import pytest

from controller.kube.deferred import Deferred
from controller.kube.listing import Query
from controller.kube.resources import PODS
from tests.support.objects import namespace, pod
from tests.support.waiting import eventually_async


@pytest.fixture
async def deferred(client, background):
    def decode(raw):
        yield
        return orjson.loads(bytes(raw))["metadata"]["name"]

    deferred = Deferred(client, PODS, Query(), decode, lambda name: deferred.done.append(name))
    deferred.done = []
    background(deferred.run())
    return deferred


async def test_namespaces_take_turns_and_many_events_cost_one_read(admin, ns, deferred):
    admin.create(namespace(other := f"{ns}-other"))
    admin.create_all([*(pod(name, ns) for name in "abc"), pod("z", other)])
    for key in (*(f"{ns}/{name}" for name in ("a", "b", "b", "gone", "c")), f"{other}/z"):
        deferred.add(key)
    await eventually_async(lambda: not deferred)
    admin.clear_pods(other)
    assert deferred.done == ["a", "z", "b", "c"]


async def test_a_failed_read_is_made_again_and_an_overtaken_one_is_dropped(admin, ns, proxy, deferred):
    admin.create_all(pod(name, ns) for name in "ab")
    proxy.answer(500, path="name(=|%3D)b$", times=1)
    with proxy.stall_reply(path="name(=|%3D)a$") as stall:
        deferred.add(f"{ns}/a"), deferred.add(f"{ns}/b")
        await eventually_async(lambda: stall.hits)
        deferred.discard(f"{ns}/a")
    await eventually_async(lambda: not deferred)
    assert deferred.done == ["b"]


async def test_a_name_is_no_selector(admin, ns, deferred):
    admin.create(pod("a", ns))
    deferred.add(f"{ns}/a,metadata.name=a")
    await eventually_async(lambda: not deferred)
    assert deferred.done == []
