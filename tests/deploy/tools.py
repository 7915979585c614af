"""The programs that the chart is tested with. Run as a module, it installs those that are missing."""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from controller.sandbox.binaries import find_or_install

ROOT = Path(__file__).parents[2]
_PACKAGES = {"helm": "kubernetes-helm=4"} | {name: name for name in ("actionlint", "kustomize", "prometheus")}


def _promtool():
    """conda-forge's prometheus lacks it. Debian's package is only unpacked, so it starts no service."""
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "podsweep" / "promtool"
    if found := shutil.which("promtool") or shutil.which(path):
        return Path(found)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Newer releases have a package for it alone.
    for package in ("promtool", "prometheus") if shutil.which("apt-get") else ():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            subprocess.run(["apt-get", "download", package], cwd=folder, capture_output=True)
            for archive in Path(folder).glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)
                return Path(folder, "usr/bin/promtool").replace(path)
    raise RuntimeError(
        "promtool was not found. Put it on PATH (it comes with Prometheus) or, on Debian or Ubuntu, "
        "run `apt-get update` so that it can be fetched."
    )


@cache
def program(name):
    return _promtool() if name == "promtool" else find_or_install(name, [_PACKAGES[name]])


def run(*command, stdin="", **options):
    """The command's standard output. A failure raises with all that it printed."""
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command[:2]} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


if __name__ == "__main__":
    for each in (*_PACKAGES, "promtool"):
        print(program(each))
