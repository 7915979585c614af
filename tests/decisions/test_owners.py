"""When each kind of owner is done with a finished pod."""

import pytest

from policies.base.causes import Cause
from policies.owners.job import TRACKING_FINALIZER
from policies.records.base import Kind
from policies.records.core import existence_of
from policies.spec.verdict import Action
from tests.decisions.world import World, owner, pod, policy, verdict
from tests.support import objects

EAGER = {"finished": {"after": 0}}


def condition(kind, status):
    return {"conditions": [{"type": kind, "status": status}]}


def goes(parent, rules=None, **keys):
    found = verdict(
        pod(phase="Succeeded", owner=parent, **keys), rules or policy(EAGER), *filter(None, [parent])
    )
    assert found.write is None or found.action is Action.DELETE
    return found.action is Action.DELETE


@pytest.mark.parametrize(
    ("api_version", "kind", "status", "done"),
    [
        *((("apps/v1", kind, None, True)) for kind in ("ReplicaSet", "DaemonSet", "StatefulSet")),
        ("v1", "ReplicationController", None, True),
        ("grove.io/v1alpha1", "PodClique", None, True),
        ("apps.kruise.io/v1beta1", "StatefulSet", None, False),
        ("tekton.dev/v1", "TaskRun", None, False),
        ("tekton.dev/v1", "TaskRun", condition("Succeeded", "Unknown"), False),
        ("tekton.dev/v1", "TaskRun", condition("Succeeded", "True"), True),
        ("tekton.dev/v1beta1", "TaskRun", condition("Succeeded", "False"), True),
        *(
            ("sparkoperator.k8s.io/v1beta2", "SparkApplication", {"applicationState": {"state": state}}, done)
            for state, done in [
                ("RUNNING", False),
                ("SUCCEEDING", False),
                ("FAILING", False),
                ("COMPLETED", True),
                ("FAILED", True),
            ]
        ),
        *(
            ("batch.volcano.sh/v1alpha1", "Job", {"state": {"phase": phase}}, done)
            for phase, done in [
                ("Completing", False),
                ("Aborted", False),
                ("Completed", True),
                ("Failed", True),
                ("Terminated", True),
            ]
        ),
        ("batch.volcano.sh/v1alpha1", "Job", {"state": "Completed"}, False),
        ("v1", "Pod", {"phase": "Running"}, False),
        ("v1", "Pod", {"phase": "Failed"}, True),
        ("kubeflow.org/v1", "TFJob", condition("Running", "True"), False),
        ("kubeflow.org/v1", "TFJob", condition("Suspended", "True"), False),
        ("kubeflow.org/v1", "TFJob", condition("Succeeded", "False"), False),
        ("kubeflow.org/v1", "MPIJob", condition("Failed", "True"), True),
        ("kubeflow.org/v2beta1", "MPIJob", condition("Failed", "True"), False),
        (
            "kubeflow.org/v2beta1",
            "MPIJob",
            condition("Failed", "True") | {"completionTime": objects.timestamp()},
            True,
        ),
        ("kubeflow.org/v1", "TFJob", {"conditions": "odd"}, False),
        ("argoproj.io/v1alpha1", "WorkflowArtifactGCTask", None, False),
    ],
)
def test_built_in_owners(api_version, kind, status, done):
    assert goes(owner(api_version, kind, status=status)) == done


def test_a_jobs_pod_waits_for_its_tracking_finalizer_alone():
    running = owner("batch/v1", "Job")
    assert not goes(running, finalizers=[TRACKING_FINALIZER])
    assert goes(running)


@pytest.mark.parametrize(
    ("manager", "status", "done"),
    [
        ("kubernetes.io/job-controller", None, True),
        ("kueue.x-k8s.io/multikueue", None, False),
        ("kueue.x-k8s.io/multikueue", condition("Complete", "True"), True),
    ],
)
def test_the_pod_of_a_job_under_another_controller_waits_for_the_jobs_end(manager, status, done):
    assert goes(owner("batch/v1", "Job", spec={"managedBy": manager}, status=status)) == done


@pytest.mark.parametrize("owners", [[], [{"selector": {"matchLabels": {"ci": "yes"}}, "doneWhen": "always"}]])
def test_a_pod_waits_for_kueues_finalizer(owners):
    rules = policy(EAGER | {"unprotect": ["bare"]}, owners=owners)
    assert not goes(None, rules, labels={"ci": "yes"}, finalizers=["kueue.x-k8s.io/managed"])
    assert goes(None, rules, labels={"ci": "yes"})


DEPLOYER = {"openshift.io/deployer-pod-for.name": "owner"}


def deployment(phase):
    return owner("v1", "ReplicationController", annotations={"openshift.io/deployment.phase": phase})


@pytest.mark.parametrize(
    ("parent", "labels", "done"),
    [
        *(
            (deployment(phase), DEPLOYER, phase in ("Complete", "Failed"))
            for phase in ("New", "Running", "Complete", "Failed")
        ),
        (owner("v1", "ReplicationController"), {}, False),
        (owner("apps/v1", "StatefulSet"), {}, False),
        (owner("batch/v1", "Job"), {}, False),
        (owner("batch/v1", "Job", status=condition("Failed", "True")), {}, True),
        (owner("v1", "Pod", status={"phase": "Failed"}), {}, True),
    ],
)
def test_an_owner_that_is_not_the_controller_is_not_taken_to_be_done(parent, labels, done):
    manifest = pod(phase="Succeeded", owner=objects.owner_ref(parent, controller=False), labels=labels)
    assert (verdict(manifest, policy(EAGER), parent).action is Action.DELETE) == done
    assert verdict(manifest, policy(EAGER)).action is Action.DELETE, "once it is gone"


