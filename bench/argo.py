"""How fast a burst of due pods goes under Argo's own podGC, alone and with podsweep beside it.

Run as `python -m bench.argo`, with PODSWEEP_ARGO_CONTROLLER and PODSWEEP_ARGO_CRDS set.
"""

import statistics
from pathlib import Path

import click

from bench.measure import seconds_until, table
from policies.records.workflow import COMPLETED
from tests.operators.argo.controller import API, CONTAINER, NAMESPACE, Argo
from tests.operators.isolation import isolated
from tests.support import objects
from tests.support.command import Podsweep
from tests.support.kubelet import SUCCEEDED, Kubelet

WORKFLOWS, STEPS = 10, 100
DELAY = 5  # Argo's default


def fan(number):
    step = {"name": "step", "template": "step", "withSequence": {"count": str(STEPS)}}
    templates = [{"name": "main", "steps": [[step]]}, {"name": "step", "container": CONTAINER}]
    spec = {"entrypoint": "main", "podGC": {"strategy": "OnWorkflowCompletion"}, "templates": templates}
    return objects.manifest(API, "Workflow", f"fan-{number}", NAMESPACE, spec=spec)


def suspend(admin, workflows, suspended):
    for workflow in workflows:
        admin.patch(workflow, {"spec": {"suspend": suspended}})


def run_to_the_brink(argo, plane):
    """Leaves suspended workflows whose steps have all succeeded. Not timed, so Argo has no limits."""
    admin = plane.admin

    def succeeded():
        nodes = (node for each in workflows for node in admin.get(each)["status"]["nodes"].values())
        return sum((node["type"], node["phase"]) == ("Pod", "Succeeded") for node in nodes)

    with argo.start(plane, "--qps=1000", "--burst=1000", env={"DEFAULT_REQUEUE_TIME": "2s"}):
        workflows = admin.create_all(map(fan, range(WORKFLOWS)))
        seconds_until(
            lambda: all(admin.get(each).get("status", {}).get("nodes") for each in workflows), every=1
        )
        seconds_until(lambda: len(admin.pods(NAMESPACE)) == WORKFLOWS * STEPS, every=1)
        suspend(admin, workflows, True)
        with Kubelet(admin, NAMESPACE, script=lambda _: [SUCCEEDED], bind="node-1"):
            seconds_until(lambda: succeeded() == WORKFLOWS * STEPS, every=1)
    return workflows


def clear(argo, policy):
    """Seconds from the first workflow's completion until no pod is left."""
    with argo.plane(audit=False) as plane:
        admin = plane.admin
        workflows = run_to_the_brink(argo, plane)
        if policy:
            Podsweep(plane, plane.directory).start(policy).wait_ready()
        suspend(admin, workflows, None)
        argo.start(plane)
        path = admin.collection(API, "Workflow", NAMESPACE)
        seconds_until(lambda: admin.list(path, labelSelector=f"{COMPLETED}=true", limit="1"), every=0.1)
        return seconds_until(lambda: not admin.pods(NAMESPACE, limit="1"), every=0.1)


@click.command(help=__doc__)
@click.option("--controller", envvar="PODSWEEP_ARGO_CONTROLLER", required=True, type=click.Path(exists=True))
@click.option("--crds", envvar="PODSWEEP_ARGO_CRDS", required=True, type=click.Path(exists=True))
@click.option("--rounds", default=3, show_default=True)
def main(controller, crds, rounds):
    argo = Argo(Path(controller).absolute(), Path(crds).absolute())
    contenders = {"Argo alone": None, "Argo and podsweep": {"rules": [{"name": "argo", "argo": {}}]}}
    turns = [[isolated(clear, argo, policy) for policy in contenders.values()] for _ in range(rounds)]
    rows = [
        (
            name,
            median := statistics.median(times),
            min(times),
            max(times),
            WORKFLOWS * STEPS / (median - DELAY),
        )
        for name, times in zip(contenders, zip(*turns, strict=True), strict=True)
    ]
    headings = ["", "Median, s", "Least", "Most", "Pods a second after the delay"]
    table(f"{WORKFLOWS * STEPS:,} pods of {WORKFLOWS} workflows", headings, rows)


if __name__ == "__main__":
    # By its own name, so that `clear` pickles as something that another process can import.
    from bench import argo

    argo.main()
