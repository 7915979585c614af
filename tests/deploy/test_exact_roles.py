"""Each rule alone on a real API server, under the roles that `podsweep rbac` prints for it and no others."""

from collections.abc import Callable
from typing import NamedTuple

import pytest

from policies.gangs.kinds import ADAPTERS
from policies.owners.builtin import BUILT_IN
from policies.owners.guard import FIXED
from policies.owners.openshift import DEPLOYER_FOR
from policies.rules.registry import RULE_KINDS
from tests.deploy import every_rule
from tests.deploy.chart import policy_text
from tests.deploy.test_wider_powers import WIDER
from tests.gangs.workloads import UNSCHEDULED, WORKLOAD_1, Grove, Trio, add_pod, ten_pods
from tests.run.scene import EAGER
from tests.support import objects
from tests.support.waiting import eventually


class Case(NamedTuple):
    rules: list[dict]
    # Makes the objects, and returns the names of the pods that are to go.
    prepare: Callable
    uses_all: bool = False  # whether these objects call for every resource that is granted


def kept(scene, running):
    scene.pod("failed")
    eventually(lambda: running.metric("podsweep_pods_held", rule="rule-0"))
    return set()


def of_every_owner(scene, running):
    """Owners that are gone are listed, watched and then read singly."""
    asked = {*FIXED, *((e.group, e.kind) for e in BUILT_IN if e.kind and e.done_when != "always")}
    names = set()
    for number, (group, kind) in enumerate(sorted(asked)):
        name = f"orphan-{number}"
        version = f"{group}/v1".removeprefix("/")
        scene.pod(name, owner={"apiVersion": version, "kind": kind, "name": "gone", "uid": scene.ns + name})
        names.add(name)
    scene.pod("batch", owner=scene.create("example.com/v1", "Batch", "batch", status=every_rule.DONE))
    done = {"openshift.io/deployment.phase": "Complete"}
    spec = scene.replica_spec(0, {"app": "web"}) | {"selector": {"app": "web"}}
    rollout = scene.create("v1", "ReplicationController", "web-1", annotations=done, spec=spec)
    scene.pod("deployer", owner=objects.owner_ref(rollout, controller=False), labels={DEPLOYER_FOR: "web-1"})
    return names | {"batch", "deployer"}


def of_a_job(scene, running):
    template = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app"}]}}
    scene.admin.create(objects.node(scene.ns))
    scene.pod("job", owner=scene.create("batch/v1", "Job", "job", spec={"template": template}), node=scene.ns)
    return {"job"}


def protected(scene, running):
    every_rule.live_pods(scene)
    return {"old"}


def of_a_workflow(scene, running):
    every_rule.workflow_step(scene)
    return {"step"}


def of_a_training_job(scene, running):
    every_rule.training_replica(scene)
    return {"worker"}


def _await_health(running):
    eventually(lambda: running.metric("podsweep_gangs", state="Armed"))
    # The gauge is ahead of the record, and health counts only once that is stored.
    eventually(lambda: running.metric("podsweep_paused") or any(e["msg"] == "record" for e in running.logs()))


def grove_gang(scene, running):
    gang = Grove(scene.admin, scene.ns, ten_pods(WORKLOAD_1))
    _await_health(running)
    gang.replace(gang.pods("a")[:1])
    return scene.names()


def trio(kind):
    """A loose gang's owner is read only while a pod is missing."""

    def prepare(scene, running):
        gang = Trio(scene.admin, scene.ns, kind)
        _await_health(running)
        scene.admin.delete(gang.first[2])
        if not ADAPTERS[kind].loose:
            gang.add(2, UNSCHEDULED)
        return scene.names()

    return prepare


def _short_gang(scene, running, *owners):
    pods = [add_pod(scene.admin, scene.ns, "member", owner=each, labels={"gang": "a"}) for each in owners]
    _await_health(running)
    scene.admin.delete(pods[0])


def gang_of_a_listed_kind(scene, running):
    _short_gang(scene, running, *[scene.create("example.com/v1", "Batch", "batch", spec={"replicas": 3})] * 3)
    return scene.names()


