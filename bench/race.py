"""podsweep and its peers take turns on one API server."""

import time
from statistics import median
from typing import NamedTuple

from bench import contenders
from bench.measure import cpu_seconds, memory_mib, seconds_until, table
from bench.stage import ordinary_pod, stage

# A rate limit shows within this long, and the slowest would need seven minutes to finish.
_LONGEST_DRAIN = 20


class Result(NamedTuple):
    first: float  # seconds from the start to the first removal
    first_cpu: float  # seconds by then, of the servers and the contender
    rate: float  # removals a second from then on
    peak: float  # MiB
    server_ms: float  # of kube-apiserver and etcd, for each removal
    own_ms: float


def _turn(on, start, count, linger, keys):
    namespace = on.namespace()
    on.fill(namespace, count, lambda number: ordinary_pod(number, namespace, phase="Failed", **keys))
    spent_before = on.server_cpu()
    with start(on, namespace) as process:
        first = seconds_until(lambda: on.count(namespace) < count, every=0.03)
        before, server, own, began = (
            on.count(namespace),
            on.server_cpu(),
            cpu_seconds(process.pid),
            time.monotonic(),
        )
        took = seconds_until(
            lambda: on.count(namespace) <= 1 or time.monotonic() > began + _LONGEST_DRAIN, every=0.05
        )
        removed = max(1, before - on.count(namespace))
        costs = [
            1000 * spent / removed for spent in (on.server_cpu() - server, cpu_seconds(process.pid) - own)
        ]
        # Memory counts once every running pod is cached.
        while linger and cpu_seconds(process.pid) + 0.05 < (time.sleep(2) or cpu_seconds(process.pid)):
            pass
        peak = memory_mib(process.pid)
    on.empty(namespace)
    return Result(first, server - spent_before + own, removed / took, peak, *costs)


def medians(on, entrants, rounds, count=2000, *, linger=False, **keys):
    """`keys` are those of the failed pods."""
    results = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, start in entrants.items():
            results[name].append(_turn(on, start, count, linger, keys))
    return {name: Result(*map(median, zip(*found, strict=True))) for name, found in results.items()}


def _print_drain(title, results, bases):
    headings = [
        "",
        "Pods a second",
        *(f"Ratio to {base}" for base in bases),
        "Server CPU, ms a pod",
        "Own CPU, ms a pod",
        "Peak MiB",
    ]
    rows = [
        [name, r.rate, *(r.rate / results[base].rate for base in bases), r.server_ms, r.own_ms, r.peak]
        for name, r in results.items()
    ]
    table(title, headings, rows)


def defaults(rounds):
    """Drain 2,000 failed pods, everyone at defaults."""
    peers = contenders.peers(lifted=False)
    with stage() as on:
        results = medians(on, {"podsweep": contenders.podsweep()} | peers, rounds)
    _print_drain(
        "Drain at defaults",
        results,
        ["kube-controller-manager", max(peers, key=lambda name: results[name].rate)],
    )


def lifted(rounds):
    """Drain 2,000 failed pods, rate limits lifted."""
    peers = contenders.peers(lifted=True)
    ours = {
        "podsweep, `labelOverdue: false`": contenders.podsweep("--qps", 0, labelOverdue=False),
        "podsweep, label then delete": contenders.podsweep("--qps", 0),
    }
    with stage() as on:
        results = medians(
            on,
            ours
            | peers
            | {
                "bare loop": contenders.bare_loop(),
                "bare loop, label then delete": contenders.bare_loop("--label"),
            },
            rounds,
        )
    _print_drain(
        "Drain with limits lifted", results, [max(peers, key=lambda name: results[name].rate), "bare loop"]
    )


def start(rounds):
    """Peak memory and the time to the first removal, with 20,000 running pods."""
    peers = contenders.peers(lifted=False)
    with stage() as on:
        running = on.namespace()
        on.fill(running, 20_000, lambda number: ordinary_pod(number, running))
        results = medians(on, {"podsweep": contenders.podsweep()} | peers, rounds, count=50, linger=True)
    leanest, quickest = (min(getattr(results[name], field) for name in peers) for field in ("peak", "first"))
    table(
        "Start beside 20,000 running pods",
        ["", "Peak MiB", "Ratio to the leanest peer", "First removal, s", "Ratio to the quickest peer"],
        [[name, r.peak, r.peak / leanest, r.first, r.first / quickest] for name, r in results.items()],
    )
