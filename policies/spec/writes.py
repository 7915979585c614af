"""The requests that a decision can ask for."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from policies.records.marks import Markable
from policies.records.pod import Pod

M = TypeVar("M", bound=Markable)


class Write(msgspec.Struct, frozen=True, eq=False):
    name: str  # in logs and metrics
    words: str  # what podsweep does, for `explain`
    # What it takes on the object: each a verb, or a verb and a subresource.
    permissions: tuple[str, ...] = ("patch",)
    removes: bool = False
    # The rest describes a patch.
    unmarks: bool = False
    labels: Mapping[str, str] = {}
    drops_finalizer: str | None = None

    def __repr__(self) -> str:
        return self.name

    def foreseen(self, record: M, name: str) -> M:
        """The object as this patch, by the podsweep called `name`, would leave it."""
        return replace(
            record,
            labels={**record.labels, **self.labels},
            finalizers=tuple(each for each in record.finalizers if each != self.drops_finalizer),
            mark=None if self.unmarks and record.mark and record.mark.by == name else record.mark,
        )


MARK = Write("mark", "labels it")
UNMARK = Write("unmark", "takes its label off", unmarks=True)
DELETE = Write("delete", "deletes it", ("delete",), removes=True)
EVICT = Write(
    "evict", "evicts it, if `limits` and disruption budgets allow", ("get", "create eviction"), removes=True
)
# Its owner replaces the pod from the first of these two on. A Job's controller waits for that phase.
SET_FAILED = Write("set-failed", "sets it to Failed, and then deletes it with no grace", (), removes=True)
FORCE_DELETE = Write("force-delete", "deletes it with no grace", ("delete",), removes=True)
FAIL_JOB = Write("fail-job", "lowers its Job's deadline, so that the Job fails", ("get",), removes=True)

FORCED = "ForceDeletedByPodsweep"  # the `status.reason` that SET_FAILED gives


def was_set_failed(pod: Pod) -> bool:
    return pod.terminating and pod.finished and pod.reason == FORCED
