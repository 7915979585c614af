"""Grove: a replica of a PodCliqueSet is a gang, and one of a scaling group a part that can go alone."""

import re
from collections.abc import Sequence

from policies.base.causes import Cause, Doubt
from policies.gangs.kinds.grove_records import (
    CLIQUE_SETS,
    CLIQUES,
    SCALING_GROUPS,
    CliqueSet,
    GroupTemplate,
    Scaled,
    Size,
)
from policies.gangs.quorum import Quorum, met_since
from policies.gangs.shape import DELETING, SCALED_IN, UPDATING, WHOLE, Adapter, Observed, Pause, Shape, Unit
from policies.records.base import Record, Source
from policies.records.pod import Pod
from policies.store.table import OwnerKey, by_owner

_SET, _REPLICA = "app.kubernetes.io/part-of", "grove.io/podcliqueset-replica-index"
_GROUP, _GROUP_REPLICA = "grove.io/podcliquescalinggroup", "grove.io/podcliquescalinggroup-replica-index"
# Lets a Grove that terminates gangs itself act first.
HEAD_START = 60.0
# Each has a place in the gang's one ConfigMap.
MOST_GROUP_REPLICAS = 2000


def _claim(pod: Pod) -> tuple[str, str] | None:
    if not pod.owner or pod.owner.kind != CLIQUES.kind:
        return None
    name, index = pod.labels.get(_SET), pod.labels.get(_REPLICA, "")
    return (name, index) if name and re.fullmatch("[0-9]{1,9}", index) else None


def _unit_of(pod: Pod) -> str:
    return f"{pod.labels[_GROUP]}-{pod.labels.get(_GROUP_REPLICA)}" if _GROUP in pod.labels else WHOLE


def _pause(found: Scaled | None, size: Size) -> Pause | None:
    if found and found.updating:
        return UPDATING
    return SCALED_IN if size.replicas < size.minimum else None


def _joined(name: str, minimum: int, parts: Sequence[Unit]) -> Unit:
    return Unit(
        Quorum(name, minimum, parts=[part.quorum for part in parts]),
        [pod for part in parts for pod in part.members],
        next((part.pause for part in parts if part.pause), None),
        frozenset().union(*(part.incarnation for part in parts)),
        next((part.unsettled for part in parts if part.unsettled), None),
    )


class _Replica:
    """Finds one replica's objects by the names that Grove gives them."""

    def __init__(self, seen: Observed, owner: CliqueSet) -> None:
        self.seen, self.owner = seen, owner
        self.pods: dict[OwnerKey | None, list[Pod]] = {}
        for pod in seen.pods:
            self.pods.setdefault(by_owner(pod), []).append(pod)

    def _find(self, source: Source[Scaled], name: str, parent: Record | None) -> Scaled | None:
        found = self.seen.view.find(source, self.seen.key.namespace, name)
        owned = found and parent and by_owner(found) == (parent.namespace, parent.uid)
        return found if found and owned and not found.terminating else None

    def clique(self, prefix: str, template: str, parent: Record | None) -> Unit:
        name = f"{prefix}-{template}"
        found = self._find(CLIQUES, name, parent)
        if found is None:
            quorum = Quorum(f"clique {name}", max(self.owner.cliques[template].minimum, 1))
            return Unit(quorum, (), unsettled=f"PodClique {name} is missing")
        pods = self.pods.get((found.namespace, found.uid), [])
        quorum = Quorum(f"clique {name}", found.size.minimum, pods)
        return Unit(quorum, pods, _pause(found, found.size), frozenset({found.uid}))

    def group(self, template: GroupTemplate) -> tuple[Unit, dict[str, Unit]]:
        """The scaling group as a whole, and its replicas."""
        name = f"{self.seen.key}-{template.name}"
        found = self._find(SCALING_GROUPS, name, self.owner)
        size = found.size if found else template.size
        if size.replicas > MOST_GROUP_REPLICAS:
            raise Doubt(Cause.MALFORMED, f"scaling group {name} has over {MOST_GROUP_REPLICAS} replicas")
        if unknown := set(template.cliques) - self.owner.cliques.keys():
            raise Doubt(Cause.MALFORMED, f"scaling group {name} names the unknown clique {min(unknown)}")
        replicas = {}
        for replica in (f"{name}-{index}" for index in range(size.replicas)):
            cliques = [self.clique(replica, clique, found) for clique in template.cliques]
            replicas[replica] = _joined(replica, len(cliques), cliques)
        group = _joined(f"scaling group {name}", size.minimum, list(replicas.values()))
        if met_since(group.quorum) is None:
            why = "its scaling group is below its minimum too, so only the whole gang can go"
            replicas = {replica: unit._replace(deferred=why) for replica, unit in replicas.items()}
        return group._replace(pause=_pause(found, size) or group.pause), replicas


def _shape(seen: Observed, owner: CliqueSet) -> Shape | None:
    index = int(seen.key.part)
    if index >= owner.replicas:
        return None
    replica = _Replica(seen, owner)
    grouped = {clique for group in owner.groups for clique in group.cliques}
    parts = [replica.clique(str(seen.key), name, owner) for name in owner.cliques if name not in grouped]
    children: dict[str, Unit] = {}
    for template in owner.groups:
        group, replicas = replica.group(template)
        parts.append(group)
        children |= replicas
    whole = _joined("it", len(parts), parts)
    pause = DELETING if owner.terminating else UPDATING if index in owner.updating else whole.pause
    units = {name: unit._replace(pause=pause) for name, unit in ({WHOLE: whole} | children).items()}
    return Shape(units, owner.revision, owner.termination_delay + HEAD_START, owner.termination_delay)


ADAPTER = Adapter(
    _claim,
    _shape,
    lambda key: f"{_SET}={key.name},{_REPLICA}={key.part}",
    (CLIQUE_SETS, SCALING_GROUPS, CLIQUES),
    unit_of=_unit_of,
)
