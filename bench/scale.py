"""The largest supported cluster, and a long run."""

import time

from bench.contenders import CRASH_LOOPS
from bench.measure import cpu_seconds, memory_mib, seconds_until, table, worst_stall
from bench.stage import ordinary_pod, pod_name, stage
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.proxy import Proxy

WAITING, RUNNING = 100_000, 50_000
_RULES = ({"finished": {"after": "7d"}}, CRASH_LOOPS)


def _timed(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def judged(run):
    if run.get("/readyz")[0] != 200:
        return False
    return not run.metric("workqueue_depth") and run.metric("podsweep_pods", state="labelled") == WAITING


def fill_largest(on, rules):
    waiting, running = on.namespace(), on.namespace()

    def label():
        on.podsweep.call(
            "run", "--once", "--qps", 0, "--policy", on.podsweep.policy_file(rules)
        ).check_returncode()

    on.fill(waiting, WAITING, lambda number: ordinary_pod(number, waiting, phase="Failed"), label)
    on.fill(running, RUNNING, lambda number: ordinary_pod(number, running))


def _idle(run):
    def writes():
        return run.metric("podsweep_writes_total")

    written, cpu = writes(), cpu_seconds(run.process.pid)
    time.sleep(60)
    return (
        f"{100 * (cpu_seconds(run.process.pid) - cpu) / 60:.2f}% of a core, {writes() - written:.0f} writes"
    )


def _reload(run):
    decided = run.metric("podsweep_decisions_total")
    run.set_policy(policy(*_RULES, {"live": {"states": ["ImagePullBackOff"]}}))
    seconds_until(lambda: run.metric("podsweep_decisions_total") >= decided + WAITING + RUNNING, every=0.1)


def _count(run):
    """An edit that brings every waiting pod forward, so that each is decided under both policies."""
    run.set_policy(policy({"finished": {"after": "1s"}}, CRASH_LOOPS))
    seconds_until(lambda: run.metric("podsweep_brake", brake="widening"), every=0.1)


def _relist(run, proxy):
    proxy.answer(410, "GET", "/pods", watch=True, times=1)
    proxy.close_watches("/pods")
    seconds_until(lambda: run.get("/readyz")[0] == 503)
    seconds_until(lambda: run.get("/readyz")[0] == 200, every=0.2)


def largest(_):
    """150,000 pods, of which 100,000 wait on a timer."""
    with stage() as on, Proxy(on.plane) as proxy:
        fill_largest(on, rules := policy(*_RULES))
        run = on.podsweep.start(rules, "--leader-elect", kubeconfig=proxy.kubeconfig())
        rows = [
            [
                "Start, until all are decided, s",
                seconds_until(lambda: judged(run), every=0.5),
            ]
        ]
        rows.append(["Peak memory by then, MiB", memory_mib(run.process.pid)])
        rows.append(["Idle for a minute", _idle(run)])
        rows.append(["`/metrics`, ms", 1000 * _timed(lambda: run.get("/metrics"))])
        rows.append(["Reload, until all are decided again, s", _timed(lambda: _reload(run))])
        rows.append(["Relist, s", _timed(lambda: _relist(run, proxy))])
        rows.append(["A widening edit, until it is counted, s", _timed(lambda: _count(run))])
        rows.append(["Peak memory after these, MiB", memory_mib(run.process.pid)])
        rows.append(["Longest stall of the event loop", worst_stall(run)])
        renewals = [request.received for request in proxy.seen("PUT", "/leases")]
        rows.append(
            [
                "Longest gap between lease renewals (10 s loses it), s",
                max(map(float.__sub__, renewals[1:], renewals)),
            ]
        )
        table("150,000 pods", ["", ""], rows)


def churn(_, minutes=30):
    """Pods and workflows come and go for 30 minutes, at 40 pods a second."""
    with stage() as on:
        namespace = on.namespace()
        run = on.podsweep.start(
            policy({"argo": {}}, {"finished": {"after": "20s", "keepAtMost": 5}}, CRASH_LOOPS, EAGER)
        ).wait_ready()
        began, made, flows, rows = time.monotonic(), 0, [], []
        for mark in range(5, minutes + 1, 5):
            while (tick := time.monotonic()) < began + 60 * mark:
                names = [pod_name(made + n) for n in range(10)]
                nodes = dict.fromkeys(names, "Succeeded")
                flows.append(
                    on.admin.create(
                        objects.workflow(names[0], namespace, strategy="OnPodCompletion", nodes=nodes)
                    )
                )
                owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": names[0], "uid": names[0]}
                pods = [objects.workflow_pod(flows[-1], name, heavy=True) for name in names]
                pods += (
                    ordinary_pod(made + n, namespace, phase="Failed", owner=owner, ended=None)
                    for n in range(10, 20)
                )
                on.admin.create_all(pods, threads=2)
                made += len(pods)
                if len(flows) > 60:
                    on.admin.delete(flows.pop(0))
                time.sleep(max(0, tick + 0.5 - time.monotonic()))
            rows.append(
                [
                    mark,
                    made,
                    int(run.metric("podsweep_pods_removed_total")),
                    memory_mib(run.process.pid, "VmRSS"),
                ]
            )
        table("Churn", ["Minute", "Pods made", "Pods removed", "MiB"], rows)
