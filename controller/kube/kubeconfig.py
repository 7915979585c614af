"""Finds and merges kubeconfig files as kubectl does: the first file to set a name or a value wins."""

import base64
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import yaml
from yarl import URL

from controller.kube.errors import BadKubeconfig
from controller.kube.kubeconfig_text import parse

_SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount"


class _Extension(msgspec.Struct, frozen=True):
    name: str = ""
    extension: Any = None


class Cluster(msgspec.Struct, frozen=True, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Extension, ...] = ()


class _Variable(msgspec.Struct, frozen=True):
    name: str
    value: str = ""


class Plugin(msgspec.Struct, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: list[str] = []
    env: list[_Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class _Provider(msgspec.Struct, frozen=True):
    name: str
    config: dict[str, str] = {}


class User(msgspec.Struct, frozen=True, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    plugin: Plugin | None = msgspec.field(default=None, name="exec")
    auth_provider: _Provider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class _Context(msgspec.Struct, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Named(msgspec.Struct, frozen=True):
    name: str = ""
    cluster: Cluster = Cluster()
    user: User = User()
    context: _Context = _Context()


class _File(msgspec.Struct, frozen=True, rename="kebab"):
    current_context: str = ""
    clusters: tuple[_Named, ...] = ()
    users: tuple[_Named, ...] = ()
    contexts: tuple[_Named, ...] = ()


@dataclass(frozen=True, repr=False)
class Target:
    """A cluster and a user, each with where it was found, since its relative paths start there."""

    cluster: Cluster
    cluster_folder: Path
    user: User
    user_name: str
    user_file: Path
    namespace: str
    in_cluster: bool = False


def material(data: str, file: str, folder: Path) -> bytes:
    """What a pair of keys such as `client-key-data` and `client-key` stands for."""
    if data:
        return base64.b64decode(data)
    return (folder / file).read_bytes() if file else b""


def is_private(url: URL) -> bool:
    """Whether a secret may be sent there: none crosses a network in the clear."""
    return url.scheme == "https" or url.host in ("127.0.0.1", "::1", "localhost")


def read_user(path: Path, name: str) -> User:
    """As the file has it now."""
    return next((entry.user for entry in _read(path).users if entry.name == name), User())


def find_target(kubeconfig: str | None, context: str | None) -> Target:
    """Tries the given file, else KUBECONFIG, else ~/.kube/config; without any, the pod's service account."""
    if kubeconfig:
        return _choose({Path(kubeconfig): _read(Path(kubeconfig))}, context)
    listed = os.environ.get("KUBECONFIG")
    paths = [Path(p) for p in (listed or "~/.kube/config").split(os.pathsep) if p]
    files = {path: _read(path) for path in paths if os.path.exists(_expand(path))}  # noqa: PTH110
    if files:
        return _choose(files, context)
    # Whoever names a file or a context means that cluster, not the one that this process runs in.
    if listed or context or not os.environ.get("KUBERNETES_SERVICE_HOST"):
        raise BadKubeconfig(
            f"no kubeconfig at {', '.join(map(str, paths))}: give --kubeconfig or set KUBECONFIG"
        )
    return _in_cluster()


def _expand(path: Path) -> Path:
    # Path.expanduser raises for a user without a home, which is usual in a container.
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(parse(_expand(path).read_bytes()), _File, strict=False)
    except OSError as error:
        raise BadKubeconfig(f"cannot read kubeconfig {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadKubeconfig(f"kubeconfig {path}, line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BadKubeconfig(f"{path} is not a kubeconfig: {error}") from None


def _choose(files: dict[Path, _File], wanted: str | None) -> Target:
    where = ", ".join(map(str, files))

    def first(what: str, name: str) -> tuple[_Named, Path]:
        for path, file in files.items():
            found = [entry for entry in getattr(file, f"{what}s") if entry.name == name]
            if len(found) > 1:
                raise BadKubeconfig(f"kubeconfig {path} has more than one {what} named {name!r}")
            if found:
                return found[0], _expand(path)
        raise BadKubeconfig(f"kubeconfig {where} has no {what} named {name!r}")

    wanted = wanted or next((file.current_context for file in files.values() if file.current_context), "")
    if not wanted:
        raise BadKubeconfig(f"kubeconfig {where} has no current context: give --context")
    context = first("context", wanted)[0].context
    cluster, cluster_file = first("cluster", context.cluster)
    user, user_file = first("user", context.user) if context.user else (_Named(), cluster_file)
    if not cluster.cluster.server:
        raise BadKubeconfig(f"kubeconfig {where} has no server for cluster {context.cluster!r}")
    namespace = context.namespace or "default"
    return Target(cluster.cluster, cluster_file.parent, user.user, user.name, user_file, namespace)


def _in_cluster() -> Target:
    folder = Path(os.environ.get("PODSWEEP_SERVICE_ACCOUNT_DIR") or _SERVICE_ACCOUNT_DIR)
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port and (folder / "token").exists()):
        raise BadKubeconfig(f"no kubeconfig, and no usable service account in {folder}")
    named = folder / "namespace"
    namespace = named.read_text().strip() if named.exists() else ""
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server=server, certificate_authority="ca.crt")
    user = User(token_file="token")
    return Target(cluster, folder, user, "", folder / "token", namespace or "default", in_cluster=True)
