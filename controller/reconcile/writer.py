"""Sends every write: within `--qps` and `limits`, while this process may and its decision stands."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from enum import StrEnum
from typing import NamedTuple

from controller.kube.client import Client
from controller.kube.errors import (
    ApiError,
    KubeError,
    NotAdmitted,
    NotStored,
    Overloaded,
    Refused,
    Withheld,
    may_have_happened,
)
from controller.kube.requests import Request
from controller.reconcile.state import StateKeeper
from policies.records.base import Record
from policies.spec.limits import Draw
from policies.spec.policy import Policy
from queues.bucket import TokenBucket
from queues.congestion import CongestionWindow
from queues.quota import Limit, Quota

# A request that could not be sent for this long is decided again.
_DECISION_LASTS = 5.0

_WEBHOOK_FAILED = "Internal error occurred: failed calling webhook "


class Waiter(NamedTuple):
    wake: Callable[..., None]
    key: Hashable
    namespace: str


def new_quota() -> Quota[Waiter]:
    return Quota(lambda waiter: waiter.wake(waiter.key, urgent=True), lambda waiter: waiter.namespace)


def _stopped_by_webhook(request: Request, error: ApiError) -> bool:
    """An eviction passes admission before anything is changed. A delete can meet it again halfway."""
    by_webhook = isinstance(error, Refused) or error.message.startswith(_WEBHOOK_FAILED)
    return by_webhook and error.code >= 500 and request.method == "POST"


class Mode(StrEnum):
    ENFORCING = "enforcing"
    DRY_RUN = "dry-run"
    PAUSED = "paused"
    BRAKED = "braked"  # by the widening brake


class Active(NamedTuple):
    """The policy in force. A reload or a pause replaces the whole value."""

    policy: Policy
    hash: str
    mode: Mode

    @property
    def dry_run(self) -> bool:
        """Whether to decide and report, but write nothing."""
        return self.mode is not Mode.ENFORCING


class Writer:
    def __init__(
        self,
        client: Client,
        active: Active,
        qps: float,
        workers: int,
        is_synced_for: Callable[[Record | None], bool],
        quota: Quota[Waiter],
        state: StateKeeper,
    ) -> None:
        self.active = active
        # Whoever changes one of these announces `MayWrite`.
        self.leading: Callable[[], bool] = lambda: True  # asked anew, as a lease can run out during a freeze
        self.sees_policy = True  # false while a pause could go unnoticed
        self.counting = False  # the widening brake has yet to judge the policy
        self.stopping = False
        self._client, self._is_synced_for, self._quota, self._state = client, is_synced_for, quota, state
        self._bucket = TokenBucket(qps, max(1, int(qps)))
        self.window = CongestionWindow(workers)

    def may_write(self, about: Record | None = None) -> bool:
        allowed = self.sees_policy and not (self.counting or self.stopping)
        return allowed and self._is_synced_for(about) and self.leading()

    def parked(self, waiter: Waiter, draws: Sequence[Draw]) -> bool:
        """If a limit is used up, the waiter is woken once there is room in it."""
        if full := self._quota.blocking([Limit(*draw) for draw in draws], waiter):
            self._quota.park(waiter, full)
        return full is not None

    def unpark(self, waiter: Waiter) -> None:
        self._quota.unpark(waiter)

    async def throttled(self, namespace: str) -> bool:
        """Takes a token of `--qps`. True if that took time, so that the decision is to be made again."""
        if rest := self.window.rest():
            await asyncio.sleep(rest)
        return await self._bucket.take(namespace) or rest > 0

    async def send(
        self,
        request: Request,
        draws: Sequence[Draw] = (),
        still_right: Callable[[], bool] = lambda: True,
        about: Record | None = None,
    ) -> bytes:
        """Call it with no wait since the decision. Raises `Withheld` if that no longer stands."""
        active, deadline = self.active, time.monotonic() + _DECISION_LASTS
        receipt = self._quota.take([Limit(*draw) for draw in draws])
        try:
            if draws:
                await self._store_first()
            return await self._request(
                request,
                lambda: (
                    self.active is active
                    and self.may_write(about)
                    and time.monotonic() < deadline
                    and still_right()
                ),
            )
        except KubeError as error:
            if not may_have_happened(error):
                self._quota.refund(receipt)
                if draws:
                    self._state.changed()
            raise

    async def _request(self, request: Request, guard: Callable[[], bool]) -> bytes:
        try:
            reply = await self._client.request(
                request.method,
                request.path,
                body=request.body,
                content_type=request.content_type,
                accept=request.accept,
                guard=guard,
            )
        except Overloaded:
            self.window.rejected()
            raise
        except ApiError as error:
            if _stopped_by_webhook(request, error):
                raise NotAdmitted(error.code, error.message) from None
            raise
        self.window.accepted()
        return reply

    async def _store_first(self) -> None:
        """So that the removal counts even if this process is killed as it is sent."""
        self._state.changed()
        try:
            await self._state.save()
        except Withheld:
            raise
        except KubeError as error:
            raise NotStored(f"the state record could not be written first: {error}") from None
