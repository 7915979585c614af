"""`demo`, which starts a control plane of its own."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.offline import COMMAND

# One more rule, which claims the healthy pod.
MISCAST = """
from controller.cli.main import main
from controller.demo import cast
cast.POLICY += "  - {name: all, live: {age: 1ms}}"
main()
"""


@pytest.fixture
def start(tmp_path):
    """Starts the command, and checks afterwards that no process or file is left."""
    options = {
        "env": os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[2])},
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    yield lambda *command, cwd=None: subprocess.Popen([*(command or COMMAND), "demo"], cwd=cwd, **options)
    assert str(tmp_path) not in subprocess.check_output(["ps", "-Aww", "-o", "args"], text=True)
    assert not list(tmp_path.iterdir())


def test_it_shows_each_pod_labelled_and_then_removed(start):
    with start() as demo:
        shown, errors = demo.communicate()
    assert (demo.returncode, errors) == (0, "")
    steps = re.findall(r"(?m)^ +[\d.]+s +(\S+) +(\w+)|^(\d)\. ", shown)
    story = [scene or f"{pod} {what}" for pod, what, scene in steps]
    assert sorted(story[1:5]) == [
        "web-crashing evicted",
        "web-crashing labelled",
        "web-evicted deleted",
        "web-evicted labelled",
    ]
    assert story[5:] == [
        "2",
        "ci-build labelled",
        "ci-build deleted",
        "3",
        "ci-test labelled",
        "ci-test deleted",
    ]
    left, _, log = shown.partition("What is left")[2].partition("`podsweep logs demo/web-crashing`")
    assert re.findall(r"(?m)^  (\S+)", left) == ["web-healthy", "web-kept"]
    assert "panic: connection refused" in log


def test_it_imports_nothing_from_the_current_folder(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("current")
    for name in ("queues", "policies", "controller", "click", "shutil"):
        (folder / f"{name}.py").write_text("raise SystemExit('imported from the current folder')")
    # With -P, Python starts as it does for the installed command.
    with start(sys.executable, "-P", *COMMAND[1:], cwd=folder) as demo:
        _, errors = demo.communicate()
    assert (demo.returncode, errors) == (0, "")


def test_it_goes_through_no_proxy(start):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        proxy = f"https_proxy=http://127.0.0.1:{unheard.getsockname()[1]}"
        with start("env", "-u", "no_proxy", "-u", "NO_PROXY", proxy, *COMMAND) as demo:
            _, errors = demo.communicate()
    assert (demo.returncode, errors) == (0, "")


def test_it_fails_if_a_pod_that_should_stay_is_touched(start):
    with start(sys.executable, "-c", MISCAST) as demo:
        _, errors = demo.communicate()
    assert demo.returncode == 1
    assert re.fullmatch(
        "Error: the demo went wrong: web-healthy was labelled.*should have been left alone\n", errors
    )


def test_ctrl_c_is_quiet_and_leaves_nothing_behind(start):
    with start() as demo:
        assert any("labelled  " in line for line in demo.stdout)
        demo.send_signal(signal.SIGINT)
        _, errors = demo.communicate()
    assert (demo.returncode, errors) == (130, "")
