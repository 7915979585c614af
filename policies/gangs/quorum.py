"""What a gang needs in order to work, and what its pods say about that."""

import math
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from policies.records.pod import Pod


def succeeded(pod: Pod) -> bool:
    """Whether it has done its share. A server is Succeeded too, if it exits with 0 when it is stopped."""
    return pod.phase == "Succeeded" and pod.spec.restart_policy != "Always"


class Quorum(NamedTuple):
    """At least `minimum` of its pods, or of its parts. Counts are never added across parts."""

    name: str
    minimum: int
    pods: Sequence[Pod] = ()
    parts: "Sequence[Quorum]" = ()
    batch: bool = False  # a pod that has done its share counts
    overlapping: bool = False  # the first part has all the pods, and the others have them again

    def counts(self, pod: Pod) -> bool:
        if pod.terminating:
            return False
        return self.batch and succeeded(pod) if pod.finished else pod.ready

    def without(self, uids: Container[str]) -> "Quorum":
        pods = [pod for pod in self.pods if pod.uid not in uids]
        return self._replace(pods=pods, parts=[part.without(uids) for part in self.parts])


def _rank(quorum: Quorum, value: Callable[[Quorum, Pod], float], absent: float = math.inf) -> float:
    """The `minimum`-th lowest value, which is the quorum's own; `absent` stands for what is missing."""
    values = [value(quorum, pod) for pod in quorum.pods] + [_rank(p, value, absent) for p in quorum.parts]
    if len(values) < quorum.minimum:
        return max([absent, *values])
    return sorted(values)[quorum.minimum - 1] if quorum.minimum > 0 else -math.inf


def _changed(pod: Pod, condition_type: str) -> float:
    times = (time for condition, time in pod.conditions() if condition.type == condition_type and time)
    return max(pod.created, next(times, pod.created))


def readiness_changed(pod: Pod) -> float:
    return _changed(pod, "Ready")


def crashed(pod: Pod) -> bool:
    return any(container.exit_code or container.restarts for container in pod.containers)


def steady_until(pod: Pod) -> float:
    """Like `readiness_changed`, but the attempts of a crash loop do not move it."""
    return max(pod.created, pod.steady_until or 0.0) if crashed(pod) else readiness_changed(pod)


def met_since(quorum: Quorum) -> float | None:
    """Since when the pods that meet it have done so without a break. None if it is not met."""
    since = _rank(quorum, lambda q, pod: readiness_changed(pod) if q.counts(pod) else math.inf)
    return None if since == math.inf else since


def last_met(quorum: Quorum, absent: float, changed: Callable[[Pod], float] = readiness_changed) -> float:
    """The latest that it can have been met, if pods that are gone or going counted until `absent`."""

    def counted_until(q: Quorum, pod: Pod) -> float:
        if q.counts(pod):
            return math.inf
        return absent if pod.terminating else changed(pod)

    return -_rank(quorum, lambda q, pod: -counted_until(q, pod), -absent)


def starting_until(quorum: Quorum, grace: float) -> float:
    """Until when pods that are still starting would make up the shortfall."""

    def promising_until(q: Quorum, pod: Pod) -> float:
        if q.counts(pod):
            return math.inf
        if not pod.node or pod.terminating or pod.finished or crashed(pod):
            return -math.inf
        return _changed(pod, "PodScheduled") + grace

    return -_rank(quorum, lambda q, pod: -promising_until(q, pod))


def tally(quorum: Quorum) -> tuple[int, int]:
    """Pods available and pods needed. A part's spare pods never hide what another lacks."""
    if not quorum.parts:
        return sum(map(quorum.counts, quorum.pods)), quorum.minimum
    tallies = [tally(part) for part in quorum.parts]
    lacking = [max(needed - available, 0) for available, needed in tallies]
    if quorum.overlapping:
        (available, needed), short = tallies[0], max(lacking)
    else:
        best = sorted(range(len(tallies)), key=lacking.__getitem__)[: quorum.minimum]
        available = sum(count for count, _ in tallies)
        needed, short = sum(tallies[i][1] for i in best), sum(lacking[i] for i in best)
    return (needed - short if short else available), needed


def shortfall(quorum: Quorum) -> str:
    """What an unmet quorum lacks, in words."""
    if not quorum.parts:
        return f"{quorum.name} has {tally(quorum)[0]} of the {quorum.minimum} available pods it needs"
    unmet = [part for part in quorum.parts if met_since(part) is None]
    if unmet and quorum.minimum == len(quorum.parts):
        return shortfall(unmet[0])
    whole = len(quorum.parts) - len(unmet)
    return f"{quorum.name} has {whole} of the {quorum.minimum} whole replicas it needs"
