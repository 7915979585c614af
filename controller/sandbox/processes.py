"""Child processes and a temporary folder, none of which outlives this process."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

# The keeper leads the children's process group. Its standard input ends when we do, however we end.
# It forks out of the group so as to survive the kill and remove the folder.
_KEEPER = """
import os, shutil, signal, sys, time
sys.stdin.read()
group = os.getpid()
if os.fork():
    os.wait()
else:
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    time.sleep(0.2)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


def free_port() -> int:
    """A loopback port below the ephemeral range, so that no connection takes it during a restart."""
    while True:
        port = 12000 + secrets.randbelow(18000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Process:
    """A running program, killed on leaving a `with` block. Its output goes to `log`."""

    def __init__(self, popen: subprocess.Popen[bytes], log: Path) -> None:
        self.popen = popen
        self.pid = popen.pid
        self.log = log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()


class ProcessGroup:
    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="podsweep-"))
        self._children: list[Process] = []
        self._keeper = subprocess.Popen(
            [sys.executable, "-ISc", _KEEPER, self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def spawn(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Process:
        log = self.directory / f"{Path(command[0]).name}-{secrets.token_hex(4)}.log"
        with log.open("wb") as output:
            popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, **(env or {})},
                process_group=self._keeper.pid,
            )
        self._children.append(child := Process(popen, log))
        return child

    def close(self) -> None:
        os.killpg(self._keeper.pid, signal.SIGKILL)
        self._keeper.communicate()
        for child in self._children:
            child.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
