"""A request can wait to go out. These are the grounds of a removal that may change meanwhile, unannounced."""

from collections.abc import Callable

from policies.base.causes import Doubt
from policies.decision.decide import decide
from policies.records.base import Labelled
from policies.rules.overrides import bearers
from policies.spec.policy import Policy
from policies.spec.verdict import Action, Verdict
from policies.store.cluster import Cluster
from policies.store.view import View


def needs_last_look(verdict: Verdict) -> bool:
    removes = verdict.write is not None and verdict.write.removes
    return removes and (verdict.together is not None or verdict.action is Action.FORCE_DELETE)


def grounds_of(
    record: Labelled, verdict: Verdict, cluster: Cluster, policy: Policy
) -> Callable[[float], bool]:
    """Call it with no wait since the decision. The result tells whether they still stand at a given time."""
    if needs_last_look(verdict):  # it rests on a node or on other pods, with their own rules and windows
        return lambda now: decide(record, View(cluster), policy, now).write is verdict.write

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
