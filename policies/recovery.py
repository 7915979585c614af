"""What a live pod's own times tell of a recovery that podsweep may not have seen."""

from collections.abc import Iterator

from policies.file.schema import Live
from policies.records.core import NODES
from policies.records.pod import Pod
from policies.view import View


def _between_attempts(pod: Pod) -> bool:
    return any(container.restarts and container.reasons for container in pod.containers)


def _transitions(body: Live, pod: Pod, view: View) -> Iterator[float | None]:
    """When each condition that the rule asks about last changed."""
    if body.node_ready is not None:
        yield view.get(NODES, "", pod.node).ready_changed
    asked = {match.type for match in body.conditions or ()}
    for condition, changed in pod.conditions():
        if changed and asked & {None, condition.type}:
            # Without a readiness probe each attempt of a crash loop is Ready, so only a steady run counts.
            yield min(changed, pod.steady_until or 0.0) if _between_attempts(pod) else changed


def last_recovery(body: Live, pod: Pod, view: View) -> float | None:
    """The latest end of a time in which a pod that matches now may long have failed to match."""
    # A transition does not say how long the state before it lasted. Only a watcher knows that it was brief.
    ends = [at for at in _transitions(body, pod, view) if at and at < view.cluster.watched_since]
    by_container = body.reasons or body.exit_codes or (body.states and pod.phase not in body.states)
    if by_container and pod.steady_until:
        ends.append(pod.steady_until)
    return max(ends, default=None)
