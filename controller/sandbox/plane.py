"""etcd and kube-apiserver on loopback."""

import secrets
import ssl
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, Self

import orjson

from controller.sandbox.binaries import control_plane_program
from controller.sandbox.certificates import Authority
from controller.sandbox.processes import Process, ProcessGroup, free_port
from controller.settings import Failure

Manifest = dict[str, Any]

_START_SECONDS = 180


class ControlPlane:
    """Runs inside a `with` block, and leaves no process or file behind."""

    def __init__(self) -> None:
        self.tokens = {user: secrets.token_hex(16) for user in self._users()}
        self.token = self.tokens["admin"]

    def __enter__(self) -> Self:
        self._etcd_program = control_plane_program("etcd")
        self._api_program = control_plane_program("kube-apiserver")
        with ExitStack() as stack:
            self._group = ProcessGroup()
            stack.callback(self._group.close)
            self.directory = self._group.directory
            self.port = free_port()
            self.url = f"https://127.0.0.1:{self.port}"
            self.etcd_url = f"http://127.0.0.1:{free_port()}"
            self._peer_url = f"http://127.0.0.1:{free_port()}"
            self._start_etcd()
            self.authority = Authority(self.directory)
            self.ca_file = self.authority.certificate
            self.serving = self.authority.issue("kube-apiserver")
            self._account_key = self.authority.new_key("service-accounts")
            self._start_api_server()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def kubeconfig(self, user: str) -> Path:
        """Writes a new kubeconfig."""
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
        }
        return self._write(f"{secrets.token_hex(4)}.kubeconfig", orjson.dumps(config))

    def spawn(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Process:
        """Starts a program that ends with the plane at the latest. `env` adds to the environment."""
        return self._group.spawn(command, env)

    def _users(self) -> dict[str, str]:
        """Each user's group."""
        return dict.fromkeys(("admin", "podsweep"), "system:masters")

    def _write(self, name: str, content: bytes) -> Path:
        path = self.directory / name
        path.write_bytes(content)
        return path

    def _start_etcd(self, *flags: str) -> None:
        self.etcd = self.spawn(
            [
                self._etcd_program,
                f"--data-dir={self.directory / 'etcd'}",
                f"--listen-client-urls={self.etcd_url}",
                f"--advertise-client-urls={self.etcd_url}",
                f"--listen-peer-urls={self._peer_url}",
                f"--initial-advertise-peer-urls={self._peer_url}",
                f"--initial-cluster=default={self._peer_url}",
                "--heartbeat-interval=20",  # a lone member still waits for an election
                "--election-timeout=100",
                *flags,
            ]
        )

    def _start_api_server(self, *flags: str) -> None:
        users = "".join(
            f"{self.tokens[user]},{user},{user},{group}\n" for user, group in self._users().items()
        )
        self.api_server = self.spawn(
            [
                self._api_program,
                f"--etcd-servers={self.etcd_url}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                f"--secure-port={self.port}",
                f"--cert-dir={self.directory}",
                f"--tls-cert-file={self.serving.certificate}",
                f"--tls-private-key-file={self.serving.key}",
                f"--token-auth-file={self._write('tokens.csv', users.encode())}",
                "--authorization-mode=RBAC",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.96.0.0/16",
                f"--service-account-key-file={self._account_key}",
                f"--service-account-signing-key-file={self._account_key}",
                f"--service-account-issuer={self.url}",
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
                *flags,
            ]
        )
        self._wait_ready()

    def _serves(self, path: str) -> bool:
        tls = ssl.create_default_context(cafile=self.ca_file)
        with closing(HTTPSConnection("127.0.0.1", self.port, context=tls, timeout=120)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
            return connection.getresponse().status == 200

    def _wait_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            for name, process in (("etcd", self.etcd), ("kube-apiserver", self.api_server)):
                if not process.running:
                    raise Failure(f"{name} ended while starting:\n{process.output()[-2000:]}")
            with suppress(OSError, HTTPException):
                if self._serves("/readyz") and self._serves("/api/v1/namespaces/default"):
                    return
            time.sleep(0.1)
        raise Failure(
            f"kube-apiserver was not ready in {_START_SECONDS} s:\n{self.api_server.output()[-2000:]}"
        )
