"""Puts a changed policy in force with one swap. A bad one leaves the last good policy in force."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from controller.archive.archiver import Archiver
from controller.cache.cache import Cache
from controller.install.policy_source import Fetched, follow_configmap, follow_file, whole
from controller.kube.client import Client
from controller.logs import log
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.writer import Active, Mode, Writer
from controller.run.jobs import JobReconcilers
from controller.run.outage import OutageWatch
from controller.run.widening import WideningBrake
from controller.settings import Settings
from controller.telemetry.metrics import Metrics
from controller.telemetry.notices import Notices
from policies.formats.errors import PolicyError
from policies.formats.policy.dump import policy_hash
from policies.formats.policy.load import load_policy
from policies.spec.policy import Policy
from policies.store.topics import MayWrite


def activate(policy: Policy, settings: Settings, *, paused: bool, braked: bool = False) -> Active:
    mode = Mode.PAUSED if policy.paused or paused else Mode.BRAKED if braked else Mode.ENFORCING
    return Active(policy, policy_hash(policy), Mode.DRY_RUN if settings.dry_run else mode)


def runnable_policy(data: bytes, settings: Settings) -> Policy:
    policy = load_policy(data, str(settings.policy))
    if policy.archiving and not settings.archive:
        cause = f"rule {min(policy.archiving)} archives, and `run` has no --archive URL or PODSWEEP_ARCHIVE"
        raise PolicyError(str(settings.policy), 0, cause)
    return policy


class Reloader:
    def __init__(
        self,
        settings: Settings,
        cache: Cache,
        writer: Writer,
        reconcilers: Sequence[Reconciler[Any]],
        outage: OutageWatch,
        widening: WideningBrake,
        jobs: JobReconcilers,
        metrics: Metrics,
        notices: Notices,
        first: Fetched,
        archiver: Archiver | None,
    ) -> None:
        self._settings, self._where, self._notices = settings, settings.policy, notices
        self._cache, self._writer, self._reconcilers = cache, writer, reconcilers
        self._outage, self._widening, self._jobs, self._archiver = outage, widening, jobs, archiver
        self._last, self._paused = first, bool(first.paused)
        self._swapped, self._refused = asyncio.Event(), False
        self._unjudged = asyncio.Event()
        self._judging: asyncio.Task[None] | None = None
        self._reloads = metrics.counter(
            "podsweep_policy_reloads", "Changes of the policy's source.", "result"
        )
        metrics.sampled(
            "podsweep_policy_reload_success",
            "1 unless the policy's source is refused.",
            [],
            lambda: [([], not self._refused)],
        )
        metrics.sampled(
            "podsweep_policy_info", "The policy in force.", ["hash"], lambda: [([writer.active.hash], 1)]
        )
        metrics.sampled(
            "podsweep_paused", "1 in a dry run or a pause.", [], lambda: [([], writer.active.dry_run)]
        )
        metrics.sampled(
            "podsweep_mode", "1 for the mode in force.", ["mode"], lambda: [([writer.active.mode], 1)]
        )
        self._in_force()
        self.judge_again()

    def judge_again(self) -> None:
        """Holds all writes until the widening brake has judged the policy in force."""
        self._writer.counting = True
        if self._judging:
            self._judging.cancel()
        self._unjudged.set()

    async def judge_policies(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while await self._unjudged.wait():
                self._unjudged.clear()
                self._judging = tasks.create_task(
                    self._widening.judge(self._writer.active.policy, self._known)
                )

    async def follow(self, client: Client) -> None:
        if self._last.piped:
            log(logging.INFO, "the policy came from a pipe, and is not reloaded", source=str(self._where))
        elif isinstance(self._where, Path):
            await follow_file(self._where, self._changed)
        else:
            self._sees_policy(False)
            await follow_configmap(self._where, client, self._changed, self._sees_policy)

    async def drop_unread_watches(self) -> None:
        """Once every key has been decided under a new policy, what none of them read is not needed."""
        while await self._swapped.wait():
            await asyncio.sleep(1)
            cluster, judged = self._cache.cluster, all(each.judged for each in self._reconcilers)
            if judged and not (cluster.pods.syncing or self._writer.counting or cluster.uncounted):
                self._swapped.clear()
                self._cache.watches.stop_unread()

    def _sees_policy(self, sees_policy: bool) -> None:
        if sees_policy != self._writer.sees_policy:
            self._writer.sees_policy = sees_policy
            self._cache.announce(MayWrite())

    def _changed(self, fetched: Fetched) -> None:
        if fetched == self._last:
            return
        before, self._last, self._refused = self._writer.active, fetched, False
        if fetched.paused is not None:
            self._paused = fetched.paused
        try:
            policy = runnable_policy(whole(fetched, self._where).data, self._settings)
        except PolicyError as error:
            policy = before.policy
            self._refuse(error)
        self._reloads.labels("refused" if self._refused else "ok").inc()
        self._swap(
            activate(policy, self._settings, paused=self._paused, braked=bool(self._cache.cluster.widening))
        )
        if policy != before.policy:
            self.judge_again()

    def _known(self, braked: bool) -> None:
        self._swap(activate(self._writer.active.policy, self._settings, paused=self._paused, braked=braked))
        if self._writer.counting:
            self._writer.counting = False
            self._jobs.recall_last_policy()
            self._outage.assess()  # with what the state record has just said
            self._cache.announce(MayWrite())

    def _swap(self, active: Active) -> None:
        before = self._writer.active
        if active != before:
            if before.dry_run and not active.dry_run:
                self._cache.cluster.marks.unwritten.clear()  # nobody saw those labels, so they gave no notice
            self._writer.active = active
            self._swapped.set()
            self._in_force()

    def _in_force(self) -> None:
        active = self._writer.active
        fields = {
            "source": str(self._where),
            "policy": active.hash,
            "rules": len(active.policy.rules),
            "mode": active.mode,
        }
        log(logging.INFO, "policy in force", **fields)
        self._cache.policy_changed(active.policy)
        self._outage.policy_changed(active.policy)
        self._jobs.policy_changed(active.policy)
        if self._archiver:
            self._archiver.policy_changed(active.policy, dry_run=active.dry_run)
        for reconciler in self._reconcilers:
            reconciler.policy_changed()

    def _refuse(self, error: PolicyError) -> None:
        self._refused, policy = True, self._writer.active.hash
        log(logging.ERROR, "policy refused; the last good one stays", error=str(error), policy=policy)
        self._notices.event("PolicyRefused", f"Policy {policy} stays in force: {error}")
