"""The Dockerfile's own steps and entry point, replayed in a folder. No container engine is involved."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.deploy.chart import one, policy_text, render
from tests.deploy.tools import ROOT, run
from tests.run.scene import EAGER

PREFIX = "/opt/podsweep"
_LINES = (ROOT / "Dockerfile").read_text().splitlines()
STEPS = [tuple(line.split(" ", 1)) for line in _LINES if line and not line.startswith("#")]
_LAST_STAGE = max(number for number, (word, _) in enumerate(STEPS) if word == "FROM")
FINAL = dict(STEPS[_LAST_STAGE:])

# Stands in for a read-only root file system.
READ_ONLY = """
import os, sys

def refuse(event, args):
    opens = event == "open" and not isinstance(args[0], int) and args[2] & (os.O_WRONLY | os.O_RDWR)
    if opens or event == "os.mkdir":
        print("wrote to", args[0], file=sys.stderr, flush=True)
        os._exit(99)

sys.addaudithook(refuse)
print("read-only", file=sys.stderr, flush=True)
"""


def copy_context(source, folder):
    everything, *patterns = (p for p in (ROOT / ".dockerignore").read_text().splitlines() if p[0] != "#")
    assert everything == "*"
    allowed = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    assert source in (".", *allowed)
    for name in allowed if source == "." else [source]:
        (folder / name).parent.mkdir(exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder / name)


@pytest.fixture(scope="module")
def entry_point(tmp_path_factory):
    build, prefix = tmp_path_factory.mktemp("build"), str(tmp_path_factory.mktemp("image"))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for word, rest in STEPS[:_LAST_STAGE]:
        if word == "COPY":
            copy_context(rest.split()[0], build)
        elif word == "RUN":
            run("sh", "-c", rest.replace(PREFIX, prefix), cwd=build, env=env)
        else:
            assert word in ("ARG", "FROM", "WORKDIR")
    assert FINAL["COPY"] == f"--from=build {PREFIX} {PREFIX}"
    shutil.rmtree(build)
    return json.loads(FINAL["ENTRYPOINT"].replace(PREFIX, prefix))


def test_the_image_and_the_chart_name_the_same_user_who_is_not_root():
    context = one(render(), "Deployment")["spec"]["template"]["spec"]["securityContext"]
    assert FINAL["USER"] == f"{context['runAsUser']}:{context['runAsGroup']}" != "0:0"


def test_the_entry_point_runs_the_deployment_and_writes_no_file(entry_point, release, scene, tmp_path):
    assert "Usage: podsweep" in run(*entry_point, *json.loads(FINAL["CMD"]), cwd=tmp_path)
    (tmp_path / "sitecustomize.py").write_text(READ_ONLY)
    env = dict([FINAL["ENV"].split("=")], PYTHONPATH=str(tmp_path))
    release.install(enforce=True, namespaces=[scene.ns], policy=policy_text(EAGER))
    running = release.start(entry_point, env)
    scene.pod("failed")
    scene.wait_for()
    assert running.get("/metrics")[0] == 200
    assert running.stop() == 0
    assert running.output().startswith("read-only")


@pytest.mark.parametrize("example", ["office-hours", "debug-pods"])
def test_schedules_and_expressions_need_nothing_of_the_base_image(entry_point, example):
    no_zones = os.environ | {"PYTHONTZPATH": ""}
    assert "is valid" in run(*entry_point, "validate", str(ROOT / f"examples/{example}.yaml"), env=no_zones)
