"""Every gang as `plan` shows it."""

from collections.abc import Iterable, Mapping
from itertools import chain

from policies.base.causes import Doubt
from policies.decision.gang import GangReport, decide_gang
from policies.gangs.membership import keys_of
from policies.gangs.record import recall
from policies.gangs.shape import GangKey
from policies.spec.policy import Policy
from policies.store.view import View


def foresee(key: GangKey, view: View, policy: Policy, now: float) -> tuple[GangReport, ...]:
    """As the controller that keeps the record sees it: without a gap, so that its clock stands."""
    try:
        last = recall(key, view)
    except Doubt:
        last = None
    return decide_gang(key, view, policy, now, last).reports


def gangs(view: View, policy: Policy, now: float) -> dict[GangKey, tuple[GangReport, ...]]:
    """Every gang that has pods. What the view found missing is the caller's to fetch."""
    keys = {key for pod in view.cluster.pods.records.values() for key in keys_of(pod, policy)}
    return {key: foresee(key, view, policy, now) for key in keys}


def in_order(found: Mapping[GangKey, Iterable[GangReport]]) -> list[GangReport]:
    reports = chain.from_iterable(found.values())
    return sorted(reports, key=lambda report: (report.namespace, report.name, report.kind, report.rule))
