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
from functools import partial
from pathlib import Path
from typing import Any

from controller.archive.archiver import Archiver
from controller.archive.store import open_store
from controller.cache.cache import Cache
from controller.install.permissions import Install, Permission, missing, permissions
from controller.install.policy_source import Fetched, read_policy_bytes
from controller.kube.client import Client, connect
from controller.kube.errors import KubeError
from controller.kube.lease import Elector
from controller.logs import log, logger
from controller.reconcile.evictions import Evictions
from controller.reconcile.gangs import GangReconciler
from controller.reconcile.objects import ObjectReconciler
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.state import StateKeeper
from controller.reconcile.writer import Active, Mode, Writer, new_quota
from controller.run import health
from controller.run.jobs import JobReconcilers
from controller.run.once import finish_once
from controller.run.outage import OutageWatch
from controller.run.reload import Reloader, activate, runnable_policy
from controller.run.stuck import StuckPods
from controller.run.widening import WideningBrake
from controller.settings import Failure, Settings
from controller.telemetry.events import Events, Subject
from controller.telemetry.gangs import GangReporter
from controller.telemetry.jobs import JobMetrics, JobReporter
from controller.telemetry.metrics import Metrics
from controller.telemetry.notices import Notices
from controller.telemetry.reporters import PodReporter, ServiceReporter
from policies.decision.targets import TARGETS, Target
from policies.formats.errors import InputError
from policies.records.kubeflow import Service
from policies.records.pod import Pod
from policies.spec.needs import Severity
from policies.spec.policy import Policy
from policies.store.cluster import Cluster

# Hears how many pods have gone, and of how many.
ShowRemovals = Callable[[int, int], None]

# Together well within the 30 s that a pod has to stop.
_DRAIN = 10.0
_FLUSH = 3.0
# Their message says all. Any other error is a fault in podsweep.
_EXPECTED = (Failure, KubeError, InputError)


async def _first_policy(settings: Settings, client: Client | None) -> tuple[Fetched, Policy]:
    fetched = await read_policy_bytes(settings.policy, client)
    return fetched, runnable_policy(fetched.data, settings)


async def _require_permissions(client: Client, install: Install) -> None:
    """Any other that is missing only holds some pods, as do these while another namespace has them all."""

    def essential(part: Install) -> list[Permission]:
        return [each for each, need in permissions(part).items() if need.severity is Severity.FAILS]

    if lacking := await missing(client, essential(install)):
        names, absent = ", ".join(map(str, lacking)), set(lacking)
        if not any(
            absent.isdisjoint(essential(install._replace(namespaces=[each]))) for each in install.namespaces
        ):
            raise Failure(f"missing permission to {names}; `podsweep check` lists all that is needed")
        log(logging.WARNING, "some namespaces lack permissions", missing=names)


def _subject(settings: Settings, client: Client) -> Subject:
    """What Events about podsweep itself go on."""
    if not isinstance(settings.policy, Path):
        return Subject("v1", "ConfigMap", *settings.policy)
    if pod := os.environ.get("POD_NAME"):
        return Subject("v1", "Pod", client.namespace, pod)
    namespace = settings.state_namespace or client.namespace
    return Subject("v1", "Namespace", namespace, namespace)


