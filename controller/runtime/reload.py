"""Puts a changed policy in force with one swap. A bad one leaves the last good policy in force."""

import asyncio
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from controller.reconcile.hub import Active, Hub
from controller.reconcile.reconciler import Reconciler
from controller.report.events import Subject
from controller.report.logs import log
from controller.runtime.policy_source import Fetched, follow_configmap, follow_file, whole
from controller.runtime.settings import Settings
from policies.file.dump import policy_hash
from policies.file.errors import PolicyError
from policies.file.load import load_policy
from policies.file.schema import Policy
from policies.records.pod import PODS


def activate(policy: Policy, settings: Settings, *, paused: bool) -> Active:
    return Active(policy, policy_hash(policy), settings.dry_run or policy.paused or paused)


class Reloader:
    def __init__(self, hub: Hub, reconcilers: Sequence[Reconciler[Any]], first: Fetched) -> None:
        self._hub, self._reconcilers, self._where = hub, reconcilers, hub.settings.policy
        self._last, self._paused = first, bool(first.paused)
        self._swapped = asyncio.Event()
        hub.metrics.reload_success.set(1)
        hub.metrics.sampled(
            "podsweep_policy_info", "The policy in force.", ["hash"], lambda: [([hub.active.hash], 1)]
        )
        hub.metrics.sampled(
            "podsweep_paused", "1 in a dry run or a pause.", [], lambda: [([], hub.active.rehearsing)]
        )
        self._in_force()

    async def follow(self) -> None:
        if self._last.piped:
            log(logging.INFO, "the policy came from a pipe, and is not reloaded", source=str(self._where))
        elif isinstance(self._where, Path):
            await follow_file(self._where, self._changed)
        else:
            self._sighted(False)
            await follow_configmap(self._where, self._hub.client, self._changed, self._sighted)

    async def drop_unread_watches(self) -> None:
        """Once every key has been decided under a new policy, what none of them read is not needed."""
        caches = self._hub.caches
        while await self._swapped.wait():
            await asyncio.sleep(1)
            if self._hub.cluster.pods.doubt is None and all(
                reconciler.judged for reconciler in self._reconcilers
            ):
                self._swapped.clear()
                for source in [
                    s for s, watch in caches.watches.items() if not watch.feed.table.used and s is not PODS
                ]:
                    caches.stop(source)

    def _sighted(self, sighted: bool) -> None:
        self._hub.gate.sees_policy = sighted
        self._hub.gate.changed()

    def _changed(self, fetched: Fetched) -> None:
        if fetched == self._last:
            return
        hub, policy = self._hub, self._hub.active.policy
        self._last = fetched
        if fetched.paused is not None:
            self._paused = fetched.paused
        try:
            policy = load_policy(whole(fetched, self._where).data, str(self._where))
        except PolicyError as error:
            self._refuse(error)
        else:
            hub.metrics.reload_success.set(1)
            hub.metrics.reloads.labels("ok").inc()
        active = activate(policy, hub.settings, paused=self._paused)
        if active != hub.active:
            if hub.active.rehearsing and not active.rehearsing:
                hub.cluster.remembered.clear()  # nobody saw those labels, so they gave no notice
            hub.active = active
            for table in hub.cluster.tables.values():
                table.used = False
            self._swapped.set()
            self._in_force()

    def _in_force(self) -> None:
        active = self._hub.active
        mode = "dry-run" if self._hub.settings.dry_run else "paused" if active.rehearsing else "enforcing"
        fields = {
            "source": str(self._where),
            "policy": active.hash,
            "rules": len(active.policy.rules),
            "mode": mode,
        }
        log(logging.INFO, "policy in force", **fields)
        for reconciler in self._reconcilers:
            reconciler.policy_changed()

    def _refuse(self, error: PolicyError) -> None:
        hub = self._hub
        hub.metrics.reload_success.set(0)
        hub.metrics.reloads.labels("refused").inc()
        log(
            logging.ERROR, "policy refused; the last good one stays", error=str(error), policy=hub.active.hash
        )
        if hub.gate.leading():
            message = f"Policy {hub.active.hash} stays in force: {error}"
            hub.events.emit(self._subject(), "PolicyRefused", message, warning=True)

    def _subject(self) -> Subject:
        if not isinstance(self._where, Path):
            return Subject("v1", "ConfigMap", self._where.namespace, self._where.name)
        if pod := os.environ.get("POD_NAME"):
            return Subject("v1", "Pod", self._hub.client.namespace, pod)
        return Subject("v1", "Namespace", self._hub.state_namespace, self._hub.state_namespace)
