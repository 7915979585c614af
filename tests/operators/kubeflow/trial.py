"""Runs the jobs beside a deleter, with both controllers killed on the way, and tells what became of them."""

import time
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

from tests.operators.kubeflow.jobs import API, JOBS, KINDS, STORIES
from tests.operators.kubeflow.operator import NAMESPACE
from tests.operators.naive import naive_deleter
from tests.run.scene import policy
from tests.support import objects
from tests.support.command import Podsweep
from tests.support.kubelet import READY, SUCCEEDED, Kubelet
from tests.support.waiting import eventually

# The time that a deleter gets to do harm, or an operator to finish its cleanup.
PAUSE_SECONDS = 5


class Outcome(NamedTuple):
    runs: dict  # by pod name
    ends: dict  # each job's true terminal conditions
    pods: set
    services: set


class Trial:
    def __init__(self, operator, plane):
        self.operator, self.plane, self.admin = operator, plane, plane.admin
        self.runs = Counter()

    def script(self, pod):
        self.runs[pod["metadata"]["name"]] += 1
        return [READY]

    def names(self, kind):
        return {o["metadata"]["name"] for o in self.admin.list(self.admin.collection("v1", kind, NAMESPACE))}

    def running(self):
        return {
            p["metadata"]["name"] for p in self.admin.pods(NAMESPACE, fieldSelector="status.phase=Running")
        }

    def conditions(self):
        return {
            job["metadata"]["name"]: {
                each["type"]
                for each in job.get("status", {}).get("conditions", [])
                if each["status"] == "True"
            }
            for kind in KINDS
            for job in self.admin.list(self.admin.collection(API, kind, NAMESPACE))
        }

    def outcome(self):
        ends = {name: true & {"Succeeded", "Failed"} for name, true in self.conditions().items()}
        return Outcome(dict(self.runs), ends, self.names("Pod"), self.names("Service"))

    def end(self, name, step):
        if pod := self.admin.find(objects.pod(name, NAMESPACE)):
            status = objects.pod_status(
                step.phase, reason=step.reason, exit_code=step.exit_code, containers=pod["spec"]["containers"]
            )
            self.admin.patch_status(pod, status)

    @contextmanager
    def operating(self):
        with self.operator.start(self.plane) as process:
            try:
                yield
            except AssertionError:
                print(process.output()[-5000:])
                raise

    def begin(self):
        with self.operating():
            self.admin.create_all(job.manifest() for job in JOBS)
            everything = {name for job in JOBS for name in job.runs()}
            eventually(lambda: self.running() == self.names("Service") == everything, 180)
            eventually(lambda: all("Running" in true for true in self.conditions().values()))

    def end_first_workers(self):
        """They end while the operator is down, so that a deleter is sure to see them first."""
        for job in JOBS:
            self.end(job.pod("worker-0"), STORIES[job.story].first)
        time.sleep(PAUSE_SECONDS)
        with self.operating():
            eventually(lambda: all(map(self._has_reacted(), JOBS)), 180)
            time.sleep(PAUSE_SECONDS)

    def _has_reacted(self):
        ends, running = self.outcome().ends, self.running()
        return lambda job: job.story == "early" or ends[job.name] or job.pod("worker-0") in running

    def end_leaders(self):
        with self.operating():
            for job in JOBS:
                if STORIES[job.story].ends == "Succeeded":
                    self.end(job.pod("leader"), SUCCEEDED)
            eventually(lambda: all(self.outcome().ends.values()), 180)
            cleaned = {name for job in JOBS if job.clean != "None" for name in job.runs()}
            eventually(lambda: not cleaned & self.running(), 180)
            time.sleep(PAUSE_SECONDS)


@contextmanager
def _begun(operator):
    with operator.plane() as plane:
        trial = Trial(operator, plane)
        with Kubelet(plane.admin, NAMESPACE, script=trial.script, bind="node-1"):
            trial.begin()
            yield trial


def beside_podsweep(operator, rules):
    with _begun(operator) as trial:
        podsweep = Podsweep(trial.plane, trial.plane.directory)
        for stage in (trial.end_first_workers, trial.end_leaders):
            with podsweep.start(policy(*rules)).wait_ready().process as process:
                stage()
                assert process.running, process.output()[-5000:]
        return trial.outcome()


def alone_then_swept(operator, rules):
    """What the operator leaves by itself, and what is left of that after one `podsweep run --once`."""
    with _begun(operator) as trial:
        trial.end_first_workers()
        trial.end_leaders()
        alone = trial.outcome()
        podsweep = Podsweep(trial.plane, trial.plane.directory)
        result = podsweep.call("run", "--once", "--policy", podsweep.policy_file(policy(*rules)))
        assert result.returncode == 0, result.stderr
        return alone, trial.outcome()


def beside_a_naive_deleter(operator):
    with _begun(operator) as trial, naive_deleter(trial.plane, NAMESPACE):
        trial.end_first_workers()
        return trial.outcome()
