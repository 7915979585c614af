"""How the time to clear finished Jobs grows with their number."""

import time

from bench.stage import stage
from tests.support import jobs, objects
from tests.support.waiting import eventually

_POLICY = {"rules": [{"name": "old-runs", "jobs": {"after": "1s"}}]}
_COLLECTOR = ["garbagecollector"], "--kube-api-qps=1000", "--kube-api-burst=1000"


def _clear(scene, count):
    admin, namespace = scene.admin, scene.namespace()
    made = admin.create_all(jobs.job(f"run-{number}", namespace) for number in range(count))
    admin.create_all(
        objects.pod(job["metadata"]["name"], namespace, phase="Succeeded", owner=job) for job in made
    )
    with scene.plane.controller_manager(*_COLLECTOR):
        scene.settle()
        began = time.monotonic()
        run = scene.podsweep.start(_POLICY, "-n", namespace, "--qps", "0").wait_ready()
        while run.metric("podsweep_jobs_removed_total") < count:
            time.sleep(0.5)
        took = time.monotonic() - began
        eventually(lambda: scene.count(namespace) == 0, 600)
        collected = time.monotonic() - began
        cpu, memory = (
            run.metric(f"process_{name}") for name in ("cpu_seconds_total", "resident_memory_bytes")
        )
        run.stop()
    assert not admin.list(admin.collection("batch/v1", "Job", namespace))
    times = f"{took:.0f} s | {collected:.0f} s | {cpu:.1f} s | {cpu / count * 1000:.2f} ms"
    return f"| {count:,} | {times} | {memory / 2**20:.0f} MiB | {scene.count(namespace)} |"


def finished_jobs(_rounds):
    """Labels and deletes 2,000 and 20,000 finished Jobs, each with a pod, beside the garbage collector."""
    print("| Jobs | Jobs gone | Pods gone | podsweep's CPU | For each Job | Memory | Pods left |")
    print("|---:|---:|---:|---:|---:|---:|---:|")
    with stage() as scene:
        for count in (2_000, 20_000):
            print(_clear(scene, count), flush=True)
