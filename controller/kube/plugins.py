"""Runs a kubeconfig's exec plugin, and leaves no process behind when given up on."""

import asyncio
import errno
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from subprocess import DEVNULL

import msgspec

from controller.kube.kubeconfig import Cluster, Plugin

_EXTENSION = "client.authentication.k8s.io/exec"


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Answer(msgspec.Struct, frozen=True, rename="camel"):
    api_version: str
    status: Issued


def cluster_info(cluster: Cluster, authority: bytes) -> dict[str, object]:
    """What `provideClusterInfo` asks for."""
    known = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": authority,
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None)
    return {key: value for key, value in known.items() if value} | {"config": config}


@contextmanager
def _collecting(output: bytearray) -> Iterator[int]:
    """Gives a pipe to write to. Its end is not waited for, since a plugin's child may hold it for good."""
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)

    def drain() -> None:
        with suppress(BlockingIOError):
            output.extend(os.read(ours, 1 << 20))  # more than a pipe holds

    loop = asyncio.get_running_loop()
    loop.add_reader(ours, drain)
    try:
        yield theirs
        drain()
    finally:
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)


async def run_plugin(plugin: Plugin, cluster: dict[str, object] | None) -> Issued:
    """Raises OSError if it cannot be started, and ValueError if it fails."""
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ValueError("its interactiveMode is Always, and standard input is not a terminal")
    # Our own PATH counts, not one that the kubeconfig sets for the plugin.
    program = plugin.command if "/" in plugin.command else shutil.which(plugin.command)
    if not program:
        raise FileNotFoundError(errno.ENOENT, "it is not in PATH")
    spec = {"interactive": interactive, **({"cluster": cluster} if cluster else {})}
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {variable.name: variable.value for variable in plugin.env}
    # A session of its own lets its children be ended too, but would cost it the terminal.
    detached = not (os.isatty(0) or os.isatty(2))
    with _collecting(output := bytearray()) as pipe:
        # It shares our standard error, where a login shows its link or code.
        process = await asyncio.create_subprocess_exec(
            program,
            *plugin.args,
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(info).decode()},
            stdin=None if interactive else DEVNULL,
            stdout=pipe,
            start_new_session=detached,
        )
        try:
            status = await process.wait()
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                (os.killpg if detached else os.kill)(process.pid, signal.SIGKILL)
            raise
    if status:
        raise ValueError(f"exit status {status}")
    try:
        answer = msgspec.json.decode(output, type=_Answer)
    except ValueError as error:
        raise ValueError(f"cannot decode its output: {error}") from None
    if answer.api_version != plugin.api_version:
        raise ValueError(f"it answered in {answer.api_version}, not in {plugin.api_version}")
    return answer.status
