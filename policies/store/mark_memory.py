"""What this process knows of marks beyond what the objects carry. Losing it only makes waits start again."""

from policies.records.marks import Mark

# The slot of the real label. A dry-run rule's slot is its name.
REAL = ""


class MarkMemory:
    """All by the object's UID."""

    def __init__(self) -> None:
        # Marks that could not be written, or must not be, by slot.
        self.unwritten: dict[str, dict[str, Mark]] = {}
        # When a mark stopped matching, whether or not that could be written, by its `since`.
        self.lapses: dict[str, dict[float, float]] = {}
        # A mark's `since`, and when the server was first seen to have it. A notice runs from then.
        self.stored: dict[str, tuple[float, float]] = {}
        # Objects on which admission has refused their owner's own label, such as Argo's `completed`.
        self.refuses_labels: set[str] = set()

    def unwritten_mark(self, uid: str, slot: str) -> Mark | None:
        marks = self.unwritten.get(uid)
        return marks.get(slot) if marks else None

    def set_unwritten(self, uid: str, slot: str, mark: Mark | None) -> None:
        marks = {name: each for name, each in self.unwritten.pop(uid, {}).items() if name != slot}
        if marks := marks | ({slot: mark} if mark else {}):
            self.unwritten[uid] = marks

    def seen_stored(self, uid: str, since: float, now: float) -> None:
        if self.stored.get(uid, (None,))[0] != since:
            self.stored[uid] = since, now

    def forget(self, uid: str) -> None:
        for known in (self.unwritten, self.lapses, self.stored):
            known.pop(uid, None)
        self.refuses_labels.discard(uid)
