"""Starts a reconciler for a kind of job once a policy takes it, so that other policies pay for none."""

from collections.abc import Callable
from typing import Any

from controller.cache.watches import Watches
from controller.reconcile.reconciler import Reconciler
from controller.reconcile.state import StateKeeper
from policies.decision.needs import job_sources
from policies.decision.targets import TARGETS, Target
from policies.records.base import Record, Source
from policies.spec.policy import Policy


class JobReconcilers:
    def __init__(
        self, watches: Watches, state: StateKeeper, start: Callable[[Target[Any]], Reconciler[Any]]
    ) -> None:
        self._watches, self._state, self._start = watches, state, start
        self._started: dict[Source[Record], Reconciler[Any]] = {}

    def policy_changed(self, policy: Policy) -> None:
        for target in TARGETS.values():
            if target.source in job_sources(policy) and target.source not in self._started:
                self._started[target.source] = self._start(target)

    def recall_last_policy(self) -> None:
        """A rule that was taken out while podsweep was down may have left its label on jobs."""
        if last := self._state.stored and self._state.stored.accepted:
            new = [source for source in job_sources(last) if source not in self._started]
            self.policy_changed(last)
            for source in new:
                self._watches.require(source)
                self._started[source].policy_changed()
