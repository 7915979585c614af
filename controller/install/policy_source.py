"""Reads the policy's bytes from a file or a ConfigMap, and follows them as they change."""

import asyncio
import logging
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.errors import KubeError, NotFound
from controller.kube.informer import Informer
from controller.kube.listing import Query
from controller.kube.reflector import Status
from controller.kube.resources import CONFIGMAPS
from controller.logs import log
from controller.settings import ConfigMapName
from policies.base.names import PAUSED
from policies.formats.documents import LARGEST
from policies.formats.errors import PolicyError
from policies.formats.policy.load import CONFIGMAP_KEY
from policies.records.base import Json, Object

_POLL = 0.4
_REREAD = 1.5
# From when a read of the ConfigMap is sent. It leaves a write a second to arrive within 5 s of a pause.
_TRUSTED_FOR = 4.0


class Fetched(NamedTuple):
    data: bytes
    paused: bool | None = None  # the ConfigMap's annotation; None where there is no ConfigMap to say
    problem: str | None = None  # why there is no data
    piped: bool = False  # it came from something that can be read only once


class _ConfigMap(Object):
    data: dict[str, str] | None = None


def _from_configmap(raw: Json) -> Fetched:
    configmap = msgspec.json.decode(raw, type=_ConfigMap)
    paused = configmap.metadata.annotation_map().get(PAUSED, "false").lower() != "false"
    text = (configmap.data or {}).get(CONFIGMAP_KEY)
    return (
        Fetched(b"", paused, f"it has no key {CONFIGMAP_KEY}")
        if text is None
        else Fetched(text.encode(), paused)
    )


def _from_file(path: Path) -> Fetched:
    try:
        with path.open("rb") as file:
            return Fetched(file.read(LARGEST + 1), piped=not stat.S_ISREG(os.fstat(file.fileno()).st_mode))
    except OSError as error:
        return Fetched(b"", problem=error.strerror)


_NO_CONFIGMAP = Fetched(b"", problem="it does not exist")


def whole(fetched: Fetched, where: Path | ConfigMapName) -> Fetched:
    if fetched.problem:
        raise PolicyError(str(where), 0, fetched.problem)
    return fetched


async def read_policy_bytes(where: Path | ConfigMapName, client: Client | None) -> Fetched:
    if isinstance(where, Path):
        return whole(_from_file(where), where)
    assert client is not None
    try:
        return whole(_from_configmap(await client.read(CONFIGMAPS.path(where.namespace, where.name))), where)
    except NotFound:
        return whole(_NO_CONFIGMAP, where)


async def follow_file(path: Path, changed: Callable[[Fetched], None]) -> None:
    """Reading by name sees a write in place, an editor's rename and the kubelet's symlink swap alike.

    Content counts once it has been the same twice: half a file can be a valid policy that lacks a filter.
    """
    previous = None
    while True:
        current = await asyncio.to_thread(_from_file, path)
        if current == previous:
            changed(current)
        previous = current
        await asyncio.sleep(_POLL)


class _Named(NamedTuple):
    key: str


class _Bell(asyncio.Event):
    """A sink that only says that something has happened."""

    def put(self, record: _Named, listed: bool) -> None:
        self.set()

    def drop(self, key: str) -> None:
        self.set()

    def keys(self, namespace: str | None) -> Iterable[str]:
        return ()

    def health(self, whole: Status, namespaces: Mapping[str, Status]) -> None:
        pass


async def _read_again_and_again(
    where: ConfigMapName,
    client: Client,
    bell: _Bell,
    changed: Callable[[Fetched], None],
    current: Callable[[bool], None],
) -> None:
    loop, path = asyncio.get_running_loop(), CONFIGMAPS.path(where.namespace, where.name)
    expiry, failing = None, False
    while True:
        bell.clear()
        sent = loop.time()
        try:
            try:
                fetched = _from_configmap(await client.request("GET", path, timeout=_TRUSTED_FOR))
            except NotFound:
                fetched = _NO_CONFIGMAP
        except (KubeError, ValueError) as error:
            if not failing:
                log(logging.WARNING, "policy unreadable", source=str(where), error=str(error))
            failing = True
        else:
            failing = False
            changed(fetched)
            if expiry:
                expiry.cancel()
            current(loop.time() < sent + _TRUSTED_FOR)
            expiry = loop.call_at(sent + _TRUSTED_FOR, current, False)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(sent + (_POLL if failing else _REREAD)):
                await bell.wait()


async def follow_configmap(
    where: ConfigMapName, client: Client, changed: Callable[[Fetched], None], current: Callable[[bool], None]
) -> None:
    """`current` hears whether every edit but those of the last few seconds has been seen.

    A dead connection looks like a quiet watch, so only reads count. The watch has one made at once.
    """
    bell = _Bell()
    # By name, which is what lets a Role grant this one ConfigMap alone.
    query = Query(metadata_only=True, name=where.name)
    informer = Informer(
        client, Discovery(client), "", "ConfigMap", [where.namespace], query, lambda _: _Named(""), bell
    )
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(informer.run(), name="policy-watch")
        await _read_again_and_again(where, client, bell, changed, current)
