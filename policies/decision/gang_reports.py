"""Every gang as `plan` shows it."""

from collections.abc import Iterable, Mapping
from itertools import chain

from policies.decision.gang import GangReport, decide_as_keeper
from policies.gangs.membership import keys_of
from policies.gangs.shape import GangKey
from policies.spec.policy import Policy
from policies.store.view import View


def gangs(view: View, policy: Policy, now: float) -> dict[GangKey, tuple[GangReport, ...]]:
    """Every gang that has pods. What the view found missing is the caller's to fetch."""
    keys = {key for pod in view.cluster.pods.records.values() for key in keys_of(pod, policy)}
    return {key: decide_as_keeper(key, view, policy, now).reports for key in keys}


def in_order(found: Mapping[GangKey, Iterable[GangReport]]) -> list[GangReport]:
    reports = chain.from_iterable(found.values())
    return sorted(reports, key=lambda report: (report.namespace, report.name, report.kind, report.rule))
