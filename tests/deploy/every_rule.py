"""A policy with every kind of rule and every key that reads another object, and pods for each."""

from tests.deploy.chart import policy_text
from tests.gangs.workloads import WORKLOAD_1, Grove, Trio, ten_pods
from tests.run.test_kubeflow import job, service
from tests.support import objects
from tests.support.waiting import eventually

DONE = {"conditions": [{"type": "Succeeded", "status": "True"}]}
BATCH = {"group": "example.com", "kind": "Batch", "doneWhen": {"conditions": [{"type": "Succeeded"}]}}
READ_BATCHES = {"apiGroups": ["example.com"], "resources": ["batches"], "verbs": ["get", "list", "watch"]}
LIVE = {
    "selector": {"matchLabels": {"old": "true"}},
    "protect": ["pvc", "withoutPDB"],
    "storageClasses": ["precious"],
    "priorityThreshold": "system-cluster-critical",
    "live": {"phases": ["Running"], "nodeReady": True},
}
# Of the pods that `populate` makes.
KEPT = {"audit", "untracked", "unbudgeted", "recent"}


def every_rule(namespace):
    gangs = {"kinds": ["grove", *Trio.KINDS], "label": "gang", "minAvailable": 3}
    return policy_text(
        {"name": "audits", "selector": {"matchLabels": {"purpose": "audit"}}, "keep": {}},
        {"name": "trial", "dryRun": True, "finished": {"after": 0}},
        {"name": "argo", "argo": {"delay": 0}},
        {"name": "kubeflow", "kubeflow": {}},
        {"name": "later", "finished": {"reasons": ["Evicted"], "after": "1h"}},
        {"name": "finished", "finished": {"after": 0, "keepAtMost": 5}},
        {
            "name": "live",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "nodeSelector": {"matchLabels": {"pool": namespace}},
            **LIVE,
        },
        {"name": "gangs", "gang": gangs | {"after": "1s", "stableFor": "1s"}},
        namespaces={"include": [namespace]},
        owners=[BATCH],
        overrides={"from": ["pod", "owner", "namespace"]},
    )


def live_pods(scene):
    admin, on_node = scene.admin, {"phase": "Running", "node": scene.ns}
    admin.create(objects.node(scene.ns, labels={"pool": scene.ns}))
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    scene.create("v1", "PersistentVolumeClaim", "cache", spec=claim | {"storageClassName": "scratch"})
    scene.create(
        "policy/v1",
        "PodDisruptionBudget",
        "old",
        spec={"selector": {"matchLabels": {"app": "old"}}, "maxUnavailable": 1},
        status={"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 1, "expectedPods": 1},
    )
    volumes = {"volumes": [{"name": "cache", "persistentVolumeClaim": {"claimName": "cache"}}]}
    owner = scene.replicas(1, "old")
    scene.pod("old", owner=owner, labels={"old": "true", "app": "old"}, spec=volumes, **on_node)
    scene.pod("unbudgeted", labels={"old": "true"}, **on_node)


def workflow_step(scene):
    scene.step(scene.workflow(strategy="OnPodCompletion", nodes={"step": "Succeeded"}), "step")


def training_replica(scene):
    training = job(scene, "training", "All")
    scene.pod("worker", phase="Running", owner=training)
    service(scene, "worker", training)


def populate(scene):
    scene.pod("audit", labels={"purpose": "audit"})
    scene.pod("recent", reason="Evicted")
    workflow_step(scene)
    training_replica(scene)
    scene.pod("task", owner=scene.create("tekton.dev/v1", "TaskRun", "task", status=DONE))
    scene.pod("batch", owner=scene.create("example.com/v1", "Batch", "batch", status=DONE))
    gone = {"apiVersion": "batch/v1", "kind": "Job", "name": "gone", "uid": f"{scene.ns}-gone"}
    scene.pod("orphan", owner=gone)
    scene.pod("untracked", owner=gone, finalizers=["batch.kubernetes.io/job-tracking"])
    live_pods(scene)


def break_gang(scene, leader, kind):
    """Returns the gang once it has been healthy, has broken, and has been terminated."""
    others = scene.names()
    if kind == "grove":
        gang = Grove(scene.admin, scene.ns, ten_pods(WORKLOAD_1))
    else:
        gang = Trio(scene.admin, scene.ns, kind)
    eventually(lambda: any(line["msg"] == "record" and line["kind"] == kind for line in leader.logs()))
    if kind == "grove":
        gang.replace(gang.pods("a")[:1])
    else:
        gang.lose_one()
    eventually(lambda: leader.metric("podsweep_gang_terminations_total"))
    scene.wait_for(*others)
    return gang
