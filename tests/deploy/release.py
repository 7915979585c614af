"""The chart, installed by helm. No kubelet runs, so its pods are processes with what a pod would be given."""

import secrets
import shutil
import subprocess
import sys

import yaml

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
        # Helm's name for the release is always that of the namespace.
        self.name = self.namespace = f"podsweep-{secrets.token_hex(4)}"
        self.account = self.name
        self._target = (f"--kubeconfig={plane.kubeconfig()}", f"--namespace={self.namespace}")
        self._account = directory / "serviceaccount"
        self._started = []

    @property
    def user(self):
        return f"system:serviceaccount:{self.namespace}:{self.account}"

    @property
    def policy_path(self):
        return f"/api/v1/namespaces/{self.namespace}/configmaps/{self.name}-policy"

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
        self.helm_upgrade(*flags, **values)
        eventually(lambda: self.may("get", "pods", (values.get("namespaces") or [""])[-1]))

    def helm_upgrade(self, *flags, **values):
        helm("upgrade", "--install", *self._target, *flags, self.namespace, **values)
        if not (self._account / "token").exists():
            self.issue_token()

    def install_exact(self, policy, *, enforce, namespaces):
        """With the roles that `podsweep rbac` prints, which it returns."""
        self.helm_upgrade(policy=policy, enforce=enforce, namespaces=namespaces, rbac={"create": False})
        flags = [
            f"--name={self.name}",
            f"--release-namespace={self.namespace}",
            *["--dry-run"] * (not enforce),
        ]
        flags += [f"--namespace={each}" for each in namespaces]
        printed = run(*_COMMAND, "rbac", "--policy=-", *flags, stdin=policy, env=self._environment())
        roles = [self._admin.create(each) for each in yaml.safe_load_all(printed)]
        for role in roles:
            for rule in role.get("rules", ())[:1]:
                where = role["metadata"].get("namespace", ""), *rule.get("resourceNames", [""])
                asked = rule["verbs"][0], rule["resources"][0], *where, rule["apiGroups"][0]
                eventually(lambda asked=asked: self.may(*asked))
        return roles

    def uninstall(self):
        run(program("helm"), "uninstall", *self._target, self.namespace)

    def noted(self, start):
        """The arguments of the command in the release's notes that starts so."""
        lines = run(program("helm"), "get", "notes", *self._target, self.namespace).splitlines()
        (line,) = (line for line in lines if line.startswith(f"  {start} "))
        return line.split()[1:]

    def issue_token(self):
        """Mounts a new token as the kubelet would. Returns it, and an object whose deletion revokes it."""
        anchor = self._admin.create(objects.manifest("v1", "Secret", secrets.token_hex(4), self.namespace))
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{self.account}/token"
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

    def check(self, status=0):
        """`podsweep check`, with the Deployment's arguments. Returns what it printed."""
        only_for_run = ("run", "--qps", "--workers", "--listen")
        result = self.call("check", *(arg for arg in self.arguments() if not arg.startswith(only_for_run)))
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def may(self, verb, resource, namespace="", name="", group=""):
        resource, _, subresource = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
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
