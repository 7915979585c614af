"""What records take is bounded, and one that has no room hides nothing from a decision."""

import tracemalloc
from functools import partial

import orjson
import pytest

from controller.cache import room
from controller.cache.sink import TableSink
from policies.base.causes import Cause, Doubt
from policies.records.base import Oversized
from policies.records.pod import PODS
from policies.records.workflow import NODE_NAME, WORKFLOWS
from policies.store.cluster import Cluster
from policies.store.table import by_owner
from policies.store.view import View
from tests.support import objects, sickness

SIZE = 200_000


def pod(name, namespace="ns", **keys):
    return objects.pod(name, namespace, **keys)


def owner(**fields):
    return {"apiVersion": "v1", "kind": "Kind", "name": "name", "uid": "uid"} | fields


def claims(name):
    return [{"name": "v", "persistentVolumeClaim": {"claimName": f"{name}-{n}"}} for n in range(SIZE // 60)]


HEAVY = {
    "labels": lambda name: pod(name, labels=sickness.many_labels(name, SIZE)),
    "short annotations": lambda name: pod(name, annotations={f"{name}{n}": "" for n in range(SIZE // 50)}),
    "a wide node name": lambda name: pod(name, annotations={NODE_NAME: name.ljust(SIZE, "x") + "😀"}),
    "finalizers": lambda name: pod(name, finalizers=list(sickness.many_labels(name, SIZE).values())),
    "an owner's name": lambda name: pod(name, owner=owner(name=name.ljust(SIZE, "x"))),
    "an owner's kind": lambda name: pod(name, owner=owner(kind=name.ljust(SIZE, "x"))),
    "claims": lambda name: pod(name, spec={"volumes": claims(name)}),
    "a workflow's phase": lambda name: objects.workflow(name, "ns", phase=name.ljust(SIZE, "x")),
    "a workflow's podGC": lambda name: objects.workflow(name, "ns", strategy=name.ljust(SIZE, "x")),
}


@pytest.fixture(autouse=True)
def small_room(monkeypatch):
    monkeypatch.setattr(room, "ROOM", 1 << 20)


def served(manifest):
    return orjson.dumps(objects.stored(manifest))


def put(sink, raw):
    sink.put(sink.source.decode(raw), listed=False)


@pytest.mark.parametrize("heavy", HEAVY)
def test_memory_does_not_follow_the_size_of_objects(heavy):
    sink = TableSink(Cluster(), WORKFLOWS if "workflow" in heavy else PODS)
    texts = [served(HEAVY[heavy](f"name-{number}")) for number in range(40)]
    tracemalloc.start()
    for raw in texts:
        put(sink, raw)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 4 * room.ROOM
    assert not isinstance(sink.table.records["ns/name-0"], Oversized)


def test_the_siblings_of_a_pod_without_room_are_in_doubt_in_its_namespace_alone():
    sink = TableSink(cluster := Cluster(), PODS)
    sink.table.doubt, view = None, View(cluster)
    put(sink, served(pod("huge", labels=sickness.many_labels("huge", room.ROOM))))
    view.namespace = "other"
    assert not view.siblings(by_owner, ("other", "uid"))
    view.namespace = "ns"
    for read in (view.siblings, partial(view.related, PODS)):
        with pytest.raises(Doubt) as doubt:
            read(by_owner, ("ns", "uid"))
        assert doubt.value.cause is Cause.MALFORMED
