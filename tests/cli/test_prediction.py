"""`plan` predicts what `run --once` then does, on seeded random clusters and policies."""

import math
import random
import time

import orjson
import pytest

from policies.base.times import parse_time
from policies.records.kubeflow import REPLICA_INDEX
from policies.records.workflow import COMPLETED
from tests.run.scene import policy
from tests.support import objects

HOUR = 3600
# No due time falls near the present, so the moments between the two commands change nothing.
AGES = (HOUR, 5 * HOUR, 50 * HOUR)
WAITS = (0, "3h", "24h")
STRATEGIES = (None, "OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess")


def random_policy(rng):
    def finished():
        extra = [
            {},
            {"phases": ["Failed"]},
            {"reasons": ["Evicted", "OOMKilled"]},
        ]
        return {"finished": {"after": rng.choice(WAITS)} | rng.choice(extra)}

    def scope():
        return rng.choice(
            [
                {},
                {},
                {"selector": {"matchLabels": {"tier": "a"}}},
                {"ownerKinds": {"exclude": ["Job"]}},
                {"unprotect": ["bare"]},
                {"protect": ["activeOwner"]},
                {"notice": "2h"},
                {"dryRun": True},
            ]
        )

    general = [
        finished(),
        finished(),
        {"live": {"states": ["CrashLoopBackOff"], "after": rng.choice((0, 0, "1h"))}},
    ]
    rules = [{"argo": {"delay": "30m"}}, {"kubeflow": {}}, *(rule | scope() for rule in general)]
    rules.append({"selector": {"matchLabels": {"tier": "c"}}, "keep": {}})
    retention = {"after": rng.choice(WAITS)} | rng.choice(({"keepLast": 1}, {"keepAtMost": 2}))
    rules.append({"ownerKinds": {"include": ["ReplicationController"]}, "finished": retention})
    rng.shuffle(rules)
    return policy(*rules, labelOverdue=rng.random() < 0.5, limits={"evictions": {"total": 1000}})


def fill(scene, rng):
    now = time.time()

    def pods(prefix, count, make, phases=("Succeeded", "Failed", "Failed", "Running"), ages=AGES):
        for number in range(count):
            phase, labels = rng.choice(phases), {"tier": rng.choice("aabbc")}
            labels |= {"podsweep.io/keep": "true"} if rng.random() < 0.08 else {}
            state = {"reason": rng.choice((None, "Evicted", "OOMKilled"))} if phase == "Failed" else {}
            state |= {"waiting": "CrashLoopBackOff"} if phase == "Running" and rng.random() < 0.7 else {}
            yield make(
                f"{prefix}-{number}",
                phase=phase,
                labels=labels,
                ended=now - rng.choice(ages) - number,
                **state,
            )

    def owned(owner, **keys):
        return lambda name, **state: objects.pod(name, scene.ns, owner=owner, **keys, **state)

    manifests = [
        *pods("bare", 4, owned(None)),
        *pods("web", 10, owned(scene.replicas(10)), ("Failed", "Running")),
    ]
    ranked = scene.replica_set | {
        "apiVersion": "v1",
        "kind": "ReplicationController",
        "uid": f"{scene.ns}-rc",
    }
    manifests += pods("ranked", 5, owned(ranked), ("Failed",), [rng.choice(AGES)])
    manifests += pods("widget", 2, owned(scene.create("v1", "ConfigMap", "unknown-kind")))
    template = {"spec": objects.pod("job", phase="Failed", node=None)["spec"]}
    job = scene.create("batch/v1", "Job", "job", spec={"template": template})
    manifests += pods("counted", 4, owned(job))
    manifests += pods("uncounted", 1, owned(job, finalizers=["batch.kubernetes.io/job-tracking"]))
    for name in ("flow-a", "flow-b", "flow-c", "flow-d"):
        nodes = {f"{name}-{number}": rng.choice(("Succeeded", "Running")) for number in range(4)}
        phase = rng.choice(("Running", "Succeeded", "Failed", "gone"))
        flow = scene.workflow(
            name, phase=phase, strategy=rng.choice(STRATEGIES), nodes=nodes, ended=now - HOUR
        )
        manifests += pods(name, 4, lambda name, flow=flow, **state: objects.workflow_pod(flow, name, **state))
        if phase == "gone":
            scene.admin.delete(flow)
    for name in ("train-a", "train-b"):
        spec = {
            "pytorchReplicaSpecs": {},
            "runPolicy": {"cleanPodPolicy": rng.choice(("None", "Running", "All"))},
        }
        state = {
            "type": rng.choice(("Running", "Succeeded", "Failed")),
            "status": "True",
            "lastTransitionTime": objects.timestamp(now - HOUR),
        }
        train = scene.create("kubeflow.org/v1", "PyTorchJob", name, spec=spec, status={"conditions": [state]})
        manifests += pods(name, 3, owned(train))
        for number in range(4):
            scene.create(
                "v1",
                "Service",
                f"{name}-{number}",
                owner=train,
                labels={REPLICA_INDEX: "0"},
                spec={"clusterIP": "None"},
            )
    scene.admin.create_all(manifests)


def predicted(entry, at):
    if entry["action"] in ("keep", "label"):
        return entry["action"]
    return entry["action"] if parse_time(entry["due"]) <= at else f"mark {entry['rule']}"


def observed(scene, name, writes):
    if removal := {"delete", "evict"} & set(writes):
        return removal.pop()
    pod = scene.admin.get(f"/api/v1/namespaces/{scene.ns}/pods/{name}")
    if mark := scene.mark(pod):
        return f"mark {mark['rule']}"
    return "label" if pod["metadata"]["labels"].get(COMPLETED) == "true" else "keep"


@pytest.mark.parametrize("seed", range(8))
def test_plan_predicts_what_run_once_does(scene, seed):
    rng = random.Random(seed)
    rules = random_policy(rng)
    fill(scene, rng)
    result = scene.podsweep.call(
        "plan", "--policy", scene.podsweep.policy_file(rules), "-n", scene.ns, "-o", "json"
    )
    plan = orjson.loads(result.stdout)
    at = parse_time(plan["at"])
    pods = [pod | pod.get("then", {}) for pod in plan["pods"]]
    services = scene.admin.collection("v1", "Service", scene.ns)
    before = {each["metadata"]["name"] for each in scene.admin.list(services)}
    scene.once(rules)

    expected = {pod["name"]: predicted(pod, at) for pod in pods}
    assert {name: observed(scene, name, scene.writes(name)) for name in expected} == expected
    assert len(set(expected.values())) >= 3
    gone = before - {each["metadata"]["name"] for each in scene.admin.list(services)}
    assert gone == {each["name"] for each in plan["services"] if predicted(each, at) == "delete"}
    drift = math.ceil(time.time() - at) + 1
    for pod in pods:
        if expected[pod["name"]].startswith("mark"):
            mark = scene.mark(f"/api/v1/namespaces/{scene.ns}/pods/{pod['name']}")
            assert 0 <= parse_time(mark["delete-after"]) - parse_time(pod["due"]) <= drift