@pytest.mark.parametrize(
    ("labels", "done"),
    [
        ({"spark-role": "driver"}, False),
        ({"spark-role": "driver", "already_checked": "True"}, True),
        ({"spark-role": "executor"}, True),
    ],
)
def test_airflows_spark_driver_outlasts_its_application(labels, done):
    status = {"applicationState": {"state": "COMPLETED"}}
    application = owner("sparkoperator.k8s.io/v1beta2", "SparkApplication", status=status)
    assert goes(application, labels={"spark_kubernetes_operator": "True"} | labels) == done


@pytest.mark.parametrize(("kind", "done"), [("Complete", True), ("Failed", True), ("FailureTarget", False)])
def test_active_owner_waits_for_the_job_to_end(kind, done):
    job = owner("batch/v1", "Job", status=condition(kind, "True"))
    assert goes(job, policy(EAGER | {"protect": ["activeOwner"]})) == done


@pytest.mark.parametrize(
    ("labels", "done"),
    [
        ({"kubernetes_pod_operator": "True"}, False),
        ({"kubernetes_pod_operator": "True", "already_checked": "True"}, True),
        ({"airflow-worker": "7"}, False),
        ({"airflow-worker": "7", "already_checked": "True"}, False),
        ({"airflow-worker": "7", "airflow_executor_done": "True"}, True),
    ],
)
@pytest.mark.parametrize("unprotect", [{}, {"unprotect": ["bare"]}])
def test_airflow_pods_are_not_bare_and_wait_for_airflows_label(labels, done, unprotect):
    assert goes(None, policy(EAGER | unprotect), labels=labels) == done


def test_an_unknown_owner_holds_and_says_what_to_add():
    build = owner("example.com/v1", "Build")
    found = verdict(pod(phase="Failed", owner=build), policy(EAGER), build)
    assert found.cause is Cause.OWNER_UNKNOWN
    assert "{group: example.com, kind: Build, doneWhen:" in found.reason


def test_an_unknown_owner_that_may_not_be_read_still_says_what_to_add():
    world = World()
    world.cluster.open(existence_of(Kind("example.com", "Build"))).doubt = Cause.UNREADABLE, "forbidden"
    found = world.decide(pod(phase="Failed", owner=owner("example.com/v1", "Build")), policy(EAGER))
    assert found.cause is Cause.OWNER_UNKNOWN


@pytest.mark.parametrize(
    "kind", [("example.com/v1", "Build"), ("tekton.dev/v1", "TaskRun"), ("kubeflow.org/v1", "TFJob")]
)
def test_an_owner_is_gone_only_once_the_server_has_said_so(kind):
    parent, world = owner(*kind), World(owner(*kind))
    manifest = pod(phase="Failed", owner=parent)
    assert world.decide(manifest, policy(EAGER)).action is Action.DELETE
    answers = world.cluster.looked_up[parent["metadata"]["uid"]]
    answers.update(dict.fromkeys(answers, "it exists"))
    assert world.decide(manifest, policy(EAGER)).action is Action.KEEP


def test_every_owner_must_be_done():
    run, manifest = owner("tekton.dev/v1", "TaskRun"), pod(phase="Failed")
    manifest["metadata"]["ownerReferences"].append(objects.owner_ref(run, controller=False))
    assert verdict(manifest, policy(EAGER), run).cause is Cause.OWNER_NOT_DONE


@pytest.mark.parametrize(
    ("when", "done"),
    [
        ("always", True),
        ({"conditions": [{"type": "Done"}]}, True),
        ({"conditions": [{"type": "Done", "status": ["False"]}]}, False),
        ({"field": "status.over", "values": ["true"]}, True),
        ({"field": "status.count", "values": ["3"]}, True),
        ({"field": "status.missing.deeper", "values": ["3"]}, False),
        ({"annotations": {"archived": "yes"}}, True),
        ({"annotations": {"archived": "no"}}, False),
        ({"podLabels": {"read": "yes"}}, True),
        ({"podLabels": {"read": "no"}}, False),
        ({"conditions": [{"type": "Done"}], "podLabels": {"read": "no"}}, False),
        ({"conditions": [{"type": "Done"}], "field": "status.count", "values": ["4"]}, False),
    ],
)
@pytest.mark.parametrize(("group", "kind"), [("example.com", "Build"), ("tekton.dev", "TaskRun")])
def test_an_owners_entry_teaches_a_kind_or_overrides_a_built_in_one(when, done, group, kind):
    status = condition("Done", "True") | {"over": True, "count": 3}
    parent = owner(f"{group}/v1", kind, annotations={"archived": "yes"}, status=status)
    rules = policy(EAGER, owners=[{"group": group, "kind": kind, "doneWhen": when}])
    assert goes(parent, rules, labels={"read": "yes"}) == done


@pytest.mark.parametrize(
    ("parent", "keys", "done"),
    [
        (None, {}, True),
        (owner("example.com/v1", "Build"), {}, True),
        (owner("batch/v1", "Job"), {"finalizers": [TRACKING_FINALIZER]}, False),
        (owner("kubeflow.org/v1", "TFJob"), {}, False),
        (owner("argoproj.io/v1alpha1", "Workflow"), {}, False),
    ],
)
def test_a_selector_entry_overrides_all_owners_but_argo_job_and_kubeflow(parent, keys, done):
    rules = policy(EAGER, owners=[{"selector": {"matchLabels": {"ci": "yes"}}, "doneWhen": "always"}])
    assert goes(parent, rules, labels={"ci": "yes"}, **keys) == done
