"""What podsweep asks of each condition."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Generic, TypeVar

import msgspec
from msgspec import Meta

from policies.records.base import Record, Source
from policies.records.containers import Role
from policies.records.pod import Pod
from policies.spec.keys import doc
from policies.spec.problems import Problems
from policies.spec.verdict import Skip
from policies.store.view import View

V = TypeVar("V")


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """A pod, as one rule's conditions see it."""

    pod: Pod
    roles: tuple[Role, ...]  # the containers that count
    now: float
    cluster_view: View | None = None

    @property
    def view(self) -> View:
        assert self.cluster_view, "a condition that reads other objects must list them in `reads`"
        return self.cluster_view


class Condition(Generic[V]):
    """One key under `finished` and `live`, whose value is a `V`. It is listed in `table.py`."""

    doc: ClassVar[str]
    reads: ClassVar[tuple[Source[Record], ...]] = ()  # other than the pod
    by_container: ClassVar[bool] = False  # whether `initContainers` and `ephemeralContainers` bear on it

    @classmethod
    def key(cls, **extra: object) -> Meta:
        return doc(cls.doc, condition=cls(), **extra)

    @abstractmethod
    def unmet(self, wanted: V, candidate: Candidate) -> Skip | None:
        """Why the pod does not meet it. If time alone will change that, the answer says when."""

    @abstractmethod
    def words(self, wanted: V, candidate: Candidate) -> Iterable[str]:
        """What a pod that meets it was claimed for."""

    def spares_healthy(self, wanted: V) -> bool:
        """Whether a new, healthy pod is sure not to meet it."""
        return False

    def covers(self, wide: V, narrow: V) -> bool:
        """Whether every pod that meets `narrow` is sure to meet `wide`."""
        return wide == narrow

    def recovered_until(self, wanted: V, candidate: Candidate) -> float | None:
        """Until when the pod may have been well for long, without podsweep seeing it. Restarts `after`."""
        return None

    def problems(self, wanted: V) -> Problems:
        return iter(())

    def warnings(self, wanted: V) -> Iterable[str]:
        """Each continues "rule NAME"."""
        return ()


class AnyOf(Condition[tuple[V, ...]]):
    """A list, of which one entry is enough."""

    def words(self, wanted: tuple[V, ...], candidate: Candidate) -> Iterable[str]:
        return ()

    def covers(self, wide: tuple[V, ...], narrow: tuple[V, ...]) -> bool:
        return set(narrow) <= set(wide)
