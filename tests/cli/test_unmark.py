"""`unmark` on a real API server."""

import asyncio

import msgspec

from controller.kube.client import connect
from controller.unmark import Unmarker
from policies.base.names import GANG, KEEP, MARK_ANNOTATIONS, MARKED, TTL
from policies.gangs.record import GangRecord


def marked(scene, name, by="podsweep", **keys):
    annotations = dict.fromkeys(MARK_ANNOTATIONS, "x") | {TTL: "1h"}
    return scene.pod(name, labels={MARKED: by, KEEP: "true"}, annotations=annotations, **keys)


def marks(scene):
    pods = (pod["metadata"] for pod in scene.admin.pods(scene.ns))
    return {pod["name"]: {*pod["labels"], *pod["annotations"]} for pod in pods}


def records(scene):
    return {
        each["metadata"]["name"]
        for each in scene.admin.list(scene.admin.collection("v1", "ConfigMap", scene.ns))
    }


def unmark(scene, *args, status=0, **options):
    result = scene.podsweep.call("unmark", "--state-namespace", scene.ns, *args, **options)
    assert result.returncode == status, result.stderr
    return result


def test_only_this_names_marks_and_records_go(scene):
    name = scene.ns
    marked(scene, "finished", name)
    marked(scene, "running", name, phase="Running")
    marked(scene, "others", "other")
    for record, labels in (
        ("ours", {MARKED: name, GANG: "label"}),
        ("others", {MARKED: "other", GANG: "label"}),
        ("no-record", {MARKED: name}),
    ):
        scene.create("v1", "ConfigMap", record, labels=labels)
    before = marks(scene)

    dry_run = unmark(scene, "--name", name, "--dry-run").stdout
    assert dry_run.split()[1:6:2] == [f"{name}/finished", f"{name}/running", f"{name}/ours"]
    assert not scene.audit.writes(namespace=name)

    result = unmark(scene, "--name", name)
    assert result.stdout == f"Took {MARKED}={name} off 2 pods.\nDeleted 1 gang record in namespace {name}.\n"
    assert "labels again" in result.stderr
    assert marks(scene) == {"finished": {KEEP, TTL}, "running": {KEEP, TTL}, "others": before["others"]}
    assert records(scene) == {"others", "no-record"}
    assert all({"uid", "resourceVersion"} <= entry.body["metadata"].keys() for entry in scene.entries())


def test_with_a_namespace_only_its_gangs_records_go(scene):
    for name, namespace in (("here", scene.ns), ("elsewhere", "elsewhere")):
        gang = msgspec.json.encode(
            GangRecord("label", namespace, "a", "b", "c", "", frozenset(), {})
        ).decode()
        scene.create("v1", "ConfigMap", name, labels={MARKED: "podsweep", GANG: "label"}, data={"gang": gang})
    unmark(scene, "-n", scene.ns)
    assert records(scene) == {"elsewhere"}


def test_a_pod_that_changes_meanwhile_is_read_again(scene):
    edited, taken, gone = (marked(scene, name) for name in ("edited", "taken", "gone"))

    async def race():
        async with connect(str(scene.podsweep.kubeconfig), None) as client:
            unmarker = Unmarker(client, "podsweep", [scene.ns], 0)
            pods = await unmarker.marked_pods()
            scene.admin.patch(edited, {"metadata": {"labels": {"new": "label"}}})
            scene.admin.patch(taken, {"metadata": {"labels": {MARKED: "other"}}})
            scene.admin.delete(gone)
            return await unmarker.unmark(pods, lambda *_: None), unmarker.problems

    assert asyncio.run(race()) == (1, [])
    assert marks(scene) == {"edited": {KEEP, TTL, "new"}, "taken": {KEEP, TTL, MARKED, *MARK_ANNOTATIONS}}


def test_a_refused_write_is_a_failure(scene, plane):
    marked(scene, "p")
    scene.grant(("", "pods", "list"))
    result = unmark(scene, "-n", scene.ns, status=1, kubeconfig=plane.kubeconfig("limited"))
    assert "off 0 pods" in result.stdout
    assert "Gang records were not looked for" in result.stdout
    assert f"Error: 1 write failed, such as for {scene.ns}/p: " in result.stderr
