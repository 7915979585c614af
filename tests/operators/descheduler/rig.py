"""A control plane of its own, filled with the population, and both programs to run on it."""

import time
from datetime import datetime

import orjson
import yaml

from tests.operators.descheduler import pods as population
from tests.support import objects
from tests.support.audit import AuditLog
from tests.support.command import Podsweep

_RBAC = "rbac.authorization.k8s.io"
# `limited` may only read, so its evictions are refused and logged, and the pods stay for the next run.
_READER = (
    objects.manifest(
        f"{_RBAC}/v1",
        "ClusterRole",
        "reader",
        rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}],
    ),
    objects.manifest(
        f"{_RBAC}/v1",
        "ClusterRoleBinding",
        "reader",
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": "reader"},
        subjects=[{"apiGroup": _RBAC, "kind": "User", "name": "limited"}],
    ),
)


class Rig:
    def __init__(self, plane, program, pods):
        self.plane, self.program, self.pods = plane, program, pods
        self.podsweep = Podsweep(plane, plane.directory)
        self._audit = AuditLog(plane)
        for manifest in (*_READER, *population.surroundings()):
            plane.admin.create(manifest)
        owners = plane.admin.create_all(population.owner_manifests(pods))
        self._owners = {(each["metadata"]["namespace"], each["metadata"]["name"]): each for each in owners}

    def fill(self, gap=0):
        """The server sets creation times, so the young pods are made `gap` seconds after the others."""
        admin = self.plane.admin
        for namespace in population.NAMESPACES:
            admin.clear_pods(namespace)
        for young in (False, True):
            cohort = [pod for pod in self.pods if pod.young is young]
            stored = admin.create_all(population.pod_manifest(pod, self._owners) for pod in cohort)
            for pod, manifest in zip(cohort, stored, strict=True):
                if pod.terminating:
                    admin.delete(manifest)
            if not young:
                self.between = time.time()
                time.sleep(gap)
        time.sleep(2)  # every pod is then older than `maxPodLifeTimeSeconds: 0`

    def file(self, policy):
        return self.podsweep.policy_file(policy if isinstance(policy, str) else yaml.safe_dump(policy))

    def cycle(self, policy, user="limited"):
        """Runs one cycle, and returns the exit status and the output."""
        process = self.plane.spawn(
            [
                self.program,
                f"--policy-config-file={self.file(policy)}",
                f"--client-connection-kubeconfig={self.plane.kubeconfig(user)}",
                "--client-connection-qps=5000",
                "--client-connection-burst=5000",
                "--bind-address=127.0.0.1",
                "--secure-port=0",
                f"--cert-dir={self.plane.directory / 'descheduler-certificates'}",
            ]
        )
        return process.popen.wait(120), process.output()

    def descheduler(self, policy, user="limited"):
        """The names of the pods that it asked to evict."""
        before = len(self._audit.writes(user, subresource="eviction"))
        status, output = self.cycle(policy, user)
        assert status == 0, output
        return {entry.name for entry in self._audit.writes(user, subresource="eviction")[before:]}

    def _call(self, *args):
        result = self.podsweep.call(*args)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def convert(self, policy):
        return self._call("convert", "--annotated", self.file(policy))

    def plan(self, policy, at):
        """Whether each pod that podsweep would remove is due at `at`."""
        when = objects.timestamp(at)
        file = self.file(policy if isinstance(policy, str) else self.convert(policy))
        plan = orjson.loads(self._call("plan", "--policy", file, "--at", when, "-o", "json"))
        assert len(plan["pods"]) == len(self.pods)
        removed = (pod for pod in plan["pods"] if pod["action"] in ("delete", "evict"))
        return {pod["name"]: datetime.fromisoformat(pod["due"]).timestamp() <= at + 60 for pod in removed}

    def run_once(self, policy):
        """The names of the pods that podsweep really removed."""
        before = len(self._audit.writes(resource="pods"))
        self._call("run", "--once", "--qps", 0, "--policy", self.file(self.convert(policy)))
        writes = self._audit.writes(resource="pods")[before:]
        return {each.name for each in writes if each.verb in ("create", "delete") and each.code < 300}
