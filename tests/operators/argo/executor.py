"""The parts of Argo that are not its controller: the executor in each pod, and `argo retry`."""

from collections import Counter
from functools import partial

from policies.records.workflow import COMPLETED, NODE_ID, NODE_NAME, WORKFLOW_LABEL
from tests.operators.argo.controller import API, NAMESPACE
from tests.operators.argo.workflows import FAILING
from tests.support import objects
from tests.support.kubelet import Step

REPORTED = "workflows.argoproj.io/report-outputs-completed"
# Longer than podsweep's notice of 5 s, and than the 10 s for which Argo excuses a missing pod.
LONG = 12


def step_of(pod):
    """The names of the workflow and of the step."""
    metadata = pod["metadata"]
    return metadata["labels"][WORKFLOW_LABEL], metadata["annotations"][NODE_NAME].partition(".")[2]


class Executor:
    """A kubelet's script. It opens a task result when a pod starts, and completes it when the pod ends."""

    def __init__(self, admin):
        self._admin = admin
        self.runs = Counter()

    def __call__(self, pod):
        key = _, step = step_of(pod)
        self.runs[key] += 1
        fails = step in FAILING or (step == "once" and self.runs[key] == 1)
        end = Step("Failed", only="main") if fails else Step("Succeeded")
        start, report = Step(first=partial(self._open, pod)), partial(self._report, pod)
        if step.startswith("late"):
            return [start, end._replace(after=1), end._replace(after=LONG, first=report)]
        return [start, end._replace(after={"instant": 0, "slow": LONG}.get(step, 1), first=report)]

    def _result(self, pod):
        metadata = pod["metadata"]
        owner = {key: metadata["ownerReferences"][0][key] for key in ("apiVersion", "kind", "name", "uid")}
        labels = {WORKFLOW_LABEL: owner["name"], REPORTED: "false"}
        name = metadata["annotations"][NODE_ID]
        return objects.manifest(API, "WorkflowTaskResult", name, NAMESPACE, owner=owner, labels=labels)

    def _open(self, pod):
        if not self._admin.find(result := self._result(pod)):
            self._admin.create(result)

    def _report(self, pod):
        self._open(pod)
        outputs = {"parameters": [{"name": "out", "value": pod["metadata"]["uid"]}]}
        self._admin.patch(self._result(pod), {"metadata": {"labels": {REPORTED: "true"}}, "outputs": outputs})


def retry(admin, workflow, pods):
    """`argo retry` of a steps workflow whose last step failed. `pods` are that step's, if still there.

    The pods go first. Then the same object is set running again, without the failed node, so that the
    new pod gets the old one's name and node ID.
    """
    for pod in pods:
        admin.delete(pod)
    status, now = workflow["status"], objects.timestamp()
    failed = {
        key for key, node in status["nodes"].items() if (node["type"], node["phase"]) == ("Pod", "Failed")
    }
    status["nodes"] = {key: node for key, node in status["nodes"].items() if key not in failed}
    for node in status["nodes"].values():
        for links in node.keys() & {"children", "outboundNodes"}:
            node[links] = [key for key in node[links] if key not in failed]
        if node["phase"] == "Failed":
            node.update(phase="Running", message="", startedAt=now, finishedAt=None)
    for condition in status["conditions"]:
        if condition["type"] == "Completed":
            condition["status"] = "False"
    del status["phase"], workflow["metadata"]["labels"][COMPLETED]
    status.update(message="", startedAt=now, finishedAt=None)
    admin.request("PUT", admin.path(workflow), workflow)
