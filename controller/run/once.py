"""`run --once`: waits until what is due is done and what is not is labelled."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from controller.archive.archiver import Archiver
from controller.cache.cache import Cache
from controller.cache.watches import Watches
from controller.kube.reflector import Health
from controller.logs import log
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.writer import Writer
from controller.settings import Failure
from controller.telemetry.reporters import PodReporter
from policies.formats.policy.dump import approval
from policies.records.pod import PODS

_TICK = 0.02
# How long to wait for a watch to recover, or for a retry to succeed, while nothing else moves.
_PATIENCE = 30.0


def _unreadable(watches: Watches) -> Iterator[str]:
    for sink, _, _ in watches.running.values():
        if sink.table.doubt and sink.state is not Health.ABSENT and not sink.source.optional:
            yield sink.table.doubt[1]


async def finish_once(
    cache: Cache,
    writer: Writer,
    reconcilers: Sequence[Reconciler[Any]],
    pods: PodReporter,
    archiver: Archiver | None,
    progress: Callable[[int, int], None] | None,
) -> None:
    """The first reconciler is that of pods."""
    loop, watches, position, moved = asyncio.get_running_loop(), cache.watches, None, 0.0
    while set(watches.running[PODS].sink.states) != {Health.FORBIDDEN}:
        await asyncio.sleep(_TICK)
        if progress:
            progress(pods.removals, pods.removals + len(reconcilers[0].writing))
        idle = cache.lookups.idle and all(reconciler.idle for reconciler in reconcilers)
        idle = idle and not cache.heartbeats.under_way and (archiver is None or archiver.idle)
        waits = (
            watches.loading
            or cache.cluster.uncounted
            or not writer.may_write()
            or any(each.unsettled for each in reconcilers)
        )
        if idle and not waits:
            break
        listed = sum(len(table.records) for table in cache.cluster.tables.values() if table.doubt)
        if position != (pods.removals, listed) or not writer.leading():
            position, moved = (pods.removals, listed), loop.time()
        elif idle and loop.time() - moved > _PATIENCE:
            break
    left = {state: pods.counts.in_state(state) for state in ("due", "labelled", "waiting", "held")}
    log(logging.INFO, "done", removed=pods.removals, **left)
    braked = []
    if why := cache.cluster.widening:
        braked.append(
            f"the widening brake holds: {why}; revert the edit, or add `{approval(writer.active.policy)}`"
        )
    elif writer.counting or cache.cluster.uncounted:
        braked.append("the widening brake could not count what the policy removes")
    if problems := [
        *braked,
        *_unreadable(watches),
        *(why for each in reconcilers for why in each.failures()),
        *(archiver.failures() if archiver else ()),
    ]:
        raise Failure("; ".join(problems))
