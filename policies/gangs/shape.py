"""What an adapter makes of a gang's objects. The state machine knows nothing else of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from policies.gangs.quorum import Quorum
from policies.gangs.settings import GangKind, GangSettings
from policies.records.base import Record, Source
from policies.records.pod import Pod
from policies.store.mark_memory import REAL
from policies.store.view import View

# The name of the unit that is the whole gang.
WHOLE = ""
DEFAULT_DELAY = 600.0


class GangKey(NamedTuple):
    """Holds the owner's name but not its UID, because pod labels carry no UID."""

    kind: GangKind
    namespace: str
    name: str  # of the owner, or the label's value
    part: str = ""  # the replica's index, or the label's key
    slot: str = REAL  # a dry-run rule follows the gang apart, under its own name

    def __str__(self) -> str:
        if self.kind == "label":
            return f"{self.part}={self.name}"
        return f"{self.name}-{self.part}" if self.part else self.name


class Pause(NamedTuple):
    """Why falling short is no breach now."""

    reason: str
    forgets: bool = True  # earlier health says nothing of the gang that comes out of this
    intended: bool = True  # however long it lasts, nobody needs telling


UPDATING = Pause("it is being updated", intended=False)
DELETING = Pause("its owner is being deleted")
SCALED_IN = Pause("it is scaled below its minimum")
# It also looks so while one owner's only pod is being replaced. The record tells which it is.
NOTHING_MISSING = SCALED_IN._replace(forgets=False)
FINISHED = Pause("its job has finished")


class Unit(NamedTuple):
    """What is terminated together: the whole gang, or a part that can go alone."""

    quorum: Quorum
    members: Sequence[Pod]
    pause: Pause | None = None
    incarnation: frozenset[str] = frozenset()  # UIDs that all change when its own operator recycles it
    unsettled: str | None = None  # why its objects are in flux
    deferred: str | None = None  # why this part may not go alone
    maybe_scaled: str | None = None  # why it cannot be told whether its missing pods were scaled away


class Shape(NamedTuple):
    units: Mapping[str, Unit]  # WHOLE comes first
    revision: frozenset[str]  # an element not seen before means a new revision; a lost one means nothing
    delay: float = DEFAULT_DELAY  # unless the rule has `after`
    recycles_after: float = 0.0  # how long a breach lasts before its own operator recycles it
    batch: bool = False  # Failed members are for their owner to deal with
    ephemeral: bool = False  # nothing but its pods shows that it is meant to be running


class Observed(NamedTuple):
    key: GangKey
    pods: Sequence[Pod]  # all that claim to be members
    body: GangSettings
    view: View


class Adapter(NamedTuple):
    # The name and part of the gang that a pod says it is in.
    claim: Callable[[Pod], tuple[str, str] | None]
    # Takes the record of the first source, or None if there are no sources. None means scaled away.
    shape: Callable[[Observed, Any], Shape | None]
    # A label selector that finds at least the gang's pods.
    selector: Callable[[GangKey], str]
    # All that describes a gang, its owner's first.
    sources: tuple[Source[Record], ...] = ()
    # Whether its pods can have any owners, which are then asked for their replicas.
    loose: bool = False
    unit_of: Callable[[Pod], str] = lambda _: WHOLE
