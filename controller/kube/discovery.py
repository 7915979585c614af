"""Finds where a kind is served."""

import msgspec

from controller.kube.answers import parse
from controller.kube.client import Client
from controller.kube.errors import BadName, NoSuchResource
from controller.kube.resources import WELL_KNOWN, Resource, api_root, segment


class _Version(msgspec.Struct, frozen=True):
    version: str


class _Group(msgspec.Struct, frozen=True, rename="camel"):
    versions: tuple[_Version, ...]
    preferred_version: _Version | None = None


class _Entry(msgspec.Struct, frozen=True):
    name: str
    kind: str
    namespaced: bool


class _Entries(msgspec.Struct, frozen=True):
    resources: tuple[_Entry, ...] | None


class Discovery:
    """Asks afresh at each call, and only about one group, so a broken API elsewhere does no harm."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def resolve(self, group: str, kind: str) -> Resource | None:
        """The most preferred version that has the kind, or None if none has. Raises when it cannot tell."""
        if known := WELL_KNOWN.get((group, kind)):
            return known
        for version in await self._versions(group):
            try:
                entries = parse(await self._client.read(api_root(group, version)), _Entries)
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
        try:
            found = parse(await self._client.read(f"/apis/{segment(group)}"), _Group)
        except (NoSuchResource, BadName):
            return []
        return [v.version for v in sorted(found.versions, key=lambda v: v != found.preferred_version)]
