"""What `podsweep run` is started with."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from policies.base.names import DEFAULT_NAME


class ConfigMapName(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"configmap {self.namespace}/{self.name}"


@dataclass(frozen=True, kw_only=True)
class Settings:
    policy: Path | ConfigMapName
    kubeconfig: str | None = None
    context: str | None = None
    namespaces: tuple[str, ...] = ()  # none means all
    name: str = DEFAULT_NAME
    state_namespace: str | None = None  # for the Lease and gang records; the client's own by default
    once: bool = False
    dry_run: bool = False
    leader_elect: bool = False
    qps: float = 100.0  # five times kube-controller-manager's, and far below what a small API server takes
    workers: int = 32  # enough requests in flight to keep an API server busy
    listen: tuple[str, int] | None = None
    archive: str | None = None  # its URL


class Failure(Exception):
    """A failure at run time, in one clear message."""
