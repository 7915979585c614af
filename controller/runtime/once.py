"""`run --once`: waits until what is due is done and what is not is labelled."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import Any

from controller.kube.informer import Health
from controller.reconcile.hub import Hub
from controller.reconcile.pods import PodReconciler
from controller.reconcile.reconciler import Reconciler
from controller.report.logs import log
from controller.runtime.settings import Failure
from policies.records.pod import PODS

_TICK = 0.02
# How long to wait for a watch to recover, or for a retry to succeed, while nothing else moves.
_PATIENCE = 30.0


def _problems(hub: Hub, pods: PodReconciler, reconcilers: Sequence[Reconciler[Any]]) -> list[str]:
    problems = [
        feed.table.doubt[1]
        for feed, _, _ in hub.caches.watches.values()
        if feed.table.doubt and feed.state is not Health.ABSENT and not feed.source.optional
    ]
    for reconciler in reconcilers:
        if failed := reconciler.given_up or dict.fromkeys(
            reconciler.unsettled, "it did not go through in time"
        ):
            key, why = next(iter(failed.items()))
            problems.append(f"{len(failed)} write(s) to {reconciler.name} failed, such as for {key}: {why}")
    if pods.mislabelled:
        key, why = next(iter(pods.mislabelled.items()))
        problems.append(
            f"the label of {len(pods.mislabelled)} pod(s) could not be written, and --once has no other way "
            f"to time their wait, such as for {key}: {why}"
        )
    return problems


async def finish_once(
    hub: Hub,
    pods: PodReconciler,
    reconcilers: Sequence[Reconciler[Any]],
    progress: Callable[[int, int], None] | None,
) -> None:
    loop, position, moved = asyncio.get_running_loop(), None, 0.0
    while hub.caches.watches[PODS].feed.state is not Health.FORBIDDEN:
        await asyncio.sleep(_TICK)
        if progress:
            progress(pods.removed, pods.removed + len(pods.writing))
        idle = hub.lookups.idle and all(reconciler.idle for reconciler in reconcilers)
        waits = hub.caches.loading or not hub.gate.is_open or any(r.unsettled for r in reconcilers)
        if idle and not waits:
            break
        listed = sum(len(w.feed.table.records) for w in hub.caches.watches.values() if w.feed.table.doubt)
        if position != (pods.removed, listed) or not hub.gate.leading():
            position, moved = (pods.removed, listed), loop.time()
        elif idle and loop.time() - moved > _PATIENCE:
            break
    left = {state: pods.standings.in_state(state) for state in ("due", "labelled", "waiting", "held")}
    log(logging.INFO, "done", removed=pods.removed, **left)
    if problems := _problems(hub, pods, reconcilers):
        raise Failure("; ".join(problems))
