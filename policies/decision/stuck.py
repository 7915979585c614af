"""Why a pod that should have ended is still there. This needs no rule, and leads to no write."""

from enum import StrEnum
from typing import NamedTuple

from policies.records.containers import Role
from policies.records.core import Node
from policies.records.pod import Pod
from policies.rules.fail_job import has_job

# A kubelet and the controllers need a moment after the grace period. On a lost node, nobody is at work.
_USUAL_DELAY = 60.0


class StuckOn(StrEnum):
    LOST_NODE = "lost-node"
    FINALIZER = "finalizer"
    KUBELET = "kubelet"


class Stuck(NamedTuple):
    on: StuckOn
    reason: str
    finalizers: tuple[str, ...] = ()


def is_overdue(pod: Pod, now: float) -> bool:
    return pod.deletion is not None and pod.deletion.at <= now


def stuck_terminating(pod: Pod, node: Node | None, now: float) -> Stuck | None:
    """`node` is None if it is gone, or cannot be seen."""
    if pod.deletion is None or not is_overdue(pod, now):
        return None
    # A pod whose finalizer waits for its phase, as a Job's does, waits for its node all the same.
    waits_for_node = not (pod.deletion.forced and (pod.finished or not pod.node))
    if waits_for_node and node and node.silent:
        return Stuck(StuckOn.LOST_NODE, f"stuck Terminating on the lost node {pod.node}")
    if now < pod.deletion.at + _USUAL_DELAY:
        return None
    if pod.finalizers and (pod.finished or pod.deletion.forced):
        names = f"finalizer{'s' * (len(pod.finalizers) > 1)} {', '.join(pod.finalizers)}"
        return Stuck(StuckOn.FINALIZER, f"stuck Terminating on the {names}", pod.finalizers)
    return Stuck(StuckOn.KUBELET, f"stuck Terminating, as the kubelet of {pod.node} has not stopped it")


def kept_alive_by_sidecar(pod: Pod) -> bool:
    """Whether some containers of a Job's pod have succeeded, none has failed, and others run on."""
    codes = {each.exit_code for each in pod.containers if each.role is Role.MAIN}
    return has_job(pod) and pod.phase == "Running" and not pod.terminating and codes == {0, None}
