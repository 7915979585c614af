"""Puts a changed policy in force with one swap. A bad one leaves the last good policy in force."""

import asyncio
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from controller.cache.cache import Cache
from controller.install.policy_source import Fetched, follow_configmap, follow_file, whole
from controller.kube.client import Client
from controller.logs import log
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.writer import Active, Writer
from controller.settings import Settings
from controller.telemetry.events import Events, Subject
from controller.telemetry.metrics import Metrics
from policies.formats.errors import PolicyError
from policies.formats.policy.dump import policy_hash
from policies.formats.policy.load import load_policy
from policies.spec.policy import Policy
from policies.store.topics import MayWrite


def activate(policy: Policy, settings: Settings, *, paused: bool) -> Active:
    return Active(policy, policy_hash(policy), settings.dry_run or policy.paused or paused)


class Reloader:
    def __init__(
        self,
        settings: Settings,
        client: Client,
        cache: Cache,
        writer: Writer,
        reconcilers: Sequence[Reconciler[Any]],
        metrics: Metrics,
        events: Events,
        first: Fetched,
    ) -> None:
        self._settings, self._where, self._client, self._events = settings, settings.policy, client, events
        self._cache, self._writer, self._reconcilers = cache, writer, reconcilers
        self._last, self._paused = first, bool(first.paused)
        self._swapped, self._refused = asyncio.Event(), False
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
        self._in_force()

    async def follow(self) -> None:
        if self._last.piped:
            log(logging.INFO, "the policy came from a pipe, and is not reloaded", source=str(self._where))
        elif isinstance(self._where, Path):
            await follow_file(self._where, self._changed)
        else:
            self._sees_policy(False)
            await follow_configmap(self._where, self._client, self._changed, self._sees_policy)

    async def drop_unread_watches(self) -> None:
        """Once every key has been decided under a new policy, what none of them read is not needed."""
        while await self._swapped.wait():
            await asyncio.sleep(1)
            if self._cache.cluster.pods.doubt is None and all(each.judged for each in self._reconcilers):
                self._swapped.clear()
                self._cache.watches.stop_unread()

    def _sees_policy(self, sees_policy: bool) -> None:
        self._writer.sees_policy = sees_policy
        self._cache.announce(MayWrite())

    def _changed(self, fetched: Fetched) -> None:
        if fetched == self._last:
            return
        before, self._last, self._refused = self._writer.active, fetched, False
        if fetched.paused is not None:
            self._paused = fetched.paused
        try:
            policy = load_policy(whole(fetched, self._where).data, str(self._where))
        except PolicyError as error:
            policy = before.policy
            self._refuse(error)
        self._reloads.labels("refused" if self._refused else "ok").inc()
        active = activate(policy, self._settings, paused=self._paused)
        if active != before:
            if before.dry_run and not active.dry_run:
                self._cache.cluster.marks.unwritten.clear()  # nobody saw those labels, so they gave no notice
            self._writer.active = active
            self._swapped.set()
            self._in_force()

    def _in_force(self) -> None:
        active = self._writer.active
        mode = "dry-run" if self._settings.dry_run else "paused" if active.dry_run else "enforcing"
        fields = {
            "source": str(self._where),
            "policy": active.hash,
            "rules": len(active.policy.rules),
            "mode": mode,
        }
        log(logging.INFO, "policy in force", **fields)
        self._cache.policy_changed(active.policy)
        for reconciler in self._reconcilers:
            reconciler.policy_changed()

    def _refuse(self, error: PolicyError) -> None:
        self._refused, policy = True, self._writer.active.hash
        log(logging.ERROR, "policy refused; the last good one stays", error=str(error), policy=policy)
        if self._writer.leading():
            message = f"Policy {policy} stays in force: {error}"
            self._events.emit(self._subject(), "PolicyRefused", message, warning=True)

    def _subject(self) -> Subject:
        if not isinstance(self._where, Path):
            return Subject("v1", "ConfigMap", self._where.namespace, self._where.name)
        if pod := os.environ.get("POD_NAME"):
            return Subject("v1", "Pod", self._client.namespace, pod)
        namespace = self._settings.state_namespace or self._client.namespace
        return Subject("v1", "Namespace", namespace, namespace)
