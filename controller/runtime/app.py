"""`podsweep run`: puts the parts together, and takes them apart in the right order."""

import asyncio
import contextlib
import gc
import logging
import os
import secrets
import signal
import socket
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from controller.kube.client import Client, connect
from controller.kube.errors import KubeError
from controller.kube.lease import Elector
from controller.reconcile.gangs import GangReconciler
from controller.reconcile.hub import Hub
from controller.reconcile.pods import PodReconciler
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.services import ServiceReconciler
from controller.report import health
from controller.report.events import Events
from controller.report.logs import log, logger
from controller.report.metrics import Metrics
from controller.runtime.once import finish_once
from controller.runtime.permissions import Permission, missing, pod_permissions
from controller.runtime.policy_source import Fetched, read_policy_bytes
from controller.runtime.reload import Reloader, activate
from controller.runtime.settings import Failure, Settings
from policies.file.errors import InputError
from policies.file.load import load_policy
from policies.file.schema import Policy

Progress = Callable[[int, int], None]

# Together well within the 30 s that a pod has to stop.
_DRAIN = 10.0
_FLUSH = 3.0
# Their message says all. Any other error is a fault in podsweep.
_EXPECTED = (Failure, KubeError, InputError)


async def _first_policy(settings: Settings, client: Client | None) -> tuple[Fetched, Policy]:
    fetched = await read_policy_bytes(settings.policy, client)
    return fetched, load_policy(fetched.data, str(settings.policy))


async def _require_permissions(hub: Hub) -> None:
    settings, active = hub.settings, hub.active
    needed = list(pod_permissions(active.policy, settings.namespaces, writes=not active.rehearsing))
    if not isinstance(settings.policy, Path):
        needed += (Permission(verb, "configmaps", "", *settings.policy) for verb in ("list", "watch"))
    if lacking := await missing(hub.client, needed):
        raise Failure(
            f"missing permission to {', '.join(map(str, lacking))}; `podsweep check` lists all that is needed"
        )


class _Controller:
    def __init__(self, hub: Hub, tasks: asyncio.TaskGroup, identity: str) -> None:
        self._hub, self._tasks, self._identity = hub, tasks, identity
        self._background: list[asyncio.Task[None]] = []
        self._pods = PodReconciler(hub)
        self._reconcilers: list[Reconciler[Any]] = [self._pods, ServiceReconciler(hub), GangReconciler(hub)]

    async def run(self, first: Fetched, progress: Progress | None) -> None:
        """Until `--once` is done, or the task is cancelled."""
        hub = self._hub
        elector = self._elect() if hub.settings.leader_elect else None
        health.export(hub)
        reloader = Reloader(hub, self._reconcilers, first)
        self._spawn(reloader.follow(), "policy")
        self._spawn(reloader.drop_unread_watches(), "unread-watches")
        self._spawn(hub.lookups.run(), "owner-lookups")
        self._spawn(hub.events.run(), "events")
        self._spawn(hub.metrics.measure_loop_lag(), "loop-lag")
        workers = [self._spawn(reconciler.run(), reconciler.name) for reconciler in self._reconcilers]
        try:
            await (
                finish_once(hub, self._pods, self._reconcilers, progress)
                if hub.settings.once
                else asyncio.Future()
            )
        finally:
            await self._stop(workers, elector)

    def _spawn(self, job: Coroutine[None, None, None], name: str) -> asyncio.Task[None]:
        self._background.append(self._tasks.create_task(job, name=name))
        return self._background[-1]

    def _elect(self) -> Elector:
        hub = self._hub
        elector = Elector(
            hub.client, hub.state_namespace, hub.settings.name, self._identity, lambda _: hub.gate.changed()
        )
        hub.gate.leading = elector.leading
        self._spawn(elector.run(), "lease")
        return elector

    async def _stop(self, workers: list[asyncio.Task[None]], elector: Elector | None) -> None:
        """No write starts, those under way end, and only then does another replica get the lease."""
        self._hub.gate.stopping = True
        for reconciler in self._reconcilers:
            reconciler.shut_down()
        await asyncio.wait(workers, timeout=_DRAIN)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._hub.events.flush(), _FLUSH)
        self._hub.caches.close()
        for task in self._background:
            task.cancel()
        await asyncio.wait(self._background)
        if elector:
            await elector.release()


async def _serve(hub: Hub, stack: contextlib.AsyncExitStack) -> None:
    if address := hub.settings.listen:
        from controller.report.http import serve  # the server half of aiohttp is not needed otherwise

        try:
            server = serve(
                address, hub.metrics.registry, lambda: health.stuck(hub), lambda: health.unready(hub)
            )
            await stack.enter_async_context(server)
        except OSError as error:
            raise Failure(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error


async def _run(settings: Settings, progress: Progress | None) -> None:
    # A bad file is told before any cluster is asked for.
    loaded = await _first_policy(settings, None) if isinstance(settings.policy, Path) else None
    metrics = Metrics()
    identity = f"{os.environ.get('POD_NAME') or socket.gethostname()}_{secrets.token_hex(4)}"
    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(
            connect(settings.kubeconfig, settings.context, metrics.observe_request)
        )
        metrics.host = client.host
        first, policy = loaded or await _first_policy(settings, client)
        events = Events(client, identity, gather_for=60.0 if settings.once else 1.0)
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        hub = Hub(
            client, settings, activate(policy, settings, paused=bool(first.paused)), metrics, events, tasks
        )
        await _require_permissions(hub)
        await _serve(hub, stack)
        log(
            logging.INFO,
            "starting",
            server=client.server,
            name=settings.name,
            namespaces=settings.namespaces or "all",
        )
        # What was imported stays for good, and need not be walked by each collection.
        gc.freeze()
        # Records hold no cycles, so frequent collections would find nothing.
        gc.set_threshold(20_000)
        await _Controller(hub, tasks, identity).run(first, progress)


async def run(settings: Settings, progress: Progress | None = None) -> None:
    """Returns after SIGTERM or SIGINT, or when `--once` is done."""
    await _until_signal(asyncio.create_task(_run(settings, progress), name="run"))


async def _until_signal(task: asyncio.Task[None]) -> None:
    def stop() -> None:
        if not task.cancelling():
            log(logging.INFO, "stopping")
            task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        await task
    except asyncio.CancelledError:
        pass
    except Exception as error:
        if ExceptionGroup("", [error]).split(_EXPECTED)[1]:
            logger.exception("unexpected error; exiting")
        raise
