"""What Argo's own controller does with a finished pod whose node is fulfilled."""

from typing import NamedTuple

from policies.records.workflow import STATUS_FINALIZER
from tests.support import objects

_SELECTORS = {"none": None, "match": {"matchLabels": {"gc": "yes"}}, "miss": {"matchLabels": {"gc": "no"}}}


class Case(NamedTuple):
    strategy: str | None  # None: no podGC at all
    workflow_phase: str
    pod_phase: str
    outcome: str
    finalizer: bool = False
    selector: str = "none"
    from_template: bool = False

    def __str__(self):
        return "-".join(map(str, self))

    def workflow(self, name, namespace):
        pod_gc = {"strategy": self.strategy, "labelSelector": _SELECTORS[self.selector]}
        keys = {"pod_gc": None if self.strategy is None else pod_gc}
        if self.from_template:
            keys = {"status": {"storedWorkflowTemplateSpec": {"podGC": pod_gc}}}
        return objects.workflow(
            name, namespace, phase=self.workflow_phase, nodes={name: self.pod_phase}, **keys
        )

    def pod(self, workflow):
        finalizers = [STATUS_FINALIZER] if self.finalizer else None
        name = workflow["metadata"]["name"]
        return objects.workflow_pod(
            workflow, name, phase=self.pod_phase, labels={"gc": "yes"}, finalizers=finalizers
        )


# Strategy, workflow phase, finalizer, then the outcome for a Succeeded pod and for a Failed one.
_BY_STRATEGY = [
    ("", "Running", False, "label", "label"),
    ("", "Running", True, "label", "label"),
    ("OnWorkflowSuccess", "Running", False, "nothing", "nothing"),
    ("OnWorkflowSuccess", "Running", True, "release", "release"),
    ("OnWorkflowSuccess", "Succeeded", True, "delete", "delete"),
    ("OnWorkflowSuccess", "Failed", True, "label", "label"),
    ("OnWorkflowSuccess", "Error", True, "label", "label"),
    ("OnWorkflowCompletion", "Running", False, "nothing", "nothing"),
    ("OnWorkflowCompletion", "Running", True, "release", "release"),
    ("OnWorkflowCompletion", "Succeeded", True, "delete", "delete"),
    ("OnWorkflowCompletion", "Failed", True, "delete", "delete"),
    ("OnWorkflowCompletion", "Error", True, "delete", "delete"),
    *(("OnPodSuccess", phase, True, "delete", "label") for phase in ("Running", "Succeeded", "Failed")),
    *(("OnPodCompletion", phase, True, "delete", "delete") for phase in ("Running", "Succeeded", "Failed")),
]

# Workflows of one pod, which end as it does: strategy, selector, phase, outcome.
_BY_SELECTOR = [
    (None, "none", "Succeeded", "label"),
    ("OnPodCompletion", "none", "Succeeded", "delete"),
    ("OnPodCompletion", "none", "Failed", "delete"),
    ("OnPodCompletion", "match", "Failed", "delete"),
    ("OnPodCompletion", "miss", "Succeeded", "label"),
    ("OnPodSuccess", "none", "Succeeded", "delete"),
    ("OnPodSuccess", "none", "Failed", "label"),
    ("OnPodSuccess", "match", "Succeeded", "delete"),
    ("OnPodSuccess", "miss", "Succeeded", "label"),
    ("OnPodSuccess", "miss", "Failed", "label"),
    ("OnWorkflowCompletion", "none", "Failed", "delete"),
    ("OnWorkflowCompletion", "match", "Failed", "delete"),
    ("OnWorkflowCompletion", "miss", "Failed", "label"),
    ("OnWorkflowSuccess", "none", "Succeeded", "delete"),
    ("OnWorkflowSuccess", "match", "Succeeded", "delete"),
    ("OnWorkflowSuccess", "miss", "Succeeded", "label"),
]

CASES = [
    *(
        Case(strategy, workflow_phase, pod_phase, outcome, finalizer)
        for strategy, workflow_phase, finalizer, *outcomes in _BY_STRATEGY
        for pod_phase, outcome in zip(("Succeeded", "Failed"), outcomes, strict=True)
    ),
    Case("OnPodCompletion", "Succeeded", "Succeeded", "label", finalizer=True, selector="miss"),
    Case("", "Succeeded", "Succeeded", "label", finalizer=True, selector="match"),
    Case("OnWorkflowCompletion", "Running", "Succeeded", "label", selector="miss"),
    *(
        Case(strategy, phase, phase, outcome, selector=selector)
        for strategy, selector, phase, outcome in _BY_SELECTOR
    ),
    Case("OnWorkflowCompletion", "Succeeded", "Succeeded", "delete", from_template=True),
]
