"""Reads the policy's bytes from a file or a ConfigMap, and follows them as they change."""

import asyncio
import os
import stat
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from controller.kube.client import Client
from controller.kube.discovery import Discovery
from controller.kube.errors import NotFound
from controller.kube.informer import Informer
from controller.kube.listing import Query
from controller.kube.reflector import Health
from controller.kube.resources import CONFIGMAPS
from controller.settings import ConfigMapName
from policies.base.names import PAUSED
from policies.formats.documents import LARGEST
from policies.formats.errors import PolicyError
from policies.formats.policy.load import CONFIGMAP_KEY
from policies.records.base import Json, Object

_POLL = 0.4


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


class _Watched(NamedTuple):
    key: str
    fetched: Fetched


class _ConfigMapSink:
    def __init__(
        self, key: str, changed: Callable[[Fetched], None], watching: Callable[[bool], None]
    ) -> None:
        self._key, self._changed, self._watching = key, changed, watching

    def put(self, record: _Watched, listed: bool) -> None:
        self._changed(record.fetched)

    def drop(self, key: str) -> None:
        self._changed(_NO_CONFIGMAP)

    def keys(self, namespace: str | None) -> Iterable[str]:
        return [self._key]

    def health(self, state: Health, why: str) -> None:
        self._watching(state is Health.FRESH)


async def follow_configmap(
    where: ConfigMapName, client: Client, changed: Callable[[Fetched], None], watching: Callable[[bool], None]
) -> None:
    """`watching` hears whether an edit would be seen now."""
    key = f"{where.namespace}/{where.name}"
    # By name, which is what lets a Role grant this one ConfigMap alone.
    query = Query(field_selector=f"metadata.name={where.name}")
    sink = _ConfigMapSink(key, changed, watching)
    await Informer(
        client,
        Discovery(client),
        "",
        "ConfigMap",
        [where.namespace],
        query,
        lambda raw: _Watched(key, _from_configmap(raw)),
        sink,
    ).run()
