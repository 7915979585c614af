"""One adapter per kind of gang."""

from policies.gangs.kinds import coscheduling, grove, label, leader_worker_set, volcano
from policies.gangs.settings import GangKind
from policies.gangs.shape import Adapter

# A pod is in the first that claims it: those of Grove and LeaderWorkerSet may carry a PodGroup's marker too.
ADAPTERS: dict[GangKind, Adapter] = {
    "grove": grove.ADAPTER,
    "leaderWorkerSet": leader_worker_set.ADAPTER,
    "volcano": volcano.ADAPTER,
    "coscheduling": coscheduling.ADAPTER,
    "label": label.ADAPTER,
}
