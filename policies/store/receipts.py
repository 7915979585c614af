"""What the archive has acknowledged to this process. Losing it only means asking the archive again."""

import msgspec

from policies.records.pod import Pod


class Receipt(msgspec.Struct, frozen=True, gc=False):
    finished: bool  # whether the pod had finished when it was stored
    at: float  # monotonic; when the archive answered


class Receipts:
    """All by the pod's UID."""

    def __init__(self) -> None:
        self.given: dict[str, Receipt] = {}
        self.problems: dict[str, str] = {}  # why the last try gave none
        self.waived = False  # in a dry run or a pause, which stores nothing and removes nothing

    def of(self, pod: Pod) -> Receipt | None:
        """One from before the pod finished does not cover its last lines."""
        receipt = self.given.get(pod.uid)
        return receipt if receipt and (receipt.finished or not pod.finished) else None

    def forget(self, uid: str) -> None:
        self.given.pop(uid, None)
        self.problems.pop(uid, None)
