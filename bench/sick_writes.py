"""What one namespace's trouble costs the writes of the others."""

import time
from contextlib import ExitStack
from statistics import median

from bench.contenders import CRASH_LOOPS
from bench.measure import cpu_seconds, percentile, seconds_until, table
from bench.reaction import failing_pods, removal_times
from bench.stage import ordinary_pod, pod_name, stage
from tests.run.scene import EAGER, Scene, policy
from tests.support import objects
from tests.support.admission import DELETES, EVICTIONS, WRITES, small_priority_level, webhook

_LOOPING = {"phase": "Running", "waiting": "CrashLoopBackOff", "restarts": 200}


def _filled(on, count, **keys):
    namespace = on.namespace()
    on.fill(namespace, count, lambda number: ordinary_pod(number, namespace, **{"phase": "Failed"} | keys))
    return namespace


def _start(on, rules, *flags, **options):
    """With a state record of its own, so that no earlier run's policy or limits count."""
    return on.podsweep.start(rules, "--state-namespace", on.namespace(), *flags, **options).wait_ready()


def _drain_beside(on, count, rule):
    sick, well = [_filled(on, 500 // count) for _ in range(count)], _filled(on, 500)
    with ExitStack() as stack:
        if sick:
            stack.enter_context(webhook(on.plane, sick, rule, "hangs", timeout=10))
        with _start(on, policy(EAGER)).process:
            took = seconds_until(lambda: not on.count(well), every=0.1)
    for namespace in sick:
        on.empty(namespace)
    return took


def hanging(rounds):
    """Drain 500 pods beside namespaces whose admission webhook hangs."""
    cases = {
        "Alone": (0, None),
        "One namespace, every write": (1, WRITES),
        "One namespace, deletes only": (1, DELETES),
        "Ten namespaces, every write": (10, WRITES),
        "Ten namespaces, deletes only": (10, DELETES),
    }
    with stage() as on:
        times = {
            name: median(_drain_beside(on, *case) for _ in range(rounds)) for name, case in cases.items()
        }
    rows = [[name, took, took / times["Alone"]] for name, took in times.items()]
    table("500 pods beside a webhook that hangs", ["", "Seconds", "Ratio to alone"], rows)


def evicting(_):
    """Evictions elsewhere, while one namespace's eviction webhook answers 500."""
    with stage() as on:
        sick, well = _filled(on, 200, **_LOOPING), on.namespace()
        with webhook(on.plane, [sick], EVICTIONS, "fails") as calls:
            run = _start(on, policy(CRASH_LOOPS))
            seconds_until(lambda: len(calls) >= 30)
            on.admin.create_all(ordinary_pod(number, well, **_LOOPING) for number in range(60))
            time.sleep(20)
            evicted = int(run.metric("podsweep_pods_removed_total", namespace=well))
    table(
        "Beside an eviction webhook that fails", ["", ""], [["Of the minute's 30, made elsewhere", evicted]]
    )


def _lateness_beside_timers(on, count, keys):
    due = time.time() + 110
    ttl = {
        "ended": (ended := int(time.time()) + 20),
        "annotations": {"podsweep.io/ttl": f"{due - ended:.0f}s"},
    }
    crowded, well, rules = (
        on.namespace(),
        on.namespace(),
        policy(EAGER, CRASH_LOOPS, labelOverdue=False, **keys),
    )

    def label():
        flags = "--state-namespace", on.namespace(), "--policy", on.podsweep.policy_file(rules)
        on.podsweep.call("run", "--once", "--qps", 0, *flags).check_returncode()

    on.fill(crowded, count, lambda number: ordinary_pod(number, crowded, phase="Failed", **ttl), label)
    with _start(on, rules).process, removal_times(on, well) as removed:
        assert time.time() < due - 3, "the timers were set too late to count"
        time.sleep(due - 3 - time.time())
        failed = failing_pods(on, well)
        seconds_until(lambda: len(removed) == len(failed), every=0.2)
        assert 0 < on.count(crowded) < count
    on.empty(crowded)
    late = [1000 * (removed[name] - at) for name, at in failed.items()]
    return [median(late), percentile(late, 0.99), max(late)]


def timers(_):
    """Lateness elsewhere, as 20,000 timers fall due together in one namespace."""
    cases = {
        "Defaults": {},
        "50 deletions a second": {"limits": {"window": "1s", "deletions": {"total": 50}}},
    }
    with stage() as on:
        rows = [[name, *_lateness_beside_timers(on, 20_000, keys)] for name, keys in cases.items()]
    table("Lateness beside 20,000 timers", ["", "Median, ms", "p99, ms", "Worst, ms"], rows)


def _rate_when_rejected(on, namespace, kubeconfig, workers):
    with (run := _start(on, policy(EAGER), "--workers", workers, kubeconfig=kubeconfig)).process:
        before = on.count(namespace)
        took = seconds_until(lambda: on.count(namespace) < before - 60, every=0.05)
        rejected = run.metric("rest_client_requests_total", code="429") / run.metric("podsweep_writes_total")
    return 60 / took, 100 * rejected


def rejecting(rounds):
    """Drain through a small API Priority and Fairness level that rejects."""
    results = {workers: [] for workers in (32, 1, 2, 3, 4)}
    with stage() as on, small_priority_level(on.plane) as kubeconfig:
        for _ in range(rounds):
            for workers, found in results.items():
                namespace = _filled(on, 300)
                # Each write holds its seat for 100 ms, so that seats set the pace, and not the cores.
                with webhook(on.plane, [namespace], WRITES, "dawdles"):
                    found.append(_rate_when_rejected(on, namespace, kubeconfig, workers))
                on.empty(namespace)
    medians = {workers: [*map(median, zip(*found, strict=True))] for workers, found in results.items()}
    best = max(rate for workers, (rate, _) in medians.items() if workers != 32)
    table(
        "A priority level that rejects",
        ["`--workers`", "Pods a second", "Ratio to the best small setting", "Rejected, %"],
        [[workers, rate, rate / best, share] for workers, (rate, share) in medians.items()],
    )


def _cost_of_updates(on, run, pod, held, statuses):
    """CPU seconds and decisions, once its siblings are all `held`, as (reason, count)."""
    seconds_until(lambda: run.metric("podsweep_pods_held", reason=held[0]) >= held[1], every=0.5)
    seconds_until(lambda: not run.metric("workqueue_depth"), every=0.5)
    before, decided = cpu_seconds(run.process.pid), run.metric("podsweep_decisions_total")
    for status in statuses:
        on.admin.patch_status(pod, status)
        time.sleep(0.01)
    time.sleep(1)
    return cpu_seconds(run.process.pid) - before, int(run.metric("podsweep_decisions_total") - decided)


def _updates_among(on, count):
    namespace = on.namespace()
    owner = objects.owner_ref(Scene(on.admin, None, namespace, None).replicas(count))
    rules = policy({"live": {"age": "1s"}}, limits={"evictions": {"total": 0}})

    def label():
        time.sleep(2)
        flags = "--state-namespace", on.namespace(), "--policy", on.podsweep.policy_file(rules)
        on.podsweep.call("run", "--once", "--qps", 0, *flags).check_returncode()

    on.fill(namespace, count, lambda number: ordinary_pod(number, namespace, owner=owner), label)
    pod = objects.manifest("v1", "Pod", pod_name(0), namespace)
    on.admin.patch_status(pod, objects.pod_status(ready=False))
    with (run := _start(on, rules)).process:
        restarts = (objects.pod_status(ready=False, restarts=number) for number in range(1, 301))
        unready = _cost_of_updates(on, run, pod, ("pacing", count - 1), restarts)
        on.admin.patch_status(pod, objects.pod_status())
        flaps = (objects.pod_status(ready=number % 2 == 1) for number in range(300))
        flapping = _cost_of_updates(on, run, pod, ("limit", count), flaps)
    on.empty(namespace)
    return [count, *unready, *flapping]


def replicas(_):
    """300 updates to one ReplicaSet whose pods are all over age."""
    with stage() as on:
        rows = [_updates_among(on, count) for count in (300, 3000, 10_000)]
    table(
        "300 updates to one ReplicaSet",
        ["Replicas", "An unready pod: CPU, s", "Decisions", "A flapping pod: CPU, s", "Decisions"],
        rows,
    )
