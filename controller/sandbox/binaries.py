"""Finds programs, or installs them once from conda-forge."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from controller.settings import Failure

_PACKAGES = ("kubernetes-server=1.34", "kubernetes-client=1.34", "etcd")


def control_plane_program(name: str) -> Path:
    """etcd, kube-apiserver, kube-controller-manager, kube-scheduler or kubectl."""
    return find_or_install(name, _PACKAGES)


def find_or_install(program: str, packages: Sequence[str]) -> Path:
    """The program from KUBEBUILDER_ASSETS or PATH, else from these conda-forge packages."""
    for folders in (os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH")):
        if folders and (found := shutil.which(program, path=folders)):
            return Path(found).absolute()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "podsweep"
    prefix = cache / hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    path = prefix / "bin" / program
    # Written last, so that an interrupted install is started afresh.
    complete = prefix / ".complete"
    if not (complete.exists() and path.exists()):
        installer = _installer(program, packages)
        cache.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (complete.exists() and path.exists()):
                _install(installer, packages, prefix, lock.fileno())
                if not path.exists():
                    raise Failure(f"{program} is not in conda-forge's {' '.join(packages)}")
                complete.touch()
    return path


def _installer(program: str, packages: Sequence[str]) -> str:
    for name in ("micromamba", "mamba", "conda"):
        if found := shutil.which(name):
            return found
    raise Failure(
        f"{program} was not found. Put it on PATH or in the folder named by KUBEBUILDER_ASSETS, or install "
        f"micromamba, mamba or conda, with which podsweep fetches {' '.join(packages)} from conda-forge."
    )


def _install(installer: str, packages: Sequence[str], prefix: Path, lock: int) -> None:
    print(f"Installing {' '.join(packages)} from conda-forge into {prefix} (once)", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    result = subprocess.run(
        [
            installer,
            "create",
            "-y",
            "-q",
            "-p",
            prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            *packages,
        ],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        pass_fds=[lock],  # an installer that outlives us keeps the next one out
    )
    if result.returncode:
        raise Failure(f"{installer} could not install {' '.join(packages)}:\n{result.stdout[-2000:]}")
