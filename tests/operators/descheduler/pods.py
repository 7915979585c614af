"""A seeded population of pods, and the cluster around them."""

import random
import time
from typing import NamedTuple

from tests.support import objects

EVICT = "descheduler.alpha.kubernetes.io/evict"
NAMESPACES = {"shop": "prod", "bank": "prod", "lab": "dev"}
# Each node's zone. `spare` has no pods, `down` is NotReady, `silent` never reported, and `gone` is deleted.
NODES = {"a1": "a", "a2": "a", "b1": "b", "c1": "c", "spare": "spare", "down": "a", "silent": "b"}
PRIORITIES = {"low": 100, "high": 10_000, "system-cluster-critical": None}
OWNER_VERSIONS = {
    **dict.fromkeys(("ReplicaSet", "DaemonSet", "StatefulSet", "Deployment"), "apps/v1"),
    "Job": "batch/v1",
    "ConfigMap": "v1",
}
LONG_AGO = 7200

_VOLUMES = {
    "emptyDir": {"emptyDir": {}},
    "hostPath": {"hostPath": {"path": "/data"}},
    "downwardAPI": {"downwardAPI": {}},
    **{name: {"persistentVolumeClaim": {"claimName": name}} for name in ("fast", "slow", "plain", "lost")},
}
_WAITING = ("CrashLoopBackOff", "CrashLoopBackOff", "ImagePullBackOff", "CreateContainerConfigError")
_CRASHES = (("Error", 1), ("Error", 2), ("OOMKilled", 137), ("ContainerStatusUnknown", 137))
_COMPLETED = ("Completed", 0)


class State(NamedTuple):
    reason: str | None = None  # None while it runs
    exit_code: int | None = None
    restarts: int = 0


class Pod(NamedTuple):
    name: str
    namespace: str
    owner: tuple[str, str] | None  # kind and name
    second_owner: bool
    node: str | None
    phase: str
    reason: str | None
    containers: tuple[State, ...]
    init: State | None
    ephemeral: State | None
    labels: dict
    annotations: dict
    priority: str | None
    volume: str | None
    pinned: bool  # fits on no other node
    devices: bool
    tracked: bool  # its Job has not counted it
    terminating: bool
    started: int | None  # seconds ago
    changed: int  # seconds ago
    young: bool
    twin: str | None = None  # the same pod without the traits that podsweep reads differently

    @property
    def finished(self):
        return self.phase in ("Succeeded", "Failed")

    @property
    def ready(self):
        return self.phase == "Running" and not any(state.reason for state in self.containers)

    @property
    def owner_kind(self):
        return self.owner and self.owner[0]

    @property
    def doubtful_annotation(self):
        return self.annotations.get(EVICT, "") not in ("true", "")


def _state(rng, phase):
    restarts = rng.choice((0, 0, 0, 2, 3, 5, 10, 19, 20, 21, 100))
    if phase == "Pending":
        return State(rng.choice(("ContainerCreating", "PodInitializing", *_WAITING[2:])))
    if phase == "Succeeded":
        return State(*_COMPLETED, restarts)
    if phase == "Failed":
        return State(*rng.choice((*_CRASHES, _COMPLETED)), restarts)
    return State(*rng.choice([(None, None)] * 6 + [(w, None) for w in _WAITING] + [*_CRASHES[1:3]]), restarts)


def _pod(rng, name, namespace, owner):
    def chance(share):
        return rng.random() < share

    def sometimes(share, choices):
        return rng.choice(choices) if chance(share) else None

    def some(*entries):
        return {key: rng.choice(values) for key, share, values in entries if chance(share)}

    phase = rng.choice(["Running"] * 7 + ["Failed"] * 7 + ["Succeeded"] * 3 + ["Pending"] * 2 + ["Unknown"])
    nodes = ["a1", "a2", "b1", "c1"] * 9 + ["down", "down", "silent", "gone"]
    labels = some(
        ("app", 0.85, ["web", "web", "db", "batch"]),
        ("tier", 0.5, ["front", "back"]),
        ("budget", 0.5, ["yes"]),
        ("podsweep.io/keep", 0.02, ["true"]),
        ("kubernetes_pod_operator", 0 if owner else 0.4, ["True"]),
    )
    reasons = ("Evicted", "Evicted", "Shutdown", "NodeAffinity", "Preempting", "DeadlineExceeded")
    init_states = (
        State(*_COMPLETED),
        State("CrashLoopBackOff", None, 20),
        State("Error", 2, 3),
        State(restarts=9),
    )
    return Pod(
        name=name,
        namespace=namespace,
        owner=owner,
        second_owner=bool(owner) and chance(0.04),
        node=None if phase == "Pending" and chance(0.25) else rng.choice(nodes),
        phase=phase,
        reason=sometimes(0.6 if phase == "Failed" else 0, reasons),
        containers=tuple(_state(rng, phase) for _ in range(rng.choice((1, 1, 2)))),
        init=sometimes(0.35, init_states),
        ephemeral=sometimes(0.1, (State("Error", 1), State(*_COMPLETED), State("ImagePullBackOff"))),
        labels=labels,
        annotations=some(
            (EVICT, 0.14, ["true", "true", "", "false", "never"]),
            ("descheduler.alpha.kubernetes.io/prefer-no-eviction", 0.12, ["true", "false"]),
            ("kubernetes.io/config.source", 0.06, ["file", "api"]),
        ),
        priority=sometimes(0.35, list(PRIORITIES)),
        volume=sometimes(0.35, list(_VOLUMES)),
        pinned=chance(0.25),
        devices=chance(0.08),
        tracked=bool(owner) and owner[0] == "Job" and chance(0.3),
        terminating=chance(0.04),
        started=rng.choice((None, 5, LONG_AGO, LONG_AGO, LONG_AGO)),
        changed=rng.choice((5, LONG_AGO, LONG_AGO)),
        young=chance(0.3),
    )


