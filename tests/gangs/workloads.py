"""Gangs as their operators would make them, on a server or in a `Simulation`."""

import itertools

from tests.support import objects

GROVE = "grove.io/v1alpha1"
CLIQUE = "grove.io/podclique"
READY = {}
UNSCHEDULED = {"phase": "Pending", "node": None}
STARTING = {"phase": "Pending"}
CRASHING = {"waiting": "CrashLoopBackOff", "restarts": 3}
# The minimums of clique a, of scaling group x and of its cliques b and c, in Grove's own end-to-end tests.
WORKLOAD_1, WORKLOAD_2, WORKLOAD_5 = (2, 2, 1, 3), (1, 1, 1, 1), (1, 1, 1, 3)

_serial = itertools.count()


def name_of(manifest):
    return manifest["metadata"]["name"]


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def is_ready(pod):
    conditions = {c["type"]: c["status"] for c in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def is_marked(pod):
    return "podsweep.io/marked" in pod["metadata"].get("labels", {})


def add_pod(store, namespace, prefix, state=READY, **keys):
    """Without a grace period, as there may be no kubelet to let it go."""
    spec = {"terminationGracePeriodSeconds": 0} | keys.pop("spec", {})
    ended = getattr(store, "now", None)
    return store.create(
        objects.pod(f"{prefix}-{next(_serial)}", namespace, spec=spec, ended=ended, **state, **keys)
    )


def clique(name, replicas, minimum, **pod_spec):
    pod_spec["containers"] = [{"name": "main", "image": "registry.example/app:1"}]
    spec = {"roleName": name, "replicas": replicas, "minAvailable": minimum, "podSpec": pod_spec}
    return {"name": name, "spec": spec}


def ten_pods(minimums, **pod_spec):
    """Clique a of 2 pods, and 2 replicas of scaling group x, each with 1 pod of b and 3 of c."""
    a, x, b, c = minimums
    return {
        "cliques": [clique(*each, **pod_spec) for each in (("a", 2, a), ("b", 1, b), ("c", 3, c))],
        "podCliqueScalingGroups": [
            {"name": "x", "replicas": 2, "minAvailable": x, "cliqueNames": ["b", "c"]}
        ],
    }


def clique_set(namespace, template, name="set", replicas=1):
    return objects.manifest(
        GROVE, "PodCliqueSet", name, namespace, spec={"replicas": replicas, "template": template}
    )


class Grove:
    """One replica of a PodCliqueSet. Like Grove before it terminated such gangs, it only fills gaps."""

    def __init__(self, store, namespace, template, state=READY, name="set"):
        self.store, self.namespace, self.name = store, namespace, name
        self.set = store.create(clique_set(namespace, template, name))
        self.fill(state)

    def object(self, kind, name):
        return objects.manifest(GROVE, kind, f"{self.name}-0-{name}", self.namespace)

    def pods(self, prefix=""):
        """`prefix` is of the clique's name within the replica, such as `a`, `x-0` or `x-0-c`."""
        start = f"{self.name}-0-{prefix}"
        return [
            pod
            for pod in self.store.pods(self.namespace)
            if pod["metadata"]["labels"][CLIQUE].startswith(start)
        ]

    def fill(self, state):
        """Creates each object that is missing, and each missing pod in that state."""
        template = self.store.find(self.set)["spec"]["template"]
        specs = {each["name"]: each["spec"] for each in template["cliques"]}
        labels = {"app.kubernetes.io/part-of": self.name, "grove.io/podcliqueset-replica-index": "0"}
        pods, standalone = self.pods(), dict(specs)
        for config in template.get("podCliqueScalingGroups", ()):
            spec = {key: value for key, value in config.items() if key != "name"}
            group = self._ensure("PodCliqueScalingGroup", config["name"], self.set, labels, spec)
            for name in config["cliqueNames"]:
                del standalone[name]
                for index in range(group["spec"]["replicas"]):
                    more = labels | {
                        "grove.io/podcliquescalinggroup": name_of(group),
                        "grove.io/podcliquescalinggroup-replica-index": str(index),
                    }
                    self._fill_clique(
                        f"{config['name']}-{index}-{name}", group, more, specs[name], pods, state
                    )
        for name, spec in standalone.items():
            self._fill_clique(name, self.set, labels, spec, pods, state)

    def replace(self, pods, state=UNSCHEDULED):
        for pod in pods:
            self.store.delete(pod)
        self.fill(state)

    def recreate_cliques(self, *names, state=UNSCHEDULED):
        for name in names:
            self.store.delete(self.object("PodClique", name))
        self.replace([pod for name in names for pod in self.pods(name)], state)

    def update(self, *, ended):
        """Reports, as Grove does, that the rolling update of this replica has begun or is over."""
        stamp = objects.timestamp()
        progress = {
            "updateStartedAt": stamp,
            "updateEndedAt": stamp if ended else None,
            "currentlyUpdating": None if ended else [{"replicaIndex": 0, "updateStartedAt": stamp}],
        }
        self.store.patch_status(self.set, {"updateProgress": progress})

    def _ensure(self, kind, name, owner, labels, spec):
        wanted = objects.manifest(
            GROVE, kind, f"{self.name}-0-{name}", self.namespace, owner=owner, labels=labels, spec=spec
        )
        return self.store.find(wanted) or self.store.create(wanted)

    def _fill_clique(self, name, parent, labels, spec, pods, state):
        owner = self._ensure("PodClique", name, parent, labels, spec)
        present = sum(
            pod["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
            and "deletionTimestamp" not in pod["metadata"]
            for pod in pods
        )
        labels = labels | {CLIQUE: name_of(owner)}
        for _ in range(owner["spec"]["replicas"] - present):
            add_pod(
                self.store,
                self.namespace,
                name_of(owner),
                state,
                owner=owner,
                labels=labels,
                spec=spec["podSpec"],
            )


def replica_set(store, namespace, replicas, name="workers"):
    template = {"metadata": {"labels": {"app": name}}, "spec": clique("", 0, 0)["spec"]["podSpec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return store.create(objects.manifest("apps/v1", "ReplicaSet", name, namespace, spec=spec))


class Trio:
    """A gang of any other kind that needs all of its three pods."""

    KINDS = ("volcano", "coscheduling", "leaderWorkerSet", "label")
    restart_policy = "Always"

    def __init__(self, store, namespace, kind, state=READY, **spec):
        self.store, self.namespace, self.kind = store, namespace, kind
        self.owner, self.definition = replica_set(store, namespace, 3), None
        self.rule = {"kinds": [kind]} | ({"label": "gang", "minAvailable": 3} if kind == "label" else {})
        api_version, name, default = {
            "volcano": ("scheduling.volcano.sh/v1beta1", "PodGroup", {"minMember": 3}),
            "coscheduling": ("scheduling.x-k8s.io/v1alpha1", "PodGroup", {"minMember": 3}),
            "leaderWorkerSet": (
                "leaderworkerset.x-k8s.io/v1",
                "LeaderWorkerSet",
                {"replicas": 1, "leaderWorkerTemplate": {"size": 3}},
            ),
        }.get(kind, (None, None, None))
        if name:
            self.definition = store.create(
                objects.manifest(api_version, name, "trio", namespace, spec=default | spec)
            )
        self.first = [self.add(index, state) for index in range(3)]

    def add(self, index, state=READY, labels=None, annotations=None, **keys):
        prefix = "leaderworkerset.sigs.k8s.io/"
        marker = {
            "volcano": {},
            "coscheduling": {"scheduling.x-k8s.io/pod-group": "trio"},
            "leaderWorkerSet": {
                f"{prefix}name": "trio",
                f"{prefix}group-index": "0",
                f"{prefix}worker-index": str(index),
            },
            "label": {"gang": "trio"},
        }[self.kind]
        group = {"scheduling.k8s.io/group-name": "trio"} if self.kind == "volcano" else {}
        keys = {
            "owner": self.owner,
            "spec": {"restartPolicy": self.restart_policy},
            "labels": marker | (labels or {}),
            "annotations": group | (annotations or {}),
        } | keys
        return add_pod(self.store, self.namespace, f"trio-{index}", state, **keys)

    def lose_one(self):
        self.store.delete(self.first[2])
        return self.add(2, UNSCHEDULED)
