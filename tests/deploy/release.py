"""The chart, installed by helm. No kubelet runs, so its pods are processes with what a pod would be given."""

import secrets
import shutil
import subprocess
import sys

from controller.sandbox.processes import free_port
from tests.deploy.chart import helm
from tests.deploy.tools import ROOT, program, run
from tests.support import objects
from tests.support.command import Running
from tests.support.waiting import eventually

_COMMAND = (sys.executable, "-m", "controller.cli.main")
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


class Release:
    def __init__(self, plane, audit, directory):
        self._plane, self._admin, self._audit = plane, plane.admin, audit
        self.name = self.namespace = f"podsweep-{secrets.token_hex(4)}"
        self.user = f"system:serviceaccount:{self.namespace}:{self.name}"
        self.policy_path = f"/api/v1/namespaces/{self.namespace}/configmaps/{self.name}-policy"
        self._target = (f"--kubeconfig={plane.kubeconfig()}", f"--namespace={self.namespace}")
        self._account = directory / "serviceaccount"
        self._started = []

    def __enter__(self):
        self._admin.create(objects.namespace(self.namespace, labels=RESTRICTED))
        self._account.mkdir()
        shutil.copy(self._plane.ca_file, self._account / "ca.crt")
        (self._account / "namespace").write_text(self.namespace)
        return self

    def __exit__(self, *_):
        for running in self._started:
            running.kill()
            print(running.output()[-10_000:])  # pytest shows it if the test failed

    def install(self, *flags, **values):
        """Or upgrades."""
        helm("upgrade", "--install", *self._target, *flags, self.name, **values)
        if not (self._account / "token").exists():
            self.issue_token()
        eventually(lambda: self.may("get", "pods", (values.get("namespaces") or [""])[-1]))

    def uninstall(self):
        run(program("helm"), "uninstall", *self._target, self.name)

    def issue_token(self):
        """Mounts a new token as the kubelet would. Returns it, and an object whose deletion revokes it."""
        anchor = self._admin.create(objects.manifest("v1", "Secret", secrets.token_hex(4), self.namespace))
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{self.name}/token"
        bound = {"apiVersion": "v1", "kind": "Secret", "name": anchor["metadata"]["name"]}
        token = self._admin.request("POST", path, {"spec": {"boundObjectRef": bound}})["status"]["token"]
        (self._account / "draft").write_text(token)
        (self._account / "draft").replace(self._account / "token")
        return token, anchor

    def deployment(self):
        return self._admin.get(f"/apis/apps/v1/namespaces/{self.namespace}/deployments/{self.name}")

    def arguments(self):
        return self.deployment()["spec"]["template"]["spec"]["containers"][0]["args"]

    def start(self, command=_COMMAND, env=None):
        port = free_port()
        args = [f"--listen=127.0.0.1:{port}" if a.startswith("--listen=") else a for a in self.arguments()]
        process = self._plane.spawn([*command, *args], self._environment() | (env or {}))
        self._started.append(Running(process, port, None))
        return self._started[-1].wait_ready()

    def call(self, *args):
        """As `kubectl exec` would."""
        return subprocess.run([*_COMMAND, *args], env=self._environment(), capture_output=True, text=True)

    def may(self, verb, resource, namespace="", name=""):
        resource, _, subresource = resource.partition("/")
        asked = {"verb": verb, "resource": resource, "subresource": subresource}
        review = {"user": self.user, "resourceAttributes": asked | {"namespace": namespace, "name": name}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self._admin.request("POST", path, {"spec": review})["status"]["allowed"]

    def requests(self, **fields):
        return self._audit.requests(self.user, **fields)

    def _environment(self):
        return {
            "KUBECONFIG": "",
            "HOME": str(self._account.parent),
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self._plane.port),
            "PODSWEEP_SERVICE_ACCOUNT_DIR": str(self._account),
            "POD_NAME": f"{self.name}-{len(self._started)}",
            "PYTHONPATH": str(ROOT),
        }
