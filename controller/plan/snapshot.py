"""A `Cluster` that is filled once, with only what decisions turn out to need."""

import asyncio
import math
from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

from policies.records.base import Record, Source
from policies.records.leases import Heartbeat
from policies.records.pod import PODS
from policies.store.cluster import Cluster
from policies.store.view import MissingOwner, View

K = TypeVar("K")
T = TypeVar("T")

# Hears what is being done, how much of it is, and how much there is (0 if that is not known).
ReportProgress = Callable[[str, int, int], None]

REPORT_EVERY = 2048
_LOOKUPS_AT_ONCE = 16


class Origin(Protocol):
    """Where a snapshot's objects come from."""

    # Each reason that the origin gave for not knowing, with what would close that gap.
    gaps: dict[str, str]

    async def fill(self, cluster: Cluster, source: Source[Record]) -> None:
        """Opens the source's table, and either fills it or says why it is in doubt."""

    async def look_up(self, missing: MissingOwner) -> str | None:
        """None if the owner is known to be gone, else why its pods must wait."""

    async def heartbeat(self, node: str) -> Heartbeat: ...

    async def state(self, cluster: Cluster) -> Record | None:
        """podsweep's state record, if there is one and it may be read."""


class Snapshot:
    def __init__(self, origin: Origin, cluster: Cluster, progress: ReportProgress) -> None:
        self.origin, self.cluster, self._progress = origin, cluster, progress
        self._filled: set[Source[Record]] = set()

    async def records(self, source: Source[Record]) -> dict[str, Record]:
        if source not in self._filled:
            self._filled.add(source)
            await self.origin.fill(self.cluster, source)
        return self.cluster.tables[source].records

    async def pods(self) -> dict[str, Record]:
        return await self.records(PODS)

    async def ask(self, subject: K, question: Callable[[K, View], T]) -> T:
        return (await self.ask_each([subject], question))[0]

    async def ask_each(self, subjects: Iterable[K], question: Callable[[K, View], T]) -> list[T]:
        """The answers in order, each given once nothing more could be fetched for it."""
        answers: dict[int, T] = {}
        pending = list(enumerate(subjects))
        total = len(pending)
        while pending:
            lacking = []
            owners: dict[MissingOwner, None] = {}
            for place, subject in pending:
                answer = question(subject, view := View(self.cluster))
                while view.missing_sources or view.missing_lease:
                    await self._fetch(view)
                    answer = question(subject, view := View(self.cluster))
                if view.missing_owners:
                    owners |= dict.fromkeys(view.missing_owners)
                    lacking.append((place, subject))
                    continue
                answers[place] = answer
                if len(answers) % REPORT_EVERY == 0:
                    self._progress("Deciding", len(answers), total)
                    await asyncio.sleep(0)  # where Ctrl-C is heard
            await self._look_up(list(owners))
            pending = lacking
        return [answers[place] for place in range(total)]

    async def _fetch(self, view: View) -> None:
        if node := view.missing_lease:  # one read stands for any time that is asked about
            self.cluster.heartbeats[node] = (await self.origin.heartbeat(node))._replace(asked=math.inf)
        else:
            await self.records(view.missing_sources[0])

    async def _look_up(self, owners: list[MissingOwner]) -> None:
        queue = enumerate(owners)

        async def work() -> None:
            for done, missing in queue:
                missing.answered(self.cluster, await self.origin.look_up(missing))
                self._progress("Looking up owners", done, len(owners))

        await asyncio.gather(*(work() for _ in range(min(len(owners), _LOOKUPS_AT_ONCE))))
