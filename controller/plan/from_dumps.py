"""A snapshot's objects, taken from dumps. What a dump lacks is unknown, never gone."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from controller.plan.snapshot import REPORT_EVERY, ReportProgress
from policies.base.causes import Cause
from policies.base.selector_text import parse_selector
from policies.base.words import counted
from policies.formats.dumps.lists import NOT_A_DUMP, Deleted
from policies.formats.dumps.read import read_dump
from policies.formats.errors import DumpError
from policies.formats.state import STATE_RECORDS, state_name
from policies.records.base import Json, Kind, Record, Source, decode_identity, decode_object
from policies.records.leases import LEASE, NODE_LEASE_NAMESPACE, Heartbeat, last_renewal
from policies.records.pod import PODS
from policies.store.cluster import Cluster
from policies.store.view import MissingOwner

_MOST_KINDS_NAMED = 10
_MOST_FILES_NAMED = 3


def _age_order(record: Record) -> tuple[int, str]:
    """kube-apiserver's versions are numbers that only grow, also from one object to its namesake."""
    return len(record.version), record.version


def _selected(objects: list[Json], label_selector: str) -> list[Json]:
    selector, _ = parse_selector(label_selector)

    def matches(raw: Json) -> bool:
        try:
            return selector.matches(decode_object(raw).metadata.label_map())
        except ValueError:
            return True  # it becomes an unreadable record, which holds what depends on it

    return list(filter(matches, objects))


def _how_to_dump(kind: Kind) -> str:
    return f"add `kubectl get {str(kind).lower()} -A -o json`"


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


class FromDumps:
    def __init__(self, namespaces: Collection[str], progress: ReportProgress) -> None:
        self._namespaces, self._progress = namespaces, progress
        self._objects: dict[Kind, list[Json]] = {}
        self._unread: dict[Kind, list[Json]] = {}  # of `_objects`, those that no decision has asked for
        self._names: list[str] = []
        self._other_files: list[str] = []
        self._count = 0
        self.gaps: dict[str, str] = {}

    def __str__(self) -> str:
        return ", ".join(self._names)

    def add(self, data: bytes, name: str) -> None:
        self._names.append(name)
        self._read(data, name, name)

    def add_folder(self, files: Iterable[tuple[bytes, str]], folder: str) -> None:
        """Files that are no dumps are passed over, as must-gather writes many. A broken dump is refused."""
        self._names.append(folder)
        dumps = 0
        for data, name in files:
            before = self._count
            try:
                self._read(data, name, folder)
                dumps += 1
            except DumpError as error:
                # Without the NULs, UTF-16 is searched too.
                if self._count > before or (
                    error.cause != NOT_A_DUMP and b"apiVersion" in data.replace(b"\0", b"")
                ):
                    raise
                self._other_files.append(name)
        if not dumps:
            raise DumpError(
                folder, 0, "no .json or .yaml file in this folder is a dump of Kubernetes objects"
            )

    def _read(self, data: bytes, name: str, shown: str) -> None:
        for kind, raw in read_dump(data, name):
            if (objects := self._objects.get(kind)) is None:
                objects = self._objects[kind] = self._unread[kind] = []
            objects.append(raw)
            self._count += 1
            if self._count % 256 == 0:
                self._progress(f"Reading {shown}", self._count, 0)

    def ignored(self) -> Iterator[str]:
        """Notes on what has played no part so far."""
        if counts := +Counter({str(kind): len(objects) for kind, objects in self._unread.items()}):
            kinds = _some([f"{count:,} {kind}" for kind, count in counts.most_common()], _MOST_KINDS_NAMED)
            yield f"Ignored {counted(counts.total(), 'object')} that no decision needed: {kinds}."
        if files := self._other_files:
            named = _some(files, _MOST_FILES_NAMED)
            yield f"Ignored {counted(len(files), 'file')} without Kubernetes objects: {named}."

    def has(self, kind: Kind) -> bool:
        return kind in self._objects

    async def fill(self, cluster: Cluster, source: Source[Record]) -> None:
        table, kind = cluster.open(source), source.kind
        # podsweep's own state may rightly be missing: there is none until it has run.
        if not (self.has(kind) or source is PODS or source.own_state):
            why = f"the dump has no {kind.name}; {_how_to_dump(kind)}"
            table.doubt, self.gaps[why] = (Cause.UNREADABLE, why), why
            return
        table.records.update(await self._records(cluster, source))
        table.doubt = None

    def _take(self, source: Source[Record]) -> list[Json]:
        objects, unread = self._objects.get(source.kind, []), self._unread.pop(source.kind, [])
        if source.label_selector:
            objects = _selected(objects, source.label_selector)
            taken = set(map(id, objects))
            self._unread[source.kind] = [raw for raw in unread if id(raw) not in taken]
        return objects

    async def _records(self, cluster: Cluster, source: Source[Record]) -> dict[str, Record]:
        """The newest version of each object, unless a watch saw that one deleted."""
        objects = self._take(source)
        records: dict[str, Record] = {}
        deleted: list[Record] = []
        namespaces = () if source.own_state else self._namespaces
        for count, raw in enumerate(objects, 1):
            record = cluster.questions.decode(source, raw)
            if isinstance(raw, Deleted):
                deleted.append(record)
            elif not namespaces or not record.namespace or record.namespace in namespaces:
                rival = records.get(record.key)
                if rival is None or _age_order(rival) <= _age_order(record):
                    records[record.key] = record
            if count % REPORT_EVERY == 0:
                self._progress(f"Reading {source.kind.name}s", count, len(objects))
                await asyncio.sleep(0)
        for last in deleted:
            if last.key in records and _age_order(records[last.key]) <= _age_order(last):
                del records[last.key]
        return records

    async def look_up(self, missing: MissingOwner) -> str | None:
        kind = missing.source.kind
        why = f"its owner {missing.ref} is not in the dump; {_how_to_dump(kind)}"
        self.gaps[why] = f"their {kind.name} is not in the dump; {_how_to_dump(kind)}"
        return why

    async def heartbeat(self, node: str) -> Heartbeat:
        self._unread.pop(LEASE, None)
        for raw in self._objects.get(LEASE, ()):
            lease = decode_identity(raw)
            if (lease.namespace, lease.name) == (NODE_LEASE_NAMESPACE, node):
                with suppress(ValueError):
                    return Heartbeat(0.0, last_renewal(raw))
        why = f"the Lease of node {node} is not in the dump; {_how_to_dump(LEASE)}"
        self.gaps[why] = f"their node's Lease is not in the dump; {_how_to_dump(LEASE)}"
        return Heartbeat(0.0, problem=why)

    async def state(self, cluster: Cluster) -> Record | None:
        found = (await self._records(cluster, STATE_RECORDS)).values()
        ours = (each for each in found if each.name == state_name(cluster.name))
        return next((each for each in ours if cluster.state_namespace in (None, each.namespace)), None)
