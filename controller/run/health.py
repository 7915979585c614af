"""Whether the controller is alive and ready, and the gauges that say the same in detail."""

import asyncio
from collections import Counter
from collections.abc import Mapping

from controller.cache.watches import Watch
from controller.reconcile.writer import Writer
from controller.telemetry.metrics import Metrics
from policies.records.base import Record, Source
from policies.store.cluster import Cluster

# Every request has a deadline far below this, so a key in flight for longer means a loop is stuck.
_STUCK = 600.0


def stuck(metrics: Metrics) -> str | None:
    """A task that fails ends the process, so what is left to notice is one that hangs."""
    for name, queue in metrics.queues.items():
        # Storing a pod takes a request for each log, so it has no such bound.
        if name != "archive" and max(queue.in_flight_seconds(), default=0.0) > _STUCK:
            return f"a worker of the {name} queue is stuck"
    return None


def unready(cluster: Cluster, writer: Writer) -> str | None:
    """Other caches start on demand, and one in doubt holds only the pods that need it."""
    if doubt := cluster.pods.doubt:
        return doubt[1]
    if writer.counting:
        return "the widening brake is judging the policy"
    return None if writer.sees_policy else "the policy's ConfigMap is not being watched"


def export(metrics: Metrics, watches: Mapping[Source[Record], Watch], writer: Writer, name: str) -> None:
    clock = asyncio.get_running_loop().time
    metrics.sampled(
        "leader_election_master_status",
        "1 while this replica may write.",
        ["name"],
        lambda: [([name], writer.leading())],
    )
    # One kind can have several watches, which must make one series.
    metrics.tally(
        "podsweep_watches",
        "Watches by kind and state.",
        ["kind", "state"],
        lambda: Counter(
            (str(source.kind), watch.sink.state.name.lower()) for source, watch in watches.items()
        ),
    )

    def sizes() -> Counter[tuple[str, ...]]:
        totals = Counter[tuple[str, ...]]()
        for source, watch in watches.items():
            totals[str(source.kind),] += len(watch.sink.table.records)
        return totals

    def silences() -> dict[tuple[str, ...], float]:
        heard = (
            (watch.informer.heard, str(source.kind))
            for source, watch in watches.items()
            if watch.sink.table.served
        )
        return {(kind,): clock() - at for at, kind in sorted(heard, reverse=True)}

    metrics.tally("podsweep_cached_objects", "Objects in the cache.", ["kind"], sizes)
    metrics.sampled(
        "podsweep_watch_silence_seconds",
        "Since a watch last showed life.",
        ["kind"],
        lambda: silences().items(),
    )
