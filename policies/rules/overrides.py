"""Finds the `podsweep.io/keep` and `podsweep.io/ttl` of an object, its owners and its namespace."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from policies.base.causes import Cause
from policies.base.durations import format_duration, parse_duration
from policies.base.names import KEEP, TTL
from policies.owners.builtin import BUILT_IN
from policies.owners.guard import FIXED
from policies.records.base import Kind, Labelled, OwnerRef
from policies.records.core import CRON_JOB, NAMESPACES
from policies.records.jobs import AnyJob
from policies.records.overrides import overrides_on
from policies.records.pod import POD, PODS
from policies.spec.needs import READ, Need, to_judge
from policies.spec.overrides import Place
from policies.spec.policy import Policy, Rule
from policies.spec.verdict import Hold
from policies.store.view import View

# The owners of pods' owners, which is where people put their own settings.
PARENTS = (
    Kind("apps", "Deployment"),
    CRON_JOB,
    Kind("argoproj.io", "CronWorkflow"),
    Kind("tekton.dev", "PipelineRun"),
    Kind("sparkoperator.k8s.io", "ScheduledSparkApplication"),
    Kind("jobset.x-k8s.io", "JobSet"),
    Kind("trainer.kubeflow.org", "TrainJob"),
    Kind("leaderworkerset.x-k8s.io", "LeaderWorkerSet"),
    Kind("grove.io", "PodCliqueSet"),
    Kind("grove.io", "PodCliqueScalingGroup"),
)
_KNOWN = dict.fromkeys((*FIXED, *(Kind(e.group, e.kind) for e in BUILT_IN if e.kind), *PARENTS))
# Anyone can write owner references, in a circle or by the thousand.
_MOST_OWNERS = 16


class Bearer(NamedTuple):
    """An object that may carry the two keys."""

    place: Place
    record: Labelled
    kind: Kind | None = None  # of an owner

    def __str__(self) -> str:
        if self.place == "owner" and self.kind:
            return f"its owner {self.kind.name}/{self.record.name}"
        return f"its namespace {self.record.name}" if self.place == "namespace" else "it"

    @property
    def ttls(self) -> dict[str, str]:
        """By how each is written."""
        both = {"label": self.record.labels, "annotation": self.record.annotations}
        return {form: values[TTL] for form, values in both.items() if TTL in values}


def is_followed(kind: Kind, policy: Policy) -> bool:
    """Only these are read, so that the permissions are known before any pod is seen."""
    return kind in _KNOWN or any(Kind(e.group, e.kind) == kind for e in policy.owners if e.kind)


def _owners(record: Labelled, view: View, policy: Policy) -> Iterator[Bearer]:
    refs: list[OwnerRef] = [ref for ref in record.owners if is_followed(ref.kind, policy)][:_MOST_OWNERS]
    for ref in refs:  # it grows, by the owners' own owners
        if owner := view.owner(PODS if ref.kind == POD else overrides_on(ref.kind), record.namespace, ref):
            yield Bearer("owner", owner, ref.kind)
            parents = [each for each in owner.owners if each not in refs and is_followed(each.kind, policy)]
            refs += parents[: _MOST_OWNERS - len(refs)]


def bearers(record: Labelled, view: View, policy: Policy, places: Collection[Place]) -> Iterator[Bearer]:
    """The nearest first. Each is read only when it is reached, and may raise `Doubt`."""
    if "pod" in places or ("owner" in places and isinstance(record, AnyJob)):  # it is its pods' owner
        yield Bearer("pod", record)
    if "owner" in places:
        yield from _owners(record, view, policy)
    if "namespace" in places:
        yield Bearer("namespace", view.get(NAMESPACES, "", record.namespace))


def inherited_keep(record: Labelled, view: View, policy: Policy) -> Hold | None:
    """The object's own `keep` is not a matter of policy: no rule is even asked about it."""
    for bearer in bearers(record, view, policy, policy.overrides.places):
        if bearer.record.kept:
            return Hold(Cause.UNTOUCHABLE, f"{bearer} has {KEEP}")
    return None


def wait_of(record: Labelled, view: View, policy: Policy, after: float) -> tuple[float, str] | Hold:
    """The nearest `ttl` or else `after`, with what to add to the reason."""
    overrides = policy.overrides
    if not (overrides.inherits or TTL in record.annotations or TTL in record.labels):
        return after, ""
    bearer = next((each for each in bearers(record, view, policy, overrides.places) if each.ttls), None)
    if bearer is None:
        return after, ""
    own, waits = bearer.place == "pod", []
    for form, text in bearer.ttls.items():
        try:
            waits.append((parse_duration(text), form))
        except ValueError as error:
            whose = f"its {TTL} {form}" if own else f"the {TTL} {form} of {bearer}"
            return Hold(Cause.MALFORMED, f"{whose} is malformed: {error}")
    wait, form = max(waits)
    words = f", with a {TTL} {form}" + ("" if own else f" on {bearer}")
    if overrides.max_ttl is not None and wait > overrides.max_ttl:
        return overrides.max_ttl, f"{words}, cut to {format_duration(overrides.max_ttl)} (`maxTTL`)"
    return wait, words


def override_needs(rule: Rule, policy: Policy) -> Iterable[Need]:
    if "namespace" in policy.overrides.places:
        yield to_judge(rule, NAMESPACES)
    if "owner" in policy.overrides.places:
        for kind in (*_KNOWN, *(Kind(e.group, e.kind) for e in policy.owners if e.kind)):
            yield Need(kind, READ, f"what a {kind.name} owns is held, as it may have {KEEP}")
