"""The real `podsweep` command, as a subprocess."""

import os
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import orjson
import yaml
from prometheus_client.parser import text_string_to_metric_families

from controller.sandbox.processes import free_port
from tests.support.waiting import eventually

_COMMAND = [sys.executable, "-m", "controller.cli.main"]
_ROOT = Path(__file__).parents[2]
_SUFFIXES = {"gauge": [""], "counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"]}


def write_policy(path, policy):
    """Replaces the file in one step. Text goes as it is; a dict gets apiVersion and kind."""
    if not isinstance(policy, str):
        header = {"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy"}
        policy = yaml.safe_dump(header | policy, sort_keys=False)
    draft = path.with_suffix(".draft")
    draft.write_text(policy)
    draft.replace(path)
    return path


class Running:
    """`podsweep run` in the background."""

    def __init__(self, process, port, policy_file):
        self.process = process
        self.port = port
        self.policy_file = policy_file

    def get(self, path):
        """The status and text of an HTTP answer; status 0 if there is none."""
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read().decode()
        except (OSError, HTTPException) as error:
            return 0, str(error)

    def wait_ready(self):
        def ready():
            assert self.process.running, f"podsweep ended:\n{self.output()}"
            return self.get("/readyz")[0] == 200

        eventually(ready)
        return self

    def metric(self, name, /, **labels):
        """The sum of the samples that have these labels; 0 if the metric is exported but has none."""
        status, text = self.get("/metrics")
        assert status == 200, text
        for family in text_string_to_metric_families(text):
            if name in (family.name + suffix for suffix in _SUFFIXES[family.type]):
                samples = [sample for sample in family.samples if sample.name == name]
                if samples and (unknown := labels.keys() - samples[0].labels.keys()):
                    raise LookupError(f"{name} has no label {', '.join(unknown)}")
                return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
        raise LookupError(f"no metric is named {name}")

    def output(self):
        return self.process.output()

    def logs(self):
        whole_lines = self.output().split("\n")[:-1]
        return [orjson.loads(line) for line in whole_lines if line.startswith("{")]

    def set_policy(self, policy):
        write_policy(self.policy_file, policy)

    def wait(self, timeout=60):
        """Waits for it to end by itself, and returns the exit status."""
        return self.process.popen.wait(timeout)

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        return self.process.stop(60)

    def kill(self):
        self.process.kill()


class Podsweep:
    def __init__(self, plane, directory):
        self._plane = plane
        self._directory = directory
        self._started = []
        self._policies = 0
        self.kubeconfig = plane.kubeconfig("podsweep")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for running in self._started:
            running.kill()
            print(running.output()[-20_000:])  # pytest shows it if the test failed

    def policy_file(self, policy):
        self._policies += 1
        return write_policy(self._directory / f"policy-{self._policies}.yaml", policy)

    def preloading(self, code):
        """An `env` in which the command runs this Python code first."""
        (self._directory / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": f"{self._directory}{os.pathsep}{_ROOT}"}

    def call(self, *args, stdin=None, kubeconfig=None, env=None, timeout=120):
        return subprocess.run(
            [*_COMMAND, *map(str, args)],
            input=stdin or "",
            capture_output=True,
            text=True,
            env=os.environ | self._environment(kubeconfig, env),
            timeout=timeout,
        )

    def start(self, policy, *args, kubeconfig=None, env=None):
        """Starts `podsweep run`. With `policy=None`, `args` name the policy's source."""
        port = free_port()
        file = None if policy is None else self.policy_file(policy)
        source = ["--policy", file] if file else []
        command = [*_COMMAND, "run", *source, "--listen", f"127.0.0.1:{port}", *map(str, args)]
        running = Running(self._plane.spawn(command, self._environment(kubeconfig, env)), port, file)
        self._started.append(running)
        return running

    def _environment(self, kubeconfig, env):
        return {"KUBECONFIG": str(kubeconfig or self.kubeconfig), "PYTHONPATH": str(_ROOT), **(env or {})}
