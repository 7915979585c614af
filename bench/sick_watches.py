"""What is hard to read, and what that costs everything else."""

import time
from contextlib import contextmanager
from functools import partial

from bench.measure import cpu_seconds, memory_mib, seconds_until, table, worst_stall
from bench.stage import ordinary_pod, pod_name, stage
from policies.records.compression import LARGEST
from tests.run.scene import EAGER, Scene, policy
from tests.run.test_reload import FromConfigMap
from tests.support import objects, sickness
from tests.support.proxy import Proxy

_ARGO = policy({"argo": {"delay": "1h"}})


@contextmanager
def _scene():
    with stage() as on:
        yield on, Scene(on.admin, None, on.namespace(), on.podsweep)


def _clear(on, namespace):
    """Seconds to create 300 due pods and see them go."""
    began = time.monotonic()
    on.admin.create_all(ordinary_pod(number, namespace, phase="Failed") for number in range(300))
    seconds_until(lambda: not on.count(namespace), 120)
    return time.monotonic() - began


def unwatchable(_rounds):
    """Due pods beside a kind whose conversion webhook is down."""
    with _scene() as (on, scene):
        run = scene.start(policy(EAGER), "-n", busy := on.namespace())
        alone = _clear(on, busy)
        scene.pod("of-build", owner=sickness.kind_without_its_webhook(on.admin, "example.com", scene.ns))
        seconds_until(lambda: run.metric("rest_client_requests_total", code="429"))
        table("300 due pods", ["Alone, s", "Beside a watch that answers 429, s"], [(alone, _clear(on, busy))])


def _large_pods(scene, keys_of):
    path = scene.admin.collection("v1", "Pod", scene.ns)
    for name in map(pod_name, range(1000)):
        scene.admin.send("POST", path, scene.manifest(name, **keys_of(name)))
    return policy({"live": {"phases": ["Running"], "after": "7d"}})


def _long_argument(_name):
    return {"spec": {"containers": [{"name": "main", "image": "app", "args": ["x" * 1_000_000]}]}}


def _all_labels(name):
    return {"labels": sickness.many_labels(name, 800_000)}


def _large_workflows(scene):
    def build(number):
        nodes = objects.workflow_nodes({f"flow-{number}-{10**9 + n}": "Succeeded" for n in range(2000)})
        status = {"nodes": {key: node | {"message": "x" * 265} for key, node in nodes.items()}}
        return objects.workflow(f"flow-{number}", scene.ns, strategy="OnPodCompletion", status=status)

    path = scene.admin.collection("argoproj.io/v1alpha1", "Workflow", scene.ns)
    for number in range(999):
        scene.admin.send("POST", path, build(number))
    scene.step(scene.admin.create(build(999)), "step")
    return _ARGO


def _first_list(scene, rules, cached):
    began = time.monotonic()
    run = scene.podsweep.start(rules).wait_ready()
    seconds_until(lambda: run.metric("podsweep_cached_objects") >= cached, every=0.5)
    return run, [time.monotonic() - began, memory_mib(run.process.pid), worst_stall(run)]


def bulky(_rounds):
    """Memory beside 1,000 objects that are as large as can be."""
    rows = []
    for name, fill in {
        "Pods of 1 MB": partial(_large_pods, keys_of=_long_argument),
        "Pods of 1 MB, all labels": partial(_large_pods, keys_of=_all_labels),
        "Running workflows of 800 kB": _large_workflows,
    }.items():
        with _scene() as (_, scene):
            rows.append([name, *_first_list(scene, fill(scene), 1000)[1]])
    table("1,000 large objects", ["", "First list, s", "Peak MiB", "Worst stall"], rows)


def compressed(_rounds):
    """Workflows whose compressed nodes are near the limit, and what they cost another namespace."""
    status = sickness.compressed_nodes(int(0.9 * LARGEST))
    with _scene() as (on, scene):
        flows = [scene.workflow(f"flow-{n}", strategy="OnPodCompletion", status=status) for n in range(40)]
        for flow in flows:
            scene.step(flow, flow["metadata"]["name"], node_id="step")
        run, (listed, _, _) = _first_list(scene, _ARGO, 80)
        seconds_until(lambda: run.metric("podsweep_pods", state="labelled") == 40, every=0.5)
        for flow in flows:
            on.admin.patch(flow, {"metadata": {"labels": {"updated": "true"}}})
        other = Scene(on.admin, None, on.namespace(), on.podsweep)
        step = other.step(other.workflow(strategy="OnPodCompletion", nodes={"step": "Succeeded"}), "step")
        elsewhere = seconds_until(lambda: other.mark(step))
        time.sleep(listed)
        table(
            "40 workflows whose nodes expand to nearly 64 MiB",
            ["All read, s", "A step elsewhere after 40 updates, s", "Peak MiB", "Worst stall"],
            [(listed, elsewhere, memory_mib(run.process.pid), worst_stall(run))],
        )


def unserved(_rounds):
    """Pods that name 1,000 owner kinds that the cluster does not serve."""

    def reading(when):
        requests, cpu = run.metric("rest_client_requests_total"), cpu_seconds(run.process.pid)
        time.sleep(10)
        series = sum(not line.startswith("#") for line in run.get("/metrics")[1].splitlines())
        rate = (run.metric("rest_client_requests_total") - requests) / 10
        return (
            when,
            rate,
            series,
            int(run.metric("podsweep_watches")),
            10 * (cpu_seconds(run.process.pid) - cpu),
        )

    with _scene() as (on, scene):
        run = scene.start(policy(EAGER))
        rows = [reading("Before")]
        on.admin.create_all(scene.manifest(pod_name(n), owner=sickness.made_up_owner(n)) for n in range(1000))
        seconds_until(lambda: run.metric("podsweep_pods_held", reason="owner-unknown") == 1000)
        rows.append(reading("With the pods"))
        on.empty(scene.ns)
        time.sleep(5)
        rows.append(reading("After"))
    table("1,000 kinds", ["", "Requests a second", "Series", "Watches", "% of a core"], rows)


def silent(rounds):
    """From a pause to the last write, when connections die without a word."""

    def last_write(on, proxy, *, reads_too):
        scene = Scene(on.admin, None, on.namespace(), on.podsweep)
        on.fill(scene.ns, 200, lambda number: ordinary_pod(number, scene.ns, phase="Failed"))
        source = FromConfigMap(scene, policy(EAGER), "--qps", 20, kubeconfig=proxy.kubeconfig())
        seconds_until(lambda: proxy.seen("DELETE", scene.ns))
        proxy.hold_events("/configmaps")
        if reads_too:
            proxy.stall("GET", "/configmaps/policy")
        paused = time.time()
        on.admin.patch(source.configmap, {"metadata": {"annotations": {"podsweep.io/paused": "true"}}})
        time.sleep(7)
        source.run.kill()
        proxy.clear()
        assert on.count(scene.ns), "the pods ran out"
        return max(each.received for each in proxy.seen(path=f"{scene.ns}/pods/")) - paused

    with stage() as on, Proxy(on.plane) as proxy:
        row = [max(last_write(on, proxy, reads_too=both) for _ in range(rounds)) for both in (False, True)]
    table("The last write after a pause, worst round", ["The watch is dead, s", "Reads hang too, s"], [row])
