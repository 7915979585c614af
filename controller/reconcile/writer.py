"""Sends every write: within `--qps` and `limits`, while this process may and its decision stands."""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from controller.kube.client import Client
from controller.kube.errors import KubeError, may_have_happened
from controller.kube.requests import Request
from policies.records.base import Record
from policies.spec.limits import Draw
from policies.spec.policy import Policy
from queues.bucket import TokenBucket
from queues.quota import Limit, Quota

# A request that could not be sent for this long, say in a slow-down, is decided again.
_DECISION_LASTS = 5.0

# How to wake a key, and the key.
Waiter = tuple[Callable[..., None], Hashable]


class Active(NamedTuple):
    """The policy in force. A reload or a pause replaces the whole value."""

    policy: Policy
    hash: str
    dry_run: bool  # also in a pause: decide and report, but write nothing


class Writer:
    def __init__(
        self, client: Client, active: Active, qps: float, is_synced_for: Callable[[Record | None], bool]
    ) -> None:
        self.active = active
        # Whoever changes one of these three announces `MayWrite`.
        self.leading: Callable[[], bool] = lambda: True  # asked anew, as a lease can run out during a freeze
        self.sees_policy = True  # false while a pause could go unnoticed
        self.stopping = False
        self._client, self._is_synced_for = client, is_synced_for
        self._bucket = TokenBucket(qps, max(1, int(qps)))
        self._quota = Quota[Waiter](lambda waiter: waiter[0](waiter[1], urgent=False))

    def may_write(self, about: Record | None = None) -> bool:
        return self._is_synced_for(about) and self.sees_policy and not self.stopping and self.leading()

    def parked(self, waiter: Waiter, draws: Sequence[Draw]) -> bool:
        """If a limit is used up, the waiter is woken once there is room in it."""
        if full := self._quota.blocking([Limit(*draw) for draw in draws]):
            self._quota.park(waiter, full)
        return full is not None

    def unpark(self, waiter: Waiter) -> None:
        self._quota.unpark(waiter)

    async def throttled(self) -> bool:
        """Takes a token of `--qps`. True if that took time, so that the decision is to be made again."""
        delay = self._bucket.reserve()
        if delay > 0:
            await asyncio.sleep(delay)
        return delay > 0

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
            return await self._client.request(
                request.method,
                request.path,
                body=request.body,
                content_type=request.content_type,
                accept=request.accept,
                guard=lambda: (
                    self.active is active
                    and self.may_write(about)
                    and time.monotonic() < deadline
                    and still_right()
                ),
            )
        except KubeError as error:
            if not may_have_happened(error):
                self._quota.refund(receipt)
            raise
