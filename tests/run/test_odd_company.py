"""Objects and neighbours that are legal, and nothing like the usual."""

import time

import orjson

from policies.records.workflow import WORKFLOWS, Workflow
from tests.run.scene import EAGER, MARKED, policy
from tests.support import objects
from tests.support.waiting import eventually


def deep_workflow(namespace, name, depth):
    nest = orjson.Fragment(b'{"]\\"}":[' * (depth // 2) + b"]}" * (depth // 2))
    return objects.workflow(name, namespace, phase="Succeeded", strategy="OnPodSuccess", spec={"nest": nest})


def test_a_workflow_is_read_however_deeply_it_is_nested():
    for depth in (*range(90, 110, 2), *range(850, 1050, 2), 9990):
        record = WORKFLOWS.decode(orjson.dumps(objects.stored(deep_workflow("ns", "flow", depth))))
        assert (type(record), record.key, record.complete) == (Workflow, "ns/flow", True)


def test_a_deeply_nested_workflow_stops_neither_a_list_nor_a_watch(scene):
    def create(name):
        path = scene.admin.collection("argoproj.io/v1alpha1", "Workflow", scene.ns)
        reply = scene.admin.send("POST", path, deep_workflow(scene.ns, name, 1600))
        uid = reply.split(b'"uid":"')[1][:36].decode()
        flow = objects.stored(objects.workflow(name, scene.ns), uid=uid)
        scene.step(flow, name)

    try:
        create("listed")
        scene.start(policy({"argo": {"delay": 0}}))
        scene.wait_for()
        create("watched")
        scene.wait_for()
    finally:  # they are too deep for the tests' own client
        scene.admin.send("DELETE", scene.admin.collection("argoproj.io/v1alpha1", "Workflow", scene.ns))


def test_a_controller_that_keeps_taking_the_label_off_starts_no_hot_loop(scene):
    pod = scene.pod("contested")
    scene.start(policy(EAGER | {"notice": "1h"}))
    eventually(lambda: scene.mark(pod))
    until = time.monotonic() + 3
    while time.monotonic() < until:
        scene.admin.patch(pod, {"metadata": {"labels": {MARKED: None}}})
    eventually(lambda: scene.mark(pod))
    assert len(scene.writes()) <= 8