def population(seed, size):
    rng, pods = random.Random(seed), []
    kinds = (
        ["ReplicaSet"] * 10
        + ["Job"] * 3
        + ["DaemonSet", "StatefulSet", None] * 2
        + ["ConfigMap", "Deployment"]
    )
    while len(pods) < size:
        kind, namespace = rng.choice(kinds), rng.choice(list(NAMESPACES))
        owner = (kind, f"owner-{len(pods)}") if kind else None
        for _ in range(rng.choice((1, 1, 2, 3, 4))):
            pod = _pod(rng, f"pod-{len(pods)}", namespace, owner)
            plain = pod
            if pod.doubtful_annotation:
                plain = plain._replace(annotations={k: v for k, v in pod.annotations.items() if k != EVICT})
            if pod.init == State(*_COMPLETED):
                plain = plain._replace(init=None)
            twin = f"{pod.name}-twin"
            pods += [pod] if plain is pod else [pod._replace(twin=twin), plain._replace(name=twin)]
    return pods


def _statuses(prefix, states, when):
    def written(state):
        if state.exit_code is not None:
            return {"terminated": {"reason": state.reason, "exitCode": state.exit_code, "finishedAt": when}}
        return {"waiting": {"reason": state.reason}} if state.reason else {"running": {"startedAt": when}}

    fixed = {"image": "app", "imageID": "", "ready": False}
    return [
        {"name": f"{prefix}{index}", "state": written(state), "restartCount": state.restarts, **fixed}
        for index, state in enumerate(filter(None, states))
    ]


def _status(pod):
    changed = objects.timestamp(time.time() - pod.changed)
    unready = "PodCompleted" if pod.phase == "Succeeded" else "ContainersNotReady"
    conditions = [
        {"type": "PodScheduled", "status": str(bool(pod.node))},
        {"type": "Ready", "status": str(pod.ready), "reason": None if pod.ready else unready},
    ]
    return {
        "phase": pod.phase,
        "reason": pod.reason,
        "startTime": pod.started and objects.timestamp(time.time() - pod.started),
        "conditions": [condition | {"lastTransitionTime": changed} for condition in conditions],
        "containerStatuses": _statuses("main", pod.containers, changed),
        "initContainerStatuses": _statuses("init", [pod.init], changed),
        "ephemeralContainerStatuses": _statuses("debug", [pod.ephemeral], changed),
    }


def pod_manifest(pod, owners):
    """`owners` has the stored owners by namespace and name."""
    spec = {
        "nodeName": pod.node,
        "containers": [{"name": f"main{index}", "image": "app"} for index in range(len(pod.containers))],
        "initContainers": pod.init and [{"name": "init0", "image": "app"}],
        "priorityClassName": pod.priority,
        "volumes": pod.volume and [{"name": "data", **_VOLUMES[pod.volume]}],
        "nodeSelector": {"host": pod.node} if pod.pinned and pod.node else None,
        "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}] if pod.devices else None,
    }
    finalizers = ["batch.kubernetes.io/job-tracking"] * pod.tracked + ["example.com/hold"] * pod.terminating
    manifest = objects.manifest(
        "v1",
        "Pod",
        pod.name,
        pod.namespace,
        owner=pod.owner and owners[pod.namespace, pod.owner[1]],
        labels=pod.labels,
        annotations=pod.annotations,
        finalizers=finalizers,
        spec=spec,
        status=_status(pod),
    )
    if pod.second_owner:
        second = objects.owner_ref(owners[pod.namespace, "second"], controller=False)
        manifest["metadata"]["ownerReferences"].append(second)
    return manifest


def owner_manifests(pods):
    named = {(pod.namespace, *pod.owner) for pod in pods if pod.owner}
    for namespace, kind, name in sorted(named | {(each, "StatefulSet", "second") for each in NAMESPACES}):
        labels = {"owner": name}
        template = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "main", "image": "app"}]},
        }
        spec = {"selector": {"matchLabels": labels}, "template": template}
        if kind == "Job":
            spec = {"template": {"spec": template["spec"] | {"restartPolicy": "Never"}}}
        body = {} if kind == "ConfigMap" else {"spec": spec}
        yield objects.manifest(OWNER_VERSIONS[kind], kind, name, namespace, **body)


def surroundings():
    """In an order in which they can be created."""
    for name, zone in NODES.items():
        node = objects.node(name, ready=name != "down", labels={"zone": zone, "host": name})
        yield node | {"status": {}} if name == "silent" else node
    for name, value in PRIORITIES.items():
        if value:
            yield objects.manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
    for namespace, stage in NAMESPACES.items():
        yield objects.namespace(namespace, labels={"stage": stage})
        for name, storage_class in (("fast", "fast"), ("slow", "slow"), ("plain", "")):
            spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            spec["storageClassName"] = storage_class
            yield objects.manifest("v1", "PersistentVolumeClaim", name, namespace, spec=spec)
        yield objects.manifest(
            "policy/v1",
            "PodDisruptionBudget",
            "roomy",
            namespace,
            spec={"selector": {"matchLabels": {"budget": "yes"}}, "minAvailable": 0},
            status={"observedGeneration": 1, "disruptionsAllowed": 100_000},
        )
