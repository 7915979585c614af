import pytest

from policies.base.causes import Cause
from policies.decision.decide import decide
from policies.records.kubeflow import REPLICA_INDEX, REPLICA_SERVICES, TRAINING_JOBS
from policies.spec.verdict import Action
from policies.spec.writes import DELETE
from tests.decisions.world import HOUR, NOW, World, owner, pod, policy, stored, verdict
from tests.support import objects

RULE = {"kubeflow": {}}
PODS = [
    ("Pending", "Never"),
    ("Running", "Never"),
    ("Failed", "OnFailure"),
    ("Failed", "Always"),
    ("Failed", "Never"),
    ("Succeeded", "OnFailure"),
    ("Unknown", "Always"),
]


def job(clean=None, kind="PyTorchJob", condition="Succeeded", spec=None, **status):
    ended = {"type": condition, "status": "True", "lastTransitionTime": objects.timestamp(NOW - HOUR)}
    spec = {"runPolicy": {"cleanPodPolicy": clean}} | (spec or {})
    return owner("kubeflow.org/v1", kind, spec=spec, status={"conditions": [ended], **status})


def victims(parent, rule=RULE):
    return [
        (phase, restart)
        for phase, restart in PODS
        if verdict(
            pod(phase=phase, owner=parent, spec={"restartPolicy": restart}), policy(rule), parent
        ).write
    ]


@pytest.mark.parametrize("kind", [kind.name for kind in TRAINING_JOBS])
@pytest.mark.parametrize(
    ("clean", "gone"),
    [("Running", PODS[:4]), ("All", PODS), ("None", []), (None, []), ("none", []), ("all", []), ("", [])],
)
def test_clean_pod_policy(kind, clean, gone):
    assert victims(job(clean, kind)) == gone


@pytest.mark.parametrize("condition", ["Running", "Restarting", "Suspended"])
def test_an_unfinished_job_keeps_every_pod(condition):
    assert (
        victims(
            job("All", condition=condition, spec={"runPolicy": {"cleanPodPolicy": "All", "suspend": True}})
        )
        == []
    )


@pytest.mark.parametrize(
    ("version", "kind", "gone"), [("v1", "MPIJob", PODS), ("v2beta1", "MPIJob", []), ("v1", "TFJob", [])]
)
def test_only_an_mpi_job_v1_has_the_policy_outside_its_run_policy(version, kind, gone):
    parent = job(kind=kind, spec={"cleanPodPolicy": "All"}, completionTime=objects.timestamp(NOW - HOUR))
    assert victims(parent | {"apiVersion": f"kubeflow.org/{version}"}) == gone


def test_the_default_is_for_jobs_that_say_nothing():
    rule = {"kubeflow": {"defaultCleanPodPolicy": "Running"}}
    assert victims(job(), rule) == PODS[:4]
    assert victims(job("None"), rule) == []


def test_mpi_jobs_older_field_yields_to_the_run_policy():
    assert victims(job(None, "MPIJob", spec={"cleanPodPolicy": "All"})) == PODS
    assert victims(job("None", "MPIJob", spec={"cleanPodPolicy": "All"})) == []


def test_what_the_policy_keeps_falls_through_but_a_misspelt_policy_holds():
    rules = policy(RULE, {"finished": {"after": 0}})
    kept, misspelt = job("None"), job("none")
    assert verdict(pod(phase="Failed", owner=kept), rules, kept).rule == "rule-1"
    assert verdict(pod(phase="Failed", owner=misspelt), rules, misspelt).cause is Cause.MALFORMED


@pytest.mark.parametrize(
    ("status", "due"), [({}, NOW + HOUR), ({"completionTime": objects.timestamp(NOW)}, NOW + 2 * HOUR)]
)
def test_the_wait_counts_from_the_jobs_end(status, due):
    parent = job("All", **status)
    assert verdict(pod(owner=parent), policy({"kubeflow": {"after": "2h"}}), parent).due == due


def service_write(parent, *others, rules=(RULE,), labels=None):
    labels = {REPLICA_INDEX: "0"} if labels is None else labels
    service = stored(objects.manifest("v1", "Service", "pod", "default", owner=parent, labels=labels))
    rules = policy(*rules)

    def ask(view):
        view.missing_sources += {REPLICA_SERVICES} - view.cluster.tables.keys()
        table = view.cluster.tables.get(REPLICA_SERVICES)
        return table and decide(table.records["default/pod"], view, rules, NOW)

    found = World(service, *others).ask(ask)
    assert (found.action is Action.DELETE) >= bool(found.write)
    return found.write


@pytest.mark.parametrize(
    ("clean", "write"), [("All", DELETE), ("Running", DELETE), ("None", None), ("all", None)]
)
def test_a_service_goes_once_its_pod_has(clean, write):
    parent = job(clean)
    going = stored(pod(owner=parent), deletionTimestamp=objects.timestamp(NOW))
    assert service_write(parent, parent) is write
    assert service_write(parent, parent, going) is write
    assert service_write(parent, parent, pod(owner=parent)) is None


def test_services_that_stay():
    parent, running = job("All"), job("All", condition="Running")
    assert service_write(running, running) is None
    assert service_write(running, parent) is None, "its job is not the finished one of the same name"
    assert service_write(parent, parent, labels={}) is None
    assert service_write(parent, parent, labels={REPLICA_INDEX: "0", "podsweep.io/keep": "1"}) is None
    assert service_write(parent, parent, rules=({"keep": {}}, RULE)) is None
    assert service_write(parent, parent, rules=(RULE | {"dryRun": True},)) is None
    assert service_write(parent, parent, rules=(RULE | {"namespaces": {"exclude": ["default"]}},)) is None
    assert service_write(parent, parent, rules=({"kubeflow": {"after": "2h"}},)) is None
