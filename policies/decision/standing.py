"""A request can wait to go out. These are the grounds of a removal that may change meanwhile, unannounced."""

from collections.abc import Callable

from policies.base.causes import Doubt
from policies.records.base import Labelled
from policies.rules.overrides import bearers
from policies.spec.policy import Policy
from policies.spec.verdict import Verdict
from policies.store.cluster import Cluster
from policies.store.view import View


def grounds_of(
    record: Labelled, verdict: Verdict, cluster: Cluster, policy: Policy
) -> Callable[[float], bool]:
    """Call it with no wait since the decision. The result tells whether they still stand at a given time."""

    def settings() -> object:
        if not (policy.overrides.inherits and verdict.write and verdict.write.removes):
            return None
        try:
            found = bearers(record, View(cluster), policy, policy.overrides.places)
            return [(each.record.kept, each.ttls) for each in found]
        except Doubt as doubt:
            return doubt.cause

    judged = settings()
    return lambda now: now < verdict.closes and settings() == judged
