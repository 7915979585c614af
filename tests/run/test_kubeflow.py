import pytest

from policies.records.kubeflow import REPLICA_INDEX
from tests.run.scene import EAGER, Scene, policy
from tests.support import objects
from tests.support.command import Podsweep
from tests.support.crds import crd
from tests.support.plane import ControlPlane
from tests.support.waiting import consistently, eventually

KUBEFLOW = policy({"kubeflow": {}})
REPLICA_KEYS = {
    "PyTorchJob": "pytorch",
    "TFJob": "tf",
    "XGBoostJob": "xgb",
    "PaddleJob": "paddle",
    "JAXJob": "jax",
    "MPIJob": "mpi",
}
PODS = {
    "pending": ("Pending", "Never"),
    "running": ("Running", "Never"),
    "evicted": ("Failed", "OnFailure"),
    "evicted-always": ("Failed", "Always"),
    "failed": ("Failed", "Never"),
    "succeeded": ("Succeeded", "OnFailure"),
}
LEFT = {
    "Running": {"failed", "succeeded"},
    "All": set(),
    "None": set(PODS),
    None: set(PODS),
    "running": set(PODS),
}


def status(condition, **more):
    return {
        "conditions": [{"type": condition, "status": "True", "lastTransitionTime": objects.timestamp()}],
        **more,
    }


def job(scene, name, clean, kind="PyTorchJob", condition="Succeeded", version="v1", **more):
    spec = {
        f"{REPLICA_KEYS[kind]}ReplicaSpecs": {},
        "runPolicy": {} if clean is None else {"cleanPodPolicy": clean},
    }
    return scene.create(f"kubeflow.org/{version}", kind, name, spec=spec, status=status(condition, **more))


def service(scene, name, owner):
    return scene.create(
        "v1", "Service", name, owner=owner, labels={REPLICA_INDEX: "0"}, spec={"clusterIP": "None"}
    )


def services(scene):
    return {
        s["metadata"]["name"] for s in scene.admin.list(scene.admin.collection("v1", "Service", scene.ns))
    }


def check_clean_pod_policies(scene, kind, **keys):
    expected = set()
    for number, (clean, left) in enumerate(LEFT.items()):
        owner = job(scene, f"job-{number}", clean, kind, **keys)
        for role, (phase, restart) in PODS.items():
            scene.pod(f"job-{number}-{role}", phase=phase, owner=owner, spec={"restartPolicy": restart})
            service(scene, f"job-{number}-{role}", owner)
        expected |= {f"job-{number}-{role}" for role in left}
    scene.once(KUBEFLOW)
    assert scene.names() == services(scene) == expected


@pytest.mark.parametrize("kind", REPLICA_KEYS)
def test_clean_pod_policy_decides_pods_and_their_services(scene, kind):
    check_clean_pod_policies(scene, kind)


def test_mpi_operators_jobs_are_finished_only_with_a_completion_time(tmp_path):
    with ControlPlane() as plane, Podsweep(plane, tmp_path) as podsweep:
        plane.admin.install_crds([crd("kubeflow.org", "MPIJob", "v2beta1")])
        plane.admin.create(objects.namespace("mpi"))
        scene = Scene(plane.admin, None, "mpi", podsweep)
        check_clean_pod_policies(scene, "MPIJob", version="v2beta1", completionTime=objects.timestamp())

        scene.pod(
            "worker", phase="Running", owner=job(scene, "evicted", "All", "MPIJob", "Failed", "v2beta1")
        )
        scene.once(KUBEFLOW)
        assert "worker" in scene.names()


def test_a_succeeded_worker_of_an_unfinished_job_is_touched_by_no_rule(scene):
    owner = job(scene, "job", "All", condition="Running")
    scene.pod("worker", phase="Succeeded", owner=owner)
    scene.pod("master", phase="Running", owner=owner)
    run = scene.start(policy({"kubeflow": {}}, EAGER, {"live": {"phases": ["Running"]}}))
    eventually(lambda: run.metric("podsweep_pods", state="waiting") == 1)
    consistently(lambda: not scene.entries())
    scene.admin.patch_status(owner, status("Succeeded"))
    scene.wait_for()


def test_a_service_whose_pod_is_already_gone_is_removed(scene):
    service(scene, "left-behind", job(scene, "over", "Running"))
    service(scene, "between-pods", job(scene, "running", "Running", condition="Running"))
    scene.once(KUBEFLOW)
    assert services(scene) == {"between-pods"}
    (delete,) = scene.audit.writes(namespace=scene.ns, resource="services")
    assert delete.body["preconditions"].keys() == {"uid", "resourceVersion"}


def test_a_job_recreated_under_its_name_keeps_its_new_pods_and_services(scene, proxy):
    old = job(scene, "job", "All")
    service(scene, "job-worker-0", old)
    run = scene.start(policy({"kubeflow": {}}, EAGER), kubeconfig=proxy.kubeconfig())
    eventually(lambda: not services(scene))

    with proxy.hold_events("/pytorchjobs"):
        scene.admin.delete(old)
        new = job(scene, "job", "All", condition="Running")
        service(scene, "job-worker-0", new), service(scene, "job-worker-1", new)
        scene.pod("job-worker-0", phase="Succeeded", owner=new)
        eventually(lambda: run.metric("podsweep_pods_held", reason="owner-not-done") == 1)
        consistently(lambda: len(services(scene)) == 2)
    consistently(lambda: len(services(scene)) == 2 and not scene.entries())
