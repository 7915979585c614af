"""The test's training jobs: one leader and two workers each, and what becomes of them."""

import itertools
from typing import NamedTuple

from tests.operators.kubeflow.operator import NAMESPACE
from tests.support import objects
from tests.support.kubelet import FAILED, SUCCEEDED, Step

API = "kubeflow.org/v1"
# The replica map's prefix, the main container and the leader's replica type.
KINDS = {
    "PyTorchJob": ("pytorch", "pytorch", "Master"),
    "TFJob": ("tf", "tensorflow", "Chief"),
    "XGBoostJob": ("xgb", "xgboost", "Master"),
    "PaddleJob": ("paddle", "paddle", "Master"),
}
ROLES = ("leader", "worker-0", "worker-1")


class Story(NamedTuple):
    """Worker 0 ends first, as `first`. If the job outlives that, its leader succeeds later."""

    restart_policy: str
    first: Step
    ends: str
    kept_by_running: tuple  # by podsweep's reading of cleanPodPolicy: Running
    run_policy: tuple = ()


STORIES = {
    "early": Story("Never", SUCCEEDED, "Succeeded", ("leader", "worker-0")),
    "failed": Story("Never", FAILED, "Failed", ("worker-0",)),
    "restarted": Story("ExitCode", Step("Failed", exit_code=137), "Succeeded", ("leader",)),
    "evicted": Story("OnFailure", Step("Failed", reason="Evicted"), "Failed", (), (("backoffLimit", 0),)),
}


class Job(NamedTuple):
    kind: str
    story: str
    clean: str

    @property
    def name(self):
        return f"{KINDS[self.kind][0]}-{self.story}-{self.clean.lower()}"

    def pod(self, role):
        return f"{self.name}-{KINDS[self.kind][2].lower()}-0" if role == "leader" else f"{self.name}-{role}"

    def runs(self):
        return {self.pod(role): 1 + ((self.story, role) == ("restarted", "worker-0")) for role in ROLES}

    def kept(self):
        roles = {"None": ROLES, "Running": STORIES[self.story].kept_by_running, "All": ()}[self.clean]
        return set(map(self.pod, roles))

    def manifest(self):
        prefix, container, leader = KINDS[self.kind]
        story = STORIES[self.story]
        main = {"name": container, "image": "registry.example/train:1", "command": ["train"]}
        replica = {"restartPolicy": story.restart_policy, "template": {"spec": {"containers": [main]}}}
        spec = {
            f"{prefix}ReplicaSpecs": {leader: replica | {"replicas": 1}, "Worker": replica | {"replicas": 2}},
            "runPolicy": {"cleanPodPolicy": self.clean, **dict(story.run_policy)},
        }
        return objects.manifest(API, self.kind, self.name, NAMESPACE, spec=spec)


JOBS = [Job(*each) for each in itertools.product(KINDS, STORIES, ("None", "Running", "All"))]
