"""The least that a pod waits for its owners' sake, whatever its rule says."""

from collections.abc import Iterator

from policies.owners import argo
from policies.records.core import DAEMON_SET
from policies.records.pod import Pod
from policies.verdict import Wait
from policies.view import View

# A DaemonSet keeps a Failed pod for up to this long as its backoff, and replaces a missing one at once.
DAEMON_SET_BACKOFF = 900.0


def owner_margins(pod: Pod, view: View, labelled: float, *, by_pod_gc: bool) -> Iterator[Wait]:
    if pod.phase == "Failed" and any(ref.kind.is_named(DAEMON_SET.name) for ref in pod.owners):
        backoff = Wait.after(pod, pod.ended, DAEMON_SET_BACKOFF, "the pod's end")
        yield backoff._replace(clock=f"{backoff.clock} (its DaemonSet's backoff)")
    yield from argo.margins(pod, view, labelled, by_pod_gc=by_pod_gc)
