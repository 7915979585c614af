"""Keeps the `MarkMemory` right, so that clocks run and stop also where the label cannot be written."""

import time
from collections.abc import Mapping

from policies.decision.marking import lapses_after
from policies.records.marks import Markable
from policies.spec.verdict import Verdict
from policies.spec.writes import MARK, UNMARK
from policies.store.cluster import Cluster
from policies.store.mark_memory import REAL


class Labels:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._memory = cluster, cluster.marks
        # By key, the objects whose clock is right only in memory, and why their label could not be written.
        self.unwritable: dict[str, str] = {}

    def watched(self, record: Markable) -> None:
        """Hears of an event, which shows when a label of another replica was stored."""
        if record.mark and record.mark.since and record.mark.since > self._cluster.watched_since:
            self._memory.seen_stored(record.uid, record.mark.since, time.time())

    def decided(self, record: Markable, verdict: Verdict, now: float) -> None:
        if lapses := lapses_after(verdict, record, self._memory, now):
            self._memory.lapses[record.uid] = lapses
        else:
            self._memory.lapses.pop(record.uid, None)

    def dry_run(self, record: Markable, verdicts: Mapping[str, Verdict]) -> bool:
        """Makes these verdicts' changes of the label in memory, by slot. True if any changed."""
        before = self._memory.unwritten.pop(record.uid, {})
        marks = {slot: mark for slot, mark in before.items() if slot in verdicts or slot == REAL}
        for slot, verdict in verdicts.items():
            if verdict.write is MARK and verdict.mark:
                marks[slot] = verdict.mark
            elif verdict.write is UNMARK:
                marks.pop(slot, None)
        if marks:
            self._memory.unwritten[record.uid] = marks
        return marks != before

    def patched(self, record: Markable, verdict: Verdict) -> None:
        self.drop_unwritten(record)
        since = verdict.mark.since if verdict.write is MARK and verdict.mark else None
        if since and since != (record.mark and record.mark.since):
            self._memory.seen_stored(record.uid, since, time.time())

    def refused(self, record: Markable, verdict: Verdict, why: str) -> None:
        """The server does not take this change of the label, so it is made in memory alone."""
        mark = verdict.mark
        self.drop_unwritten(record)
        self._memory.set_unwritten(record.uid, REAL, mark)
        new_clock = mark and verdict.after_label and mark.since != (record.mark and record.mark.since)
        if mark is None or mark.lapsed or new_clock:
            self.unwritable[record.key] = why

    def drop_unwritten(self, record: Markable) -> None:
        self.unwritable.pop(record.key, None)
        self._memory.set_unwritten(record.uid, REAL, None)
