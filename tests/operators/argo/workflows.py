"""The test's workflows, with what each pod does and what podGC leaves of them."""

import itertools
from typing import NamedTuple

from tests.operators.argo.controller import API, CONTAINER, NAMESPACE
from tests.support import objects

STRATEGIES = ("OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess")

# Each shape's groups of parallel steps. A step's name says how it behaves: see Executor.
SHAPES = {
    "chain": [["slow"], ["instant"]],
    "fan": [["plain", "fails"]],
    "flaky": [["flaky"]],  # retryStrategy
    "late": [["late"], ["plain"]],
    "latefail": [["latefail"]],
    "retried": [["plain"], ["once"]],  # argo retry
    "selector": [["plain", "spared"]],
}
FAILING = ("fails", "latefail", "flaky(0)")


class Flow(NamedTuple):
    shape: str
    strategy: str
    number: int

    @property
    def name(self):
        return f"{self.shape}-{self.strategy.lower()}-{self.number}"

    @property
    def phase(self):
        return "Failed" if self.shape in ("fan", "latefail") else "Succeeded"

    def runs(self):
        """How often each step's pod is to run."""
        if self.shape == "flaky":
            return {"flaky(0)": 1, "flaky(1)": 1}
        return {step: 2 if step == "once" else 1 for group in SHAPES[self.shape] for step in group}

    def kept(self):
        """The steps whose pods podGC keeps in the end."""
        if self.strategy == "OnWorkflowSuccess" and self.phase == "Failed":
            return set(self.runs())
        failed = FAILING if self.strategy == "OnPodSuccess" else ()
        return self.runs().keys() & {"spared", *failed}

    def manifest(self):
        outputs = {"parameters": [{"name": "out", "valueFrom": {"path": "/out"}}]}
        steps = [[{"name": step, "template": step} for step in group] for group in SHAPES[self.shape]]
        templates = [
            {"name": step, "container": CONTAINER, "outputs": outputs, "metadata": {"labels": {"step": step}}}
            | ({"retryStrategy": {"limit": "2"}} if step == "flaky" else {})
            for group in SHAPES[self.shape]
            for step in group
        ]
        pod_gc = {"strategy": self.strategy}
        if self.shape == "selector":
            pod_gc["labelSelector"] = {"matchLabels": {"step": "plain"}}
        spec = {
            "entrypoint": "main",
            "podGC": pod_gc,
            "templates": [{"name": "main", "steps": steps}, *templates],
        }
        return objects.manifest(API, "Workflow", self.name, NAMESPACE, spec=spec)


def flows(copies):
    return [
        Flow(shape, strategy, number)
        for number, shape, strategy in itertools.product(range(copies), SHAPES, STRATEGIES)
    ]
