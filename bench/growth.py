"""Each rule kind and command at the usual size and at ten times that."""

import base64
import gzip
import time

import orjson

from bench.contenders import CRASH_LOOPS
from bench.measure import cpu_seconds, seconds_until, table
from bench.stage import ordinary_pod, pod_name, stage
from policies.records.workflow import NODE_ID
from tests.run.scene import EAGER, policy
from tests.support import objects

_LOOPING = {"waiting": "CrashLoopBackOff", "restarts": 20}
_UNLIMITED = {"evictions": {"total": 1_000_000}}


def _one_replica_set(_, namespace):
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "web",
        "uid": namespace,
        "controller": True,
    }
    return lambda number: ordinary_pod(number, namespace, phase="Failed", reason="Evicted", owner=owner)


def _steps(flow):
    return lambda number: objects.workflow_pod(flow, pod_name(number), heavy=True)


def _one_workflow(on, namespace):
    return _steps(
        on.admin.create(
            objects.workflow("flow", namespace, phase="Succeeded", strategy="OnPodCompletion", ended=1e9)
        )
    )


def _one_training_job(on, namespace):
    body = {
        "spec": {"runPolicy": {"cleanPodPolicy": "All"}},
        "status": {"conditions": [{"type": "Failed", "status": "True"}]},
    }
    job = on.admin.create(objects.manifest("kubeflow.org/v1", "PyTorchJob", "job", namespace, **body))
    return lambda number: ordinary_pod(number, namespace, phase="Succeeded", owner=job)


def _crash_loops(_, namespace):
    return lambda number: ordinary_pod(number, namespace, **_LOOPING)


def _gangs_of_ten(_, namespace):
    def member(number):
        pod = ordinary_pod(number, namespace)
        pod["metadata"]["labels"]["gang"] = f"gang-{number // 10}"
        return pod

    return member


_GANGS = {"gang": {"kinds": ["label"], "label": "gang", "minAvailable": 10}}
# Each with its pods, and how many of them are to be left; None for all.
_RULES = {
    "`finished`": (EAGER, _one_replica_set, 0),
    "`finished`, `keepAtMost: 10`, one owner": (
        {"finished": {"after": "7d", "keepAtMost": 10}},
        _one_replica_set,
        10,
    ),
    "`argo`, one workflow": ({"argo": {}}, _one_workflow, 0),
    "`kubeflow`, one job": ({"kubeflow": {}}, _one_training_job, 0),
    "`live`": (CRASH_LOOPS, _crash_loops, 0),
    "`gang`, healthy gangs of 10": (_GANGS, _gangs_of_ten, None),
}


def _seconds(on, *args):
    began = time.monotonic()
    on.podsweep.call(*args, timeout=900).check_returncode()
    return time.monotonic() - began


def _sweep(on, count, rule, builder, kept):
    namespace, file = on.namespace(), on.podsweep.policy_file(policy(rule, limits=_UNLIMITED))
    if rule is _GANGS:  # a copy would be in its original's gang
        on.admin.create_all(map(builder(on, namespace), range(count)))
    else:
        on.fill(namespace, count, builder(on, namespace))
    scope = ["--policy", file, "-n", namespace]
    times = [
        _seconds(on, *command, *scope)
        for command in (["plan"], ["explain", pod_name(0)], ["run", "--once", "--qps", 0])
    ]
    assert sum("deletionTimestamp" not in pod["metadata"] for pod in on.admin.pods(namespace)) == (
        count if kept is None else kept
    )
    on.empty(namespace)
    return times


def rules(_):
    """`plan`, `explain` and `run --once` under each rule kind, on 500 and 5,000 pods."""
    with stage() as on:
        rows = [
            [
                name,
                *(
                    f"{small:.1f}, {large:.1f}"
                    for small, large in zip(*(_sweep(on, n, *case) for n in (500, 5000)), strict=True)
                ),
            ]
            for name, case in _RULES.items()
        ]
    table("Seconds for 500 and for 5,000 pods", ["Rule", "`plan`", "`explain`", "`run --once --qps 0`"], rows)


def _one_by_one(on, count):
    namespace = on.namespace()
    flow = on.admin.create(objects.workflow("flow", namespace, strategy="OnPodCompletion"))
    on.fill(namespace, count, _steps(flow))
    assert on.admin.get(objects.pod(pod_name(count - 1), namespace))["metadata"]["annotations"][
        NODE_ID
    ] == pod_name(count - 1)
    run = on.podsweep.start(policy({"argo": {}}), "--qps", 0).wait_ready()
    with run.process:
        nodes = bytearray(b"{")
        for number in range(count):
            nodes += b'"%s":{"phase":"Succeeded"},' % pod_name(number).encode()
            packed = base64.b64encode(gzip.compress(nodes[:-1] + b"}", 1)).decode()
            on.admin.patch_status(flow, {"compressedNodes": packed})
        seconds_until(lambda: not on.count(namespace), every=0.2)
        reads = run.metric("rest_client_requests_total", method="GET")
        return [
            count,
            run.metric("podsweep_decisions_total") / count,
            reads / count,
            1000 * cpu_seconds(run.process.pid) / count,
        ]


def workflow(_):
    """One workflow that stores its steps' outcomes one by one."""
    with stage() as on:
        rows = [_one_by_one(on, count) for count in (1000, 10_000)]
    table(
        "One workflow, one update for each pod",
        ["Pods", "Decisions a pod", "Reads a pod", "CPU, ms a pod"],
        rows,
    )


def _dump(path, templates, count):
    with path.open("wb") as file:
        file.write(b'{"apiVersion": "v1", "kind": "List", "items": [')
        for number in range(count):
            text = templates[number % len(templates)]
            file.write(
                b"," * bool(number)
                + text.replace(pod_name(number % len(templates)).encode(), pod_name(number).encode())
            )
        file.write(b"]}")
    return path


def dumps(_):
    """The commands that need no cluster, on 10,000 and 100,000 pods."""
    with stage() as on:
        namespace = on.namespace()
        pods = on.admin.create_all(
            ordinary_pod(n, namespace, phase=("Failed", "Running")[n % 2]) for n in range(1000)
        )
        templates, file = (
            [orjson.dumps(pod) for pod in pods],
            on.podsweep.policy_file(policy(EAGER, CRASH_LOOPS)),
        )
        files = [_dump(on.plane.directory / f"{count}.json", templates, count) for count in (10_000, 100_000)]
        commands = {
            "`plan -f`": ["plan"],
            "`plan -f -o json`": ["plan", "-o", "json"],
            "`explain -f`": ["explain", f"{namespace}/{pod_name(0)}"],
        }
        rows = [
            [name, *(_seconds(on, *args, "--policy", file, "-f", dump) for dump in files)]
            for name, args in commands.items()
        ]
        table(
            f"Seconds on a JSON dump of {len(templates[0]) / 1000:.1f} kB pods",
            ["", "10,000 pods", "100,000 pods"],
            rows,
        )
        starts = {"`validate`": ["validate", file], "`schema`": ["schema"], "`--help`": ["--help"]}
        table(
            "Seconds without input", ["", ""], [[name, _seconds(on, *args)] for name, args in starts.items()]
        )