class _Controller:
    def __init__(
        self, settings: Settings, client: Client, active: Active, metrics: Metrics, tasks: asyncio.TaskGroup
    ) -> None:
        self._settings, self._client, self._metrics, self._tasks = settings, client, metrics, tasks
        self._identity = f"{os.environ.get('POD_NAME') or socket.gethostname()}_{secrets.token_hex(4)}"
        self._state_namespace = settings.state_namespace or client.namespace
        self._background: list[asyncio.Task[None]] = []

        cluster = Cluster(settings.name, self._state_namespace)
        lookups = metrics.queue("owners", lambda missing: missing.namespace)
        self._cache = cache = Cache(client, cluster, settings.namespaces, tasks, lookups)
        self._events = events = Events(client, self._identity, gather_for=60.0 if settings.once else 1.0)
        self._notices = notices = Notices(events, _subject(settings, client))
        quota, report = new_quota(), partial(notices.warn, "state record", "StateRecord")
        self._state = StateKeeper(
            client, cluster, quota, lambda: writer.active.policy.limits, cache.announce, report
        )
        self._writer = writer = Writer(
            client, active, settings.qps, settings.workers, cache.is_synced_for, quota, self._state
        )
        self._pods, evictions = PodReporter(metrics, events), Evictions(client, cluster, cache.announce)
        self._evictions, self._job_metrics = evictions, JobMetrics(metrics)
        self._workers: list[asyncio.Task[None]] = []
        self._stuck = StuckPods(client, cluster, cache.watches, settings.namespaces, metrics)
        gangs = GangReporter(metrics, events, cache.watches.resource_of)
        self._archiver = archiver = (
            Archiver(open_store(settings.archive), client, cache, writer.may_write, metrics, notices)
            if settings.archive
            else None
        )
        self._reconcilers: list[Reconciler[Any]] = [
            ObjectReconciler(
                TARGETS[Pod], settings.workers, cache, writer, metrics, self._pods, evictions, archiver
            ),
            ObjectReconciler(
                TARGETS[Service], 8, cache, writer, metrics, ServiceReporter(metrics), evictions
            ),
            GangReconciler(client, cache, writer, metrics, gangs, settings.namespaces, archiver),
        ]

    async def serve(self, address: tuple[str, int], stack: contextlib.AsyncExitStack) -> None:
        from controller.telemetry.http import serve  # the server half of aiohttp is not needed otherwise

        alive, ready = (
            partial(health.stuck, self._metrics),
            partial(health.unready, self._cache.watches.running, self._writer),
        )
        try:
            await stack.enter_async_context(serve(address, self._metrics.registry, alive, ready))
        except OSError as error:
            raise Failure(f"cannot listen on {address[0]}:{address[1]}: {error.strerror}") from error

    async def run(self, first: Fetched, progress: ShowRemovals | None) -> None:
        """Until `--once` is done, or the task is cancelled."""
        settings, cache, writer, reconcilers = self._settings, self._cache, self._writer, self._reconcilers
        metrics, notices, state = self._metrics, self._notices, self._state
        brakes = OutageWatch(cache, state, metrics, notices), WideningBrake(cache, state, metrics, notices)
        self._workers += (self._spawn(reconciler.run(), reconciler.name) for reconciler in reconcilers)
        jobs = JobReconcilers(cache.watches, state, self._reconcile_jobs)
        reloader = Reloader(
            settings, cache, writer, reconcilers, *brakes, jobs, metrics, notices, first, self._archiver
        )
        elector = self._elect(reloader) if settings.leader_elect else None
        health.export(metrics, cache.watches.running, writer, settings.name)
        self._spawn(reloader.follow(self._client), "policy")
        self._spawn(reloader.judge_policies(), "widening")
        self._spawn(state.run(self._may_store), "state")
        self._spawn(reloader.drop_unread_watches(), "unread-watches")
        self._spawn(cache.lookups.run(), "owner-lookups")
        self._spawn(self._events.run(), "events")
        self._spawn(self._metrics.measure_loop_lag(), "loop-lag")
        if settings.listen:
            self._spawn(self._stuck.run(), "stuck-pods")
        if self._archiver:
            self._spawn(self._archiver.run(), "archive")
        try:
            await (
                finish_once(cache, writer, reconcilers, self._pods, self._archiver, progress)
                if settings.once
                else asyncio.Future()
            )
        finally:
            await self._stop(self._workers, elector)

    def _reconcile_jobs(self, target: Target[Any]) -> Reconciler[Any]:
        reporter = JobReporter(target.source.kind.name, self._metrics, self._job_metrics)
        reconciler = ObjectReconciler(
            target,
            self._settings.workers,
            self._cache,
            self._writer,
            self._metrics,
            reporter,
            self._evictions,
            self._archiver,
        )
        self._reconcilers.append(reconciler)
        self._workers.append(self._spawn(reconciler.run(), reconciler.name))
        return reconciler

    def _spawn(self, job: Coroutine[None, None, None], name: str) -> asyncio.Task[None]:
        self._background.append(self._tasks.create_task(job, name=name))
        return self._background[-1]

    def _may_store(self) -> bool:
        writer = self._writer
        return (
            writer.active.mode in (Mode.ENFORCING, Mode.BRAKED) and writer.leading() and not writer.counting
        )

    def _elect(self, reloader: Reloader) -> Elector:
        def changed(leading: bool) -> None:
            if leading:  # the last leader may have stored what this process has yet to read
                reloader.judge_again()
            else:
                self._state.stepped_down()

        elector = Elector(self._client, self._state_namespace, self._settings.name, self._identity, changed)
        self._writer.leading = self._notices.leading = elector.leading
        self._spawn(elector.run(), "lease")
        return elector

    async def _stop(self, workers: list[asyncio.Task[None]], elector: Elector | None) -> None:
        """No write starts, those under way end, and only then does another replica get the lease."""
        self._writer.stopping = True
        for reconciler in self._reconcilers:
            reconciler.shut_down()
        await asyncio.wait(workers, timeout=_DRAIN)
        if self._may_store():
            with contextlib.suppress(TimeoutError, KubeError):
                await asyncio.wait_for(self._state.save(), _FLUSH)
        with contextlib.suppress(TimeoutError):
            told = [self._events.flush(), *([self._archiver.flush()] if self._archiver else [])]
            await asyncio.wait_for(asyncio.gather(*told), _FLUSH)
        self._cache.watches.close()
        self._cache.heartbeats.close()
        for task in self._background:
            task.cancel()
        await asyncio.wait(self._background)
        if elector:
            await elector.release()


async def _run(settings: Settings, progress: ShowRemovals | None) -> None:
    # A bad file is told before any cluster is asked for.
    config_map = None if isinstance(settings.policy, Path) else settings.policy
    loaded = None if config_map else await _first_policy(settings, None)
    metrics = Metrics()
    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(
            connect(settings.kubeconfig, settings.context, metrics.observe_request)
        )
        metrics.host = client.host
        first, policy = loaded or await _first_policy(settings, client)
        active = activate(policy, settings, paused=bool(first.paused))
        state_namespace = settings.state_namespace or client.namespace
        install = Install(
            policy,
            config_map,
            settings.namespaces,
            state_namespace,
            settings.name,
            not active.dry_run,
            settings.leader_elect,
        )
        await _require_permissions(client, install)
        controller = _Controller(
            settings, client, active, metrics, await stack.enter_async_context(asyncio.TaskGroup())
        )
        if settings.listen:
            await controller.serve(settings.listen, stack)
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
        await controller.run(first, progress)


async def run(settings: Settings, progress: ShowRemovals | None = None) -> None:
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
