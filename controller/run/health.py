"""Whether the controller is alive and ready, and the gauges that say the same in detail."""

import asyncio
from collections import Counter
from collections.abc import Mapping

from controller.cache.watches import Watch
from controller.kube.reflector import Health, Status
from controller.reconcile.writer import Writer
from controller.telemetry.metrics import Metrics
from policies.records.base import Record, Source
from policies.records.pod import PODS

# Every request has a deadline far below this, so a key in flight for longer means a loop is stuck.
_STUCK = 600.0


def stuck(metrics: Metrics) -> str | None:
    """A task that fails ends the process, so what is left to notice is one that hangs."""
    for name, queue in metrics.queues.items():
        # Storing a pod takes a request for each log, so it has no such bound.
        if name != "archive" and max(queue.in_flight_seconds(), default=0.0) > _STUCK:
            return f"a worker of the {name} queue is stuck"
    return None


def unready(watches: Mapping[Source[Record], Watch], writer: Writer) -> str | None:
    """A namespace that fails, like any other cache that is in doubt, holds only the pods that need it."""
    if PODS not in watches:
        return "it is starting"
    pods = watches[PODS].sink
    statuses = pods.namespaces.values()
    at_work = Status(Health.FRESH) in statuses and Status(Health.LOADING) not in statuses
    if (doubt := pods.table.doubt) and not at_work:
        return doubt[1]
    if writer.counting:
        return "the widening brake is judging the policy"
    return None if writer.sees_policy else "the policy's ConfigMap cannot be read"


def _kind(watch: Watch) -> str:
    """Pods can name any number of kinds, so those that the cluster is not known to have share a series."""
    source = watch.sink.source
    return "_other" if source.optional and not watch.informer.resource else str(source.kind)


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
            (_kind(watch), state.value) for watch in watches.values() for state in watch.sink.states
        ),
    )

    def sizes() -> Counter[tuple[str, ...]]:
        totals = Counter[tuple[str, ...]]()
        for watch in watches.values():
            totals[_kind(watch),] += len(watch.sink.table.records)
        return totals

    def silences() -> dict[tuple[str, ...], float]:
        heard = (
            (watch.informer.heard, _kind(watch)) for watch in watches.values() if watch.sink.table.served
        )
        return {(kind,): clock() - at for at, kind in sorted(heard, reverse=True)}

    metrics.tally("podsweep_cached_objects", "Objects in the cache.", ["kind"], sizes)
    metrics.sampled(
        "podsweep_watch_silence_seconds",
        "Since a watch last showed life.",
        ["kind"],
        lambda: silences().items(),
    )
