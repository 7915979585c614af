"""What podsweep asks of each kind of owner."""

from typing import Protocol

from policies.records.base import OwnerRef
from policies.records.pod import Pod
from policies.store.view import View


class OwnerKind(Protocol):
    """Each answer is a reason in words, or None for no. A module with these two functions is one."""

    def still_reads(self, pod: Pod, ref: OwnerRef, view: View) -> str | None:
        """Whether the owner has yet to store what it needs from this finished pod."""

    def still_runs(self, pod: Pod, ref: OwnerRef, view: View) -> str | None:
        """Whether the owner runs to completion, and has not got there."""
