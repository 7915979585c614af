"""Finds where a kind is served."""

import asyncio
from typing import Any, TypeVar, cast

import msgspec

from controller.kube.answers import parse
from controller.kube.client import Client
from controller.kube.errors import KubeError, NoSuchResource
from controller.kube.resources import WELL_KNOWN, Resource, api_root

T = TypeVar("T")

REMEMBERED_FOR = 4.0


class _Version(msgspec.Struct, frozen=True):
    version: str


class _Group(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    versions: tuple[_Version, ...] | None = None
    preferred_version: _Version | None = None


class _Groups(msgspec.Struct, frozen=True):
    groups: tuple[_Group, ...]


class _Entry(msgspec.Struct, frozen=True):
    name: str
    kind: str
    namespaced: bool


class _Entries(msgspec.Struct, frozen=True):
    resources: tuple[_Entry, ...] | None


class Discovery:
    """Reads only the list of groups and the group in question, so a broken API elsewhere does no harm.

    A pod can name any kind as its owner. So all callers share each answer, or failure, for a few seconds.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers: dict[str, asyncio.Task[Any]] = {}  # by path

    def forget(self) -> None:
        self._answers.clear()

    async def resolve(self, group: str, kind: str) -> Resource | None:
        """The most preferred version that has the kind, or None if none has. Raises when it cannot tell."""
        if known := WELL_KNOWN.get((group, kind)):
            return known
        for version in await self._versions(group):
            try:
                entries = await self._shared(api_root(group, version), _Entries)
            except NoSuchResource:
                continue
            # An owner reference may have the kind in lower case, as Flyte's do.
            found = [
                e for e in entries.resources or () if e.kind.lower() == kind.lower() and "/" not in e.name
            ]
            if len(found) > 1:
                return None  # they differ by case alone, and in the wrong one every owner would seem gone
            if found:
                return Resource(group, version, found[0].name, found[0].kind, found[0].namespaced)
        return None

    async def _versions(self, group: str) -> list[str]:
        if not group:
            return ["v1"]
        for found in (await self._shared("/apis", _Groups)).groups:
            if found.name == group:
                return [
                    v.version
                    for v in sorted(found.versions or (), key=lambda v: v != found.preferred_version)
                ]
        return []

    async def _shared(self, path: str, shape: type[T]) -> T:
        if path not in self._answers:
            self._answers[path] = asyncio.create_task(self._read(path, shape), name="discovery")
        answer = await asyncio.shield(self._answers[path])
        if isinstance(answer, KubeError):
            raise answer.with_traceback(None)
        return cast("T", answer)

    async def _read(self, path: str, shape: type[T]) -> T | KubeError:
        try:
            return parse(await self._client.read(path), shape)
        except KubeError as error:
            return error
        finally:
            asyncio.get_running_loop().call_later(REMEMBERED_FOR, self._answers.pop, path, None)
