"""The sandbox's control plane with more users, an audit log, outages and the other programs."""

import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import orjson

from controller.sandbox import plane, processes
from controller.sandbox.binaries import control_plane_program
from tests.support.admin import Admin

WRITE_VERBS = ("create", "update", "patch", "delete", "deletecollection")


def _audit_policy(users: Sequence[str]) -> bytes:
    rules = [
        {
            "level": "Request",
            "verbs": WRITE_VERBS,
            "resources": [{"group": "", "resources": ["pods", "pods/eviction", "services", "configmaps"]}],
        },
        {"level": "Metadata", "users": ["podsweep", "limited"]},
        {"level": "Metadata", "verbs": WRITE_VERBS, "users": users},
        # Lets a reader put a mark in the log.
        {"level": "Metadata", "users": ["admin"], "nonResourceURLs": ["/version"]},
    ]
    return orjson.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})


def _etcd_snapshot(program: str, *arguments: str | Path) -> None:
    subprocess.run([control_plane_program(program), "snapshot", *arguments], check=True, capture_output=True)


class Process(processes.Process):
    def stop(self, timeout: float = 30) -> int:
        """Sends SIGTERM and returns the exit status."""
        self.popen.terminate()
        return self.popen.wait(timeout)


class ControlPlane(plane.ControlPlane):
    """`flags` go to kube-apiserver."""

    def __init__(self, *, audit: bool = False, flags: Sequence[str] = ()) -> None:
        super().__init__()
        self._audit = audit
        self._flags = flags

    def __enter__(self) -> Self:
        super().__enter__()
        self.admin = self._cleanup.enter_context(Admin(self.url, self.ca_file, self.token))
        return self

    @property
    def audit_log(self) -> Path:
        return self.directory / "audit.log"

    def kubeconfig(
        self,
        user: str = "admin",
        *,
        server: str | None = None,
        namespace: str = "default",
        credentials: Mapping[str, object] | None = None,
    ) -> Path:
        """`credentials` replaces the user's token."""
        path = super().kubeconfig(user)
        config = orjson.loads(path.read_bytes())
        config["contexts"][0]["context"]["namespace"] = namespace
        if server:
            config["clusters"][0]["cluster"]["server"] = server
        if credentials is not None:
            config["users"][0]["user"] = credentials
        path.write_bytes(orjson.dumps(config))
        return path

    def spawn(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Process:
        child = super().spawn(command, env)
        return Process(child.popen, child.log)

    def controller_manager(self, controllers: Sequence[str], *flags: str, user: str = "operator") -> Process:
        return self._component(
            "kube-controller-manager",
            user,
            f"--controllers={','.join(controllers)}",
            f"--service-account-private-key-file={self._account_key}",
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
            *flags,
        )

    def scheduler(self, *flags: str, user: str = "operator") -> Process:
        return self._component("kube-scheduler", user, *flags)

    @contextmanager
    def api_server_down(self) -> Iterator[None]:
        """Kills the API server, and has it ready on the same port after the block."""
        self.api_server.kill()
        try:
            yield
        finally:
            self._start_api_server()

    @contextmanager
    def etcd_down(self) -> Iterator[None]:
        """Kills etcd, and has it back with the same data and ports after the block."""
        self.etcd.kill()
        try:
            yield
        finally:
            self._start_etcd()
            self._wait_ready()

    def back_up_etcd(self) -> Path:
        snapshot = self.directory / f"snapshot-{time.time_ns()}.db"
        _etcd_snapshot("etcdctl", "save", snapshot, f"--endpoints={self.etcd_url}")
        return snapshot

    def restore_etcd(self, snapshot: Path) -> None:
        """As Kubernetes' manual has it: with the API server stopped. The revision goes back."""
        with self.api_server_down():
            self.etcd.kill()
            shutil.rmtree(data := self.directory / "etcd")
            _etcd_snapshot(
                "etcdutl" if self._etcd_program.with_name("etcdutl").exists() else "etcdctl",
                "restore",
                snapshot,
                f"--data-dir={data}",
                f"--initial-cluster=default={self._peer_url}",
                f"--initial-advertise-peer-urls={self._peer_url}",
            )
            self._start_etcd()

    def restart_api_server(self) -> None:
        with self.api_server_down():
            pass

    def restart_etcd(self) -> None:
        with self.etcd_down():
            pass

    def _component(self, name: str, user: str, *flags: str) -> Process:
        common = [f"--kubeconfig={self.kubeconfig(user)}", "--leader-elect=false", "--secure-port=0"]
        return self.spawn([control_plane_program(name), *common, "--bind-address=127.0.0.1", *flags])

    def _users(self) -> dict[str, str]:
        """`limited` has no rights until a Role is bound to it."""
        return (
            super()._users() | dict.fromkeys(("peer", "operator"), "system:masters") | {"limited": "limited"}
        )

    def _start_etcd(self) -> None:
        super()._start_etcd(f"--quota-backend-bytes={8 << 30}")  # room for 150,000 pods and their history

    def _start_api_server(self) -> None:
        audit = [
            f"--audit-policy-file={self._write('audit-policy.json', _audit_policy(list(self.tokens)))}",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=100000",  # megabytes: never rotated under a reader
        ]
        self.started_at = time.time()
        super()._start_api_server(
            f"--client-ca-file={self.ca_file}", *(audit if self._audit else []), *self._flags
        )
