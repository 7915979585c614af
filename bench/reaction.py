"""How soon podsweep acts: on a due time, an event, a policy edit, and the end of a leader."""

import threading
import time
from contextlib import closing, contextmanager, suppress
from socket import SHUT_RDWR
from statistics import median

import orjson

from bench.contenders import CRASH_LOOPS
from bench.measure import percentile, seconds_until, table
from bench.stage import ordinary_pod, pod_name, stage
from tests.run.scene import EAGER, policy
from tests.support import objects

_RATE, _PODS = 20, 300


@contextmanager
def removal_times(on, namespace):
    """When a watcher of its own learns of each removal."""
    times, path = {}, on.admin.collection("v1", "Pod", namespace)

    def watch(connection):
        for line in connection.getresponse():
            with suppress(ValueError):
                if (event := orjson.loads(line))["type"] == "DELETED":
                    times[event["object"]["metadata"]["name"]] = time.time()

    with closing(on.admin.connect(timeout=None)) as connection:
        connection.request("GET", f"{path}?watch=true&resourceVersion=0", headers=on.admin.headers)
        socket, thread = connection.sock, threading.Thread(target=watch, args=[connection], daemon=True)
        thread.start()
        yield times
        socket.shutdown(SHUT_RDWR)
        thread.join()


def _timed_pods(on, namespace):
    """Pods that come due 20 a second, starting soon."""
    ended = int(time.time()) + 7  # an end before the pod's creation would not be believed
    due = {pod_name(number): ended + 1 + number / _RATE for number in range(_PODS)}
    on.admin.create_all(
        ordinary_pod(
            number,
            namespace,
            phase="Failed",
            ended=ended,
            annotations={"podsweep.io/ttl": f"{at - ended:.3f}s"},
        )
        for number, at in enumerate(due.values())
    )
    return due


def failing_pods(on, namespace):
    """Pods that are due as they fail, 20 a second."""
    pods, due = on.admin.create_all(ordinary_pod(number, namespace) for number in range(_PODS)), {}
    for pod in pods:
        due[pod["metadata"]["name"]] = began = time.time()
        on.admin.patch_status(pod, objects.pod_status("Failed"))
        time.sleep(max(0, began + 1 / _RATE - time.time()))
    return due


def _lateness(on, make, backlog, flags):
    behind, namespace = on.namespace(), on.namespace()
    if backlog:
        on.fill(behind, backlog, lambda number: ordinary_pod(number, behind, phase="Failed"))
    run = on.podsweep.start(policy(EAGER, CRASH_LOOPS), *flags).wait_ready()
    with run.process, removal_times(on, namespace) as removed:
        due = make(on, namespace)
        seconds_until(lambda: len(removed) == len(due), every=0.2)
        assert not backlog or on.count(behind), "the backlog ran out too early to count"
    on.empty(behind)
    late = [1000 * (removed[name] - at) for name, at in due.items()]
    return [median(late), percentile(late, 0.99), max(late)]


def lateness(_):
    """From a pod's due time to its removal, at 20 a second."""
    cases = {
        "A timer ends": (_timed_pods, 0, []),
        "A pod fails; label, then delete": (failing_pods, 0, []),
        "A timer ends while a backlog drains": (_timed_pods, 5000, []),
        "The same with `--qps 0`": (_timed_pods, 15_000, ["--qps", 0]),
    }
    with stage() as on:
        table(
            "Lateness",
            ["", "Median, ms", "p99, ms", "Worst, ms"],
            [[name, *_lateness(on, *case)] for name, case in cases.items()],
        )


def _handover(on, end):
    """Until the standby has removed a pod that failed as the leader went."""
    namespace = on.namespace()
    flags = ["--leader-elect", "--state-namespace", namespace]
    leader = on.podsweep.start(policy(EAGER), *flags).wait_ready()
    seconds_until(lambda: leader.metric("leader_election_master_status"))
    with on.podsweep.start(policy(EAGER), *flags).wait_ready().process:
        began = time.monotonic()
        end(leader)
        on.admin.create(ordinary_pod(0, namespace, phase="Failed"))
        seconds_until(lambda: not on.count(namespace))
        return time.monotonic() - began


def _edit(on, *, configmap):
    """Until a pod that the old policy kept is gone."""
    namespace, header = on.namespace(), {"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy"}
    old, new = policy({"keep": {}}), policy(EAGER)
    data = [{"policy.yaml": orjson.dumps(header | rules).decode()} for rules in (old, new)]
    source = on.admin.create(objects.manifest("v1", "ConfigMap", "policy", namespace, data=data[0]))
    on.admin.create(ordinary_pod(0, namespace, phase="Failed"))
    run = (
        on.podsweep.start(None, "--policy-configmap", f"{namespace}/policy")
        if configmap
        else on.podsweep.start(old)
    )
    with run.wait_ready().process:
        on.admin.patch(source, {"data": data[1]}) if configmap else run.set_policy(new)
        return seconds_until(lambda: not on.count(namespace), every=0.005)


def failover(rounds):
    """A policy edit, and a change of leader."""
    cases = {
        "A ConfigMap edit": lambda on: _edit(on, configmap=True),
        "A file edit": lambda on: _edit(on, configmap=False),
        "SIGTERM to the leader": lambda on: _handover(on, lambda leader: leader.stop()),
        "`kill -9` of the leader": lambda on: _handover(on, lambda leader: leader.kill()),
    }
    with stage() as on:
        times = {name: [case(on) for _ in range(rounds)] for name, case in cases.items()}
    table(
        "Until a pod is removed after",
        ["", "Median, s", "Worst, s"],
        [[name, median(t), max(t)] for name, t in times.items()],
    )
