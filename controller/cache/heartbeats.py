"""Reads the Lease of a silent node when a decision asks. A watch would bring every node's, every 10 s."""

import asyncio
import logging
import time
from collections.abc import Callable

from controller.kube.client import Client
from controller.kube.errors import KubeError, NotFound
from controller.kube.resources import LEASES
from controller.logs import log
from policies.records.leases import NODE_LEASE_NAMESPACE, Heartbeat, last_renewal
from policies.store.cluster import Cluster
from policies.store.topics import NodeLease, Topic

_RETRY = 10.0
_AT_ONCE = 8


async def read_heartbeat(client: Client, node: str) -> Heartbeat:
    asked = time.time()
    try:
        return Heartbeat(
            asked, last_renewal(await client.request("GET", LEASES.path(NODE_LEASE_NAMESPACE, node)))
        )
    except (KubeError, ValueError) as error:
        if isinstance(error, NotFound) and error.name == node:
            return Heartbeat(asked)
        return Heartbeat(asked, problem=f"the Lease of node {node} could not be read: {error}")


class Heartbeats:
    """Fills `Cluster.heartbeats`, with one request for all of a node's pods."""

    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        tasks: asyncio.TaskGroup,
        is_read: Callable[[Topic], bool],
        announce: Callable[[Topic], None],
    ) -> None:
        self._client, self._known, self._tasks = client, cluster.heartbeats, tasks
        self._is_read, self._announce = is_read, announce
        self._room = asyncio.Semaphore(_AT_ONCE)
        self.under_way: dict[str, asyncio.Task[None]] = {}
        self._reviews: dict[str, asyncio.TimerHandle] = {}

    def ask(self, node: str) -> asyncio.Task[None]:
        if node not in self.under_way:
            self.under_way[node] = self._tasks.create_task(self._read(node), name="node-lease")
        return self.under_way[node]

    def close(self) -> None:
        for task in self.under_way.values():
            task.cancel()
        for timer in self._reviews.values():
            timer.cancel()

    async def _read(self, node: str) -> None:
        try:
            async with self._room:
                heartbeat = await read_heartbeat(self._client, node)
        finally:
            del self.under_way[node]
        before, self._known[node] = self._known.get(node), heartbeat
        if heartbeat.problem and not (before and before.problem):
            log(logging.WARNING, "node lease unreadable", node=node, error=heartbeat.problem)
        self._announce(NodeLease(node))
        self._review_later(node)

    def _review_later(self, node: str) -> None:
        if timer := self._reviews.get(node):
            timer.cancel()
        self._reviews[node] = asyncio.get_running_loop().call_later(_RETRY, self._review, node)

    def _review(self, node: str) -> None:
        """Forgets an answer that no pod reads, and tries a failed read again."""
        if not self._is_read(NodeLease(node)):
            del self._known[node], self._reviews[node]
        elif self._known[node].problem:
            self.ask(node)
        else:
            self._review_later(node)
