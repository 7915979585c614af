"""Writes that take several pods at once: deleting a job, and failing one. Each pod's verdict must agree."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from policies.base.causes import Cause, Doubt
from policies.base.names import TTL
from policies.base.words import counted
from policies.decision.archive import archives, stored
from policies.decision.marking import own_mark
from policies.owners.guard import owner_hold
from policies.records.base import Record
from policies.records.jobs import BATCH_JOBS, JOB_SOURCES, AnyJob
from policies.records.pod import PODS, Pod
from policies.rules.fail_job import job_of
from policies.rules.overrides import inherited_keep, wait_of
from policies.spec.policy import Policy, Rule
from policies.spec.rule_kind import Case
from policies.spec.verdict import Action, Hold, Removal, Together, Verdict, Wait
from policies.store.table import OwnerKey, by_owner
from policies.store.topics import Named
from policies.store.view import View

Decide = Callable[[Record, View, Policy, float], Verdict]

_DOUBTS = (Cause.SYNCING, Cause.UNREADABLE, Cause.MALFORMED)
_LABELLED_WITHIN = 1.0  # a label that is only in memory wakes no other pod


def _dependents(job: AnyJob, view: View) -> Iterator[Pod | AnyJob]:
    """What the garbage collector takes with it, such as an MPIJob's launcher Job and that one's pods."""
    owners: list[Record] = [job]
    seen = {job.uid}
    sources = dict.fromkeys((BATCH_JOBS, JOB_SOURCES[type(job)]))
    for owner in owners:
        bucket = owner.namespace, owner.uid
        found: list[Pod | AnyJob] = [*view.related(PODS, by_owner, bucket)]
        for source in sources:
            # A reference that names a schedule is not to this owner, whatever UID it has.
            found += (each for each in view.related(source, by_owner, bucket) if not each.scheduled)
        for each in sorted(found, key=lambda record: record.key):
            if each.uid not in seen:
                seen.add(each.uid)
                owners.append(each)
                yield each


def _together(
    removal: Removal, job: AnyJob, pods: Sequence[tuple[Pod, Rule]], behind: Hold | None, case: Case[Any]
) -> Removal:
    """Each pod comes with the rule under which it would go, which may want it archived."""
    gates = (
        (pod, stored(case._replace(record=pod, rule=rule), case.now))
        for pod, rule in pods
        if archives(rule, case.policy) and not pod.terminating
    )
    unstored = [(pod, hold) for pod, hold in gates if hold]
    if unstored and (behind is None or behind.cause is Cause.ARCHIVE):
        behind = unstored[0][1]
    together = Together(job, tuple(pod for pod, _ in pods), tuple(pod for pod, _ in unstored))
    return replace(removal, together=together, behind=behind)


def _objection(pod: Pod, verdict: Verdict, case: Case[AnyJob]) -> Hold | None:
    """Why a finished pod keeps its job, however long that has waited."""
    if verdict.cause in _DOUBTS:
        raise Doubt(verdict.cause, f"its pod {pod.name}: {verdict.reason}")
    if verdict.removal_time is None and verdict.cause not in (Cause.UNCLAIMED, Cause.TERMINATING):
        why = f"rule {verdict.rule}: {verdict.reason}" if verdict.rule else verdict.reason
    elif pod.finalizers:  # it would be left Terminating, with no owner
        why = f"it has the finalizer {pod.finalizers[0]}"
    elif pod.mark and pod.mark.by != case.view.cluster.name:
        why = f"the podsweep named {pod.mark.by!r} has labelled it"
    elif hold := owner_hold(Case(pod, *case[1:])) or inherited_keep(pod, case.view, case.policy):
        why = hold.reason
    else:
        return None
    return Hold(Cause.ITS_PODS, f"its pod {pod.name} stays: {why}", verdict.again)


def with_its_pods(removal: Removal, case: Case[AnyJob], decide: Decide) -> Hold | Removal:
    """A job goes no sooner than the last of its pods would by itself."""
    job, _, view, policy, now = case
    pods, waits, behind = [], [], None
    for each in _dependents(job, view):
        if isinstance(each, AnyJob):
            if not each.outcome:
                return Hold(Cause.ITS_PODS, f"its {each} has not finished")
            own = decide(each, view, policy, now)
            if own.cause in _DOUBTS:
                raise Doubt(own.cause, f"its {each}: {own.reason}")
            if each.finalizers or own.cause in (Cause.UNTOUCHABLE, Cause.KEEP_RULE):
                why = f"it has the finalizer {each.finalizers[0]}" if each.finalizers else own.reason
                return Hold(Cause.ITS_PODS, f"its {each} stays: {why}")
            view.to_confirm.append((JOB_SOURCES[type(each)], each))
            continue
        if not each.finished:
            return Hold(Cause.ITS_PODS, f"its pod {each.name} has not finished")
        verdict = decide(each, view, policy, now)
        if hold := _objection(each, verdict, case):
            return hold
        pods.append((each, case.rule))
        if verdict.cause is Cause.UNCLAIMED and (TTL in each.labels or TTL in each.annotations):
            if isinstance(ttl := wait_of(each, view, policy, 0.0), Hold):
                return Hold(ttl.cause, f"its pod {each.name}: {ttl.reason}")
            waits.append(Wait.after(each, each.ended, ttl[0], f"the end of its pod {each.name} ({TTL})"))
        if (due := verdict.removal_time) is not None:
            waits.append(Wait(0.0, due, f"its pod {each.name} is due under rule {verdict.rule}"))
            if verdict.cause or (verdict.again and not verdict.write):
                reason = f"it waits for its pod {each.name}: {verdict.reason}"
                if behind is None or behind.cause is Cause.ARCHIVE:
                    behind = Hold(verdict.cause or Cause.ITS_PODS, reason, verdict.again)
    # A pod that is due by now sets no time: that of an unlabelled one moves with the clock.
    later = [wait for wait in waits if wait.seconds or wait.until(now) > now]
    return _together(replace(removal, others=tuple(later)), job, pods, behind, case)


def _unfinished(pod: Record) -> OwnerKey | None:
    return by_owner(pod) if isinstance(pod, Pod) and not pod.finished else None


def _rule_if_due(pod: Pod, case: Case[Pod], decide: Decide) -> Rule | Hold:
    real = decide(pod, case.view, case.policy, case.now)
    verdict = next((each for each in real.dry_runs if each.rule == case.rule.name), real)
    if verdict.action is not Action.FAIL_JOB:
        return Hold(Cause.WHOLE_JOB, f"its Job's pod {pod.name} is not stuck: {verdict.reason}", real.again)
    if verdict.cause is not Cause.WHOLE_JOB:
        return Hold(Cause.WHOLE_JOB, f"its Job's pod {pod.name} is not due yet", real.again)
    if own_mark(case.record, case.view) and not own_mark(pod, case.view):
        return Hold(
            Cause.WHOLE_JOB, f"its Job's pod {pod.name} is labelled first", case.now + _LABELLED_WITHIN
        )
    return next(rule for rule in case.policy.rules if rule.name == verdict.rule)


def with_its_siblings(removal: Removal, case: Case[Pod], decide: Decide) -> Removal:
    """A Job fails once all its unfinished pods are due. The first by name asks the others, and writes."""
    pod, view, job = case.record, case.view, job_of(case)
    assert job
    keys = view.siblings(_unfinished, _unfinished(pod))
    if (first := min(keys)) != pod.key:
        view.reads.append(Named(PODS, first))  # only a change to that one can make this one the first
        pods = counted(len(keys), "unfinished pod")
        reason = f"{job} fails once its {pods} are all due, as told for {first}"
        return replace(removal, behind=Hold(Cause.WHOLE_JOB, reason))
    siblings = sorted(view.related(PODS, _unfinished, _unfinished(pod)), key=lambda each: each.key)
    rules, behind = [case.rule] * len(siblings), None
    for place, each in enumerate(siblings[1:], 1):
        if isinstance(found := _rule_if_due(each, case, decide), Hold):
            behind = found
            break
        rules[place] = found
    if job.active > len(siblings):
        behind = Hold(Cause.WHOLE_JOB, f"{job} has pods that podsweep has not seen")
    return _together(removal, job, list(zip(siblings, rules, strict=True)), behind, case)
