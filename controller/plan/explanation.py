"""All that can be said of one pod or job."""

from difflib import get_close_matches
from itertools import chain
from typing import NamedTuple

from controller.plan.jobs import taking_verdict, with_its_job
from controller.plan.overrides import unheeded
from controller.plan.plan import with_gaps_as_doubt, with_its_gang
from controller.plan.snapshot import Snapshot
from controller.plan.stuck import as_stuck, find_stuck
from policies.base.causes import Cause
from policies.decision.changes import Foresight, handed_on
from policies.decision.decide import Trace, decide
from policies.decision.gang import GangReport, decide_as_keeper
from policies.decision.stuck import Stuck
from policies.gangs.membership import keys_of
from policies.gangs.shape import GangKey
from policies.records.base import Record
from policies.spec.policy import Policy
from policies.spec.verdict import Verdict
from policies.store.view import View

_MOST_SUGGESTED = 3
# Comparing names is slow, so only those that begin alike are compared once there are this many.
_MOST_COMPARED = 5000


class Explanation(NamedTuple):
    pod: Record
    verdict: Verdict
    trace: Trace
    gangs: list[GangReport]
    labelled_first: Verdict | None  # set if `verdict` is what follows its owner's label
    unheeded: list[str]  # settings that were found where `overrides` does not look
    stuck: Stuck | None


async def explain(snapshot: Snapshot, pod: Record, policy: Policy, at: float) -> Explanation:
    def traced(pod: Record, view: View) -> tuple[Verdict, Trace, Verdict | None]:
        trace: Trace = []
        verdict = decide(pod, view, policy, at, trace)
        later: Trace = []
        then = handed_on(pod, verdict, view, policy, at, later)
        return (then, later, verdict) if then else (verdict, trace, None)

    def reports_of(key: GangKey, view: View) -> tuple[GangReport, ...]:
        return decide_as_keeper(key, view, policy, at).reports

    verdict, trace, first = await snapshot.ask(pod, traced)
    reports = await snapshot.ask_each(dict.fromkeys(keys_of(pod, policy)), reports_of)
    gangs = [*chain.from_iterable(reports)]
    if gangs:
        verdict = Foresight(snapshot.cluster, policy, at).as_member(pod, verdict)
    ignored = await snapshot.ask(pod, lambda pod, view: unheeded(pod, view, policy))
    stuck = (await find_stuck(snapshot, [pod], at)).get(pod.key)
    if verdict.cause in (Cause.UNCLAIMED, Cause.WHOLE_JOB):
        verdict = with_its_job(verdict, await taking_verdict(snapshot, pod, policy, at))
    verdict = with_gaps_as_doubt(with_its_gang(as_stuck(verdict, stuck), gangs), snapshot)
    return Explanation(pod, verdict, trace, gangs, first, ignored, stuck)


def near(name: str, pods: list[Record]) -> list[Record]:
    """The pods that may have been meant by a name that none has."""
    if longer := [pod for pod in pods if pod.name.startswith(name)]:
        return longer[:_MOST_SUGGESTED]
    if len(pods) > _MOST_COMPARED:
        pods = [pod for pod in pods if pod.name.startswith(name[:4])][:_MOST_COMPARED]
    by_name = {pod.name: pod for pod in pods}
    return [by_name[found] for found in get_close_matches(name, by_name, _MOST_SUGGESTED, 0.75)]
