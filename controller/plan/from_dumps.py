"""A snapshot's objects, taken from dumps. What a dump lacks is unknown, never gone."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from controller.plan.snapshot import REPORT_EVERY, ReportProgress
from policies.base.causes import Cause
from policies.base.names import STATE
from policies.base.selector_text import parse_selector
from policies.formats.dumps.read import read_dump
from policies.formats.state import STATE_RECORDS, state_name
from policies.records.base import Json, Kind, Record, Source, decode_identity, decode_object
from policies.records.leases import LEASE, NODE_LEASE_NAMESPACE, Heartbeat, last_renewal
from policies.records.pod import PODS
from policies.store.cluster import Cluster
from policies.store.view import MissingOwner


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


class FromDumps:
    def __init__(self, namespaces: Collection[str], progress: ReportProgress) -> None:
        self._namespaces, self._progress = namespaces, progress
        self._objects: dict[Kind, list[Json]] = {}
        self._names: list[str] = []
        self.gaps: dict[str, str] = {}

    def __str__(self) -> str:
        return ", ".join(self._names)

    def add(self, data: bytes, name: str) -> None:
        self._names.append(name)
        for count, (kind, raw) in enumerate(read_dump(data, name), 1):
            self._objects.setdefault(kind, []).append(raw)
            if count % 256 == 0:
                self._progress(f"Reading {name}", count, 0)

    def has(self, kind: Kind) -> bool:
        return kind in self._objects

    async def fill(self, cluster: Cluster, source: Source[Record]) -> None:
        table, kind = cluster.open(source), source.kind
        # podsweep's own state may rightly be missing: there is none until it has run.
        if not (self.has(kind) or source is PODS or source.own_state):
            why = f"the dump has no {kind.name}; {_how_to_dump(kind)}"
            table.doubt, self.gaps[why] = (Cause.UNREADABLE, why), why
            return
        objects = self._objects.get(kind, [])
        if source.label_selector:
            objects = _selected(objects, source.label_selector)
        namespaces = () if source.own_state else self._namespaces
        for count, raw in enumerate(objects, 1):
            record = cluster.questions.decode(source, raw)
            if not namespaces or not record.namespace or record.namespace in namespaces:
                rival = table.records.get(record.key)
                if rival is None or _age_order(rival) <= _age_order(record):
                    table.records[record.key] = record
            if count % REPORT_EVERY == 0:
                self._progress(f"Reading {kind.name}s", count, len(objects))
                await asyncio.sleep(0)
        table.doubt = None

    async def look_up(self, missing: MissingOwner) -> str | None:
        kind = missing.source.kind
        why = f"its owner {missing.ref} is not in the dump; {_how_to_dump(kind)}"
        self.gaps[why] = f"their {kind.name} is not in the dump; {_how_to_dump(kind)}"
        return why

    async def heartbeat(self, node: str) -> Heartbeat:
        for raw in self._objects.get(LEASE, ()):
            lease = decode_identity(raw)
            if (lease.namespace, lease.name) == (NODE_LEASE_NAMESPACE, node):
                with suppress(ValueError):
                    return Heartbeat(0.0, last_renewal(raw))
        why = f"the Lease of node {node} is not in the dump; {_how_to_dump(LEASE)}"
        self.gaps[why] = f"their node's Lease is not in the dump; {_how_to_dump(LEASE)}"
        return Heartbeat(0.0, problem=why)

    async def state(self, cluster: Cluster) -> Record | None:
        found = map(STATE_RECORDS.decode, _selected(self._objects.get(STATE_RECORDS.kind, []), STATE))
        ours = (each for each in found if each.name == state_name(cluster.name))
        return next((each for each in ours if cluster.state_namespace in (None, each.namespace)), None)