def gang_partly_out_of_scope(scene, running):
    workers, launcher = scene.replicas(2), scene.create("kubeflow.org/v1", "MPIJob", "launcher", spec={})
    _short_gang(scene, running, workers, workers, launcher)
    eventually(lambda: running.metric("podsweep_gangs_stuck"))
    return set()


def gang(kind, **keys):
    labelled = {"label": "gang", "minAvailable": 3} if kind == "label" else {}
    return {"gang": {"kinds": [kind], "after": "1s", "stableFor": "1s"} | labelled} | keys


OF_REPLICA_SETS = {"ownerKinds": {"include": ["ReplicaSet"]}}
ANYWHERE = {"matchExpressions": [{"key": "absent", "operator": "DoesNotExist"}]}
CASES = {
    "keep": Case([{"keep": {}, "namespaceSelector": ANYWHERE}], kept, uses_all=True),
    "finished": Case([EAGER], of_every_owner, uses_all=True),
    "job": Case([EAGER | {"ownerKinds": {"include": ["Job"]}, "nodeSelector": ANYWHERE}], of_a_job, True),
    "live": Case([every_rule.LIVE | OF_REPLICA_SETS], protected, uses_all=True),
    "argo": Case([{"argo": {"delay": 0}}], of_a_workflow, uses_all=True),
    "kubeflow": Case([{"kubeflow": {}, "ownerKinds": {"include": ["PyTorchJob"]}}], of_a_training_job, True),
    "grove": Case([gang("grove", ownerKinds={"include": ["PodClique"]})], grove_gang, uses_all=True),
    **{kind: Case([gang(kind)], trio(kind)) for kind in Trio.KINDS},
    "listed-kind": Case([gang("label", unprotect=["activeOwner"])], gang_of_a_listed_kind),
    "out-of-scope": Case([gang("label", **OF_REPLICA_SETS)], gang_partly_out_of_scope),
}


def test_there_is_a_case_for_every_kind_of_rule_and_of_gang():
    rules = [*(rule for case in CASES.values() for rule in case.rules), *WIDER]
    assert {key for rule in rules for key in rule} >= RULE_KINDS.keys()
    assert CASES.keys() >= ADAPTERS.keys()


def _spared(running):
    """How many pods a dry run would have removed."""
    lines = [line for line in running.logs() if line.get("result") == "dry-run"]
    pods = {line["pod"] for line in lines if line["msg"] in ("delete", "evict") and "pod" in line}
    return max([len(pods), *(line["victims"] for line in lines if line["msg"] == "terminate")])


@pytest.mark.parametrize("mode", ["cluster-wide", "namespaced", "dry-run"])
@pytest.mark.parametrize("name", CASES)
def test_a_rule_does_its_work_under_exactly_its_roles(release, scene, name, mode):
    case, enforce = CASES[name], mode != "dry-run"
    policy = policy_text(*case.rules, namespaces={"include": [scene.ns]}, owners=[every_rule.BATCH])
    roles = release.install_exact(policy, enforce=enforce, namespaces=[scene.ns] * (mode != "cluster-wide"))
    running = release.start()
    going = case.prepare(scene, running)
    if enforce:
        eventually(lambda: not going & scene.names())
        eventually(lambda: not going or scene.events())
        eventually(lambda: not scene.admin.list(scene.admin.collection("v1", "Service", scene.ns)))
    else:
        eventually(lambda: _spared(running) == len(going))
        assert scene.names() >= going
    assert running.stop() == 0

    if case.uses_all:
        used = {"/".join(filter(None, (e.resource, e.subresource))) for e in release.requests()}
        # Events beside the policy tell only of one that is refused.
        beside_pods = (role for role in roles if role["metadata"].get("namespace") != release.namespace)
        granted = {
            each for role in beside_pods for rule in role.get("rules", ()) for each in rule["resources"]
        }
        assert granted - used == set()
    release.check()
    assert [entry.uri for entry in release.requests(code=403)] == []
