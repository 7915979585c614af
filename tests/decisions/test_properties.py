"""Properties of `decide()` over random clusters and histories."""

import random

import pytest

from controller.kube.requests import patch
from controller.kube.resources import PODS
from policies.owners.job import TRACKING_FINALIZER
from policies.records.workflow import STATUS_FINALIZER
from policies.spec.writes import DELETE, EVICT, UNMARK
from tests.decisions.world import DAY, HOUR, NOW, World, key_of, owner, pod, policy, stored
from tests.support import objects

RULES = [
    {
        "namespaceSelector": {"matchLabels": {"audit": "yes"}},
        "selector": {"matchLabels": {"app": "a"}},
        "keep": {},
    },
    {"argo": {}},
    {"kubeflow": {}},
    {"finished": {"phases": ["Failed"], "after": "1d", "keepLast": 1, "keepAtMost": 2}},
    {"finished": {"after": 0, "keepLast": 2}},
    {"finished": {"after": "1d", "keepLast": 1, "keepAtMost": 2, "groupBy": ["app"]}, "unprotect": ["bare"]},
    {"finished": {"after": 0}, "protect": ["activeOwner"]},
    {"finished": {"after": 0}, "unprotect": ["bare"]},
    {"live": {"nodeReady": False}},
    {"live": {"age": "2d"}},
    {"live": {"states": ["CrashLoopBackOff"]}, "dryRun": True},
]
NAMES = [f"pod-{n}" for n in range(10)]


class History:
    """Owners keep their UIDs through their changes; a pod's name is reused."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rules = policy(*self.random.sample(RULES, 4), labelOverdue=self.random.random() < 0.5)
        self.cron = owner("batch/v1", "CronJob")
        self.others = {manifest["kind"] + key_of(manifest): manifest for manifest in self._others()}
        self.world = World(*self.others.values())

    def _others(self):
        pick = self.random.choice

        def status(*kinds):
            return {"conditions": [{"type": pick(kinds), "status": "True"}]}

        flow = objects.workflow(
            "flow",
            phase=pick(["Running", "Running", "Running", "Succeeded", "Failed"]),
            strategy=pick(["OnPodSuccess", "OnPodSuccess", "OnWorkflowSuccess", None]),
            nodes={name: pick(["Running", "Succeeded"]) for name in NAMES},
            ended=NOW - HOUR,
        )
        clean = {"runPolicy": {"cleanPodPolicy": pick(["All", "Running", "None"])}}
        return [
            stored(objects.namespace("default", labels={"audit": pick(["yes", "no"])})),
            stored(objects.node("node-1", ready=pick([True, False]))),
            stored(flow),
            owner("apps/v1", "ReplicaSet", spec={"replicas": pick([1, 2, 3])}),
            owner("kubeflow.org/v1", "TFJob", spec=clean, status=status("Running", "Succeeded")),
            *(
                owner("batch/v1", "Job", f"run-{n}", owner=self.cron, status=status("Complete", "Suspended"))
                for n in "ab"
            ),
        ]

    def _pod(self):
        pick, name = self.random.choice, self.random.choice(NAMES)
        parent = pick([None, *list(self.others.values())[2:]])
        keys = {
            "phase": pick(["Running", "Failed", "Succeeded"]),
            "labels": pick([{"app": "a"}, {"app": "b"}, {}]),
            "ended": NOW - HOUR,
        }
        if keys["phase"] == "Running":
            keys["waiting"] = pick([None, None, "CrashLoopBackOff"])
        created = NOW - pick([1, 3, 4, 5]) * DAY
        if parent and parent["kind"] == "Workflow":
            return stored(
                objects.workflow_pod(parent, name, finalizers=pick([[], [STATUS_FINALIZER]]), **keys), created
            )
        tracked = parent and parent["kind"] == "Job" and pick([True, False])
        return pod(
            name, owner=parent, created=created, finalizers=[TRACKING_FINALIZER] * bool(tracked), **keys
        )

    def change(self):
        """Returns the pod that changed, if one did, and the topics."""
        roll = self.random.random()
        if roll < 0.6:
            manifest = self._pod()
            return key_of(manifest), (self.world.put if roll < 0.45 else self.world.drop)(manifest)
        manifest = self.random.choice(self._others())
        manifest["metadata"]["uid"] = self.others[manifest["kind"] + key_of(manifest)]["metadata"]["uid"]
        return None, (self.world.put if roll < 0.95 else self.world.drop)(manifest)

    def pods(self):
        return [manifest for (kind, _), manifest in self.world.manifests.items() if kind.name == "Pod"]


@pytest.mark.parametrize("seed", range(40))
def test_deciding_only_what_an_event_wakes_equals_deciding_everything_afresh(seed):
    history, verdicts, reads = History(seed), {}, {}
    for _ in range(60):
        changed, topics = history.change()
        fresh = World(*history.world.manifests.values())
        for manifest in history.pods():
            key = key_of(manifest)
            if key == changed or not reads[key].isdisjoint(topics):
                verdicts[key] = history.world.decide(manifest, history.rules)
                reads[key] = set(history.world.view.reads)
            assert verdicts[key] == fresh.decide(manifest, history.rules)


def merged(document, changes):
    if not isinstance(changes, dict):
        return changes
    result = (document or {}) | {
        key: merged((document or {}).get(key), value) for key, value in changes.items()
    }
    return {key: value for key, value in result.items() if value is not None}


def owner_is_done(manifest, world):
    """The owner table, told again from the manifests."""
    for ref in manifest["metadata"].get("ownerReferences", ()):
        parent = next((m for m in world.manifests.values() if m["metadata"]["uid"] == ref["uid"]), None)
        if TRACKING_FINALIZER in manifest["metadata"].get("finalizers", ()):
            return False
        if parent and ref["kind"] == "TFJob":
            return parent["status"]["conditions"][0]["type"] == "Succeeded"
        if parent and ref["kind"] == "Workflow" and parent["status"]["phase"] == "Running":
            return parent["status"]["nodes"][manifest["metadata"]["name"]]["phase"] == "Succeeded"
    return True


@pytest.mark.parametrize("seed", range(40))
def test_writes_settle_and_none_comes_before_the_owner_is_done(seed):
    history = History(seed)
    for tick in range(40):
        history.change()
        now = NOW + tick * 3.7001
        for manifest in history.pods():
            for _ in range(5):
                found = history.world.decide(manifest, history.rules, now)
                if found.write not in (None, UNMARK) and manifest["status"]["phase"] != "Running":
                    assert owner_is_done(manifest, history.world)
                if found.write in (None, DELETE, EVICT):
                    break
                record = history.world.cluster.pods.records[key_of(manifest)]
                manifest = merged(manifest, patch(PODS, record, found.write, "podsweep", found.mark).body)
            else:
                pytest.fail(f"it never settles: {found}")
            assert found.write is None or found.due <= now
            assert found.again is None or found.again > now
