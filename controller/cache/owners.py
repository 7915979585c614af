"""Asks the server about owners that the cache does not have. Absence from a cache proves nothing."""

import logging
from collections.abc import Callable

from controller.kube.client import METADATA, Client
from controller.kube.errors import NotFound
from controller.kube.resources import Resource
from controller.logs import log
from policies.records.base import Identity, Record, Source, decode_identity
from policies.store.cluster import Cluster
from policies.store.topics import Identified, Topic
from policies.store.view import MissingOwner
from queues.retries import RetryingQueue
from queues.workers import work

_LOOK_AGAIN = 30.0
_AFTER_DEFERRED = 1.0


async def read_identity(client: Client, resource: Resource, namespace: str, name: str) -> Identity | None:
    """What stands under a name now. None only if the server says of that very name that it is not there."""
    path = resource.path(namespace if resource.namespaced else None, name)
    try:
        return decode_identity(await client.request("GET", path, accept=METADATA))
    except NotFound as missing:
        if missing.name != name:
            raise
        return None


async def look_up(client: Client, resource: Resource, missing: MissingOwner) -> str | None:
    """None if the owner is gone, else why its pods must wait."""
    found = await read_identity(client, resource, missing.namespace, missing.ref.name)
    if found is None or found.uid not in ("", missing.ref.uid):
        return None
    return f"its owner {missing.ref} exists, and is not known to be done"


def unreadable(missing: MissingOwner, error: Exception) -> str:
    """Why its pods must wait when `look_up` has failed."""
    return f"its owner {missing.ref} could not be read: {error}"


class OwnerLookups:
    """Fills `Cluster.looked_up`, with one request for all of an owner's pods, for as long as any asks."""

    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        queue: RetryingQueue[MissingOwner],
        resource_of: Callable[[Source[Record]], Resource | None],
        is_deferred: Callable[[Source[Record], str], bool],
        is_read: Callable[[Topic], bool],
        announce: Callable[[Topic], None],
    ) -> None:
        self._client, self._cluster, self.queue = client, cluster, queue
        self._resource_of, self._is_read, self._announce = resource_of, is_read, announce
        self._is_deferred = is_deferred
        self._under_way: set[MissingOwner] = set()

    def ask(self, missing: MissingOwner) -> None:
        if missing not in self._under_way:
            self._under_way.add(missing)
            self.queue.add(missing)

    @property
    def idle(self) -> bool:
        return not self._under_way

    async def run(self) -> None:
        await work(self.queue, self._answer, workers=8, name="owner-lookup", on_error=self._failed)

    async def _answer(self, missing: MissingOwner) -> None:
        uid, resource = missing.ref.uid, self._resource_of(missing.source)
        if resource is None or not self._is_read(Identified(uid)):
            self._cluster.looked_up.pop(uid, None)
        elif self._is_deferred(missing.source, f"{missing.namespace}/{missing.ref.name}"):
            # It is about to be cached. "It exists" would have the widening brake count its pods as staying.
            self.queue.add_after(missing, _AFTER_DEFERRED)
        else:
            if self._last_answer(missing) is not None:  # what is gone stays gone
                missing.answered(self._cluster, await look_up(self._client, resource, missing))
                self._announce(Identified(uid))
            self.queue.add_after(missing, _LOOK_AGAIN)
        self._under_way.discard(missing)
        self.queue.forget(missing)

    def _last_answer(self, missing: MissingOwner) -> str | None:
        return self._cluster.looked_up.get(missing.ref.uid, {}).get((missing.namespace, missing.ref), "")

    def _failed(self, missing: MissingOwner, error: Exception) -> None:
        uid, why = missing.ref.uid, unreadable(missing, error)
        self._under_way.discard(missing)
        if self._last_answer(missing) != why:
            log(
                logging.WARNING,
                "owner unreadable",
                namespace=missing.namespace,
                owner=str(missing.ref),
                error=str(error),
            )
            missing.answered(self._cluster, why)
            self._announce(Identified(uid))
