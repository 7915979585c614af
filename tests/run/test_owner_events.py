"""What a tenant is told, with or without an archive."""

import asyncio

from controller.kube.client import connect
from controller.telemetry.events import OWNERS_A_MINUTE, Events, Subject
from policies.records.details import LONGEST_TEXT
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.waiting import consistently, eventually, eventually_async


def told(scene, reason):
    return [event for event in scene.events() if event["reason"] == reason]


def test_an_owner_is_told_when_its_pods_are_labelled_and_when_they_go(scene):
    owner = scene.replicas(0)
    pods = [scene.pod(f"pod-{n}", owner=owner, ended=None) for n in range(3)]
    scene.once(policy({"finished": {"after": "1h"}}))
    (labelled,) = scene.events()
    due = min(scene.mark(pod)["delete-after"] for pod in pods)
    assert labelled["message"].endswith(f"(Failed) and 2 more; the first is due to be removed at {due}")
    scene.once(policy(EAGER))
    (removed,) = told(scene, "PodsRemoved")
    subject = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "namespace": scene.ns, "name": "web"}
    assert (
        labelled["involvedObject"] == removed["involvedObject"] == subject | {"uid": owner["metadata"]["uid"]}
    )
    assert removed["message"].startswith("Rule rule-0 deleted pod pod-")


def test_an_owner_gets_one_event_a_minute_and_a_namespace_its_share(scene, admin):
    owners = (scene.replica_set | {"uid": f"{scene.ns}-{n}"} for n in range(OWNERS_A_MINUTE + 10))
    admin.create_all(scene.manifest(f"pod-{n}", owner=owner) for n, owner in enumerate(owners))
    quiet = admin.create(objects.namespace(f"{scene.ns}-quiet"))["metadata"]["name"]
    scene.start(policy(EAGER, labelOverdue=False), "-n", quiet)
    eventually(lambda: len(told(scene, "PodsRemoved")) >= OWNERS_A_MINUTE)

    def on_the_quiet_owner():
        return admin.list(f"/api/v1/namespaces/{quiet}/events", fieldSelector="reason=PodsRemoved")

    for name in ("first", "second"):
        admin.create(objects.pod(name, quiet, phase="Failed", owner=scene.replica_set))
        eventually(lambda: on_the_quiet_owner() and not admin.pods(quiet))
    consistently(lambda: len(on_the_quiet_owner()) == 1, 1.5)
    assert len(told(scene, "PodsRemoved")) == OWNERS_A_MINUTE


async def test_a_flood_of_events_in_one_namespace_neither_delays_nor_displaces_anothers(scene, plane):
    async with connect(str(plane.kubeconfig("podsweep")), None) as client:
        events = Events(client, "test")
        for number in range(2500):
            events.emit(Subject("v1", "Pod", "no-such-namespace", f"pod-{number}"), "Evicted", "loud")
        events.emit(Subject("v1", "Pod", scene.ns, "pod"), "Evicted", "quiet")
        sending = asyncio.create_task(events.run())
        await eventually_async(scene.events)
        sending.cancel()


def test_the_audit_line_has_the_messages_and_images_cut_short(scene):
    spec = {"containers": [{"name": "proxy", "image": "proxy:2"}, {"name": "main", "image": "app:1"}]}
    pod = scene.manifest("old", spec=spec)
    pod["status"]["message"] = "The node was low on memory"
    for status, code, words in zip(
        pod["status"]["containerStatuses"], (0, 1), ("bye", "panic" * 800), strict=True
    ):
        status["state"] = {"terminated": status["state"]["terminated"] | {"exitCode": code, "message": words}}
    scene.admin.create(pod)
    run = scene.start(policy(EAGER))
    (line,) = eventually(lambda: [line for line in run.logs() if line["msg"] == "delete"])
    assert (line["statusMessage"], line["images"]) == ("The node was low on memory", ["proxy:2", "app:1"])
    assert line["terminationMessage"] == ("panic" * 800)[: LONGEST_TEXT - 3] + "..."
