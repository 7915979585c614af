"""The Argo Workflow record, and the names that Argo puts on its pods."""

from array import array
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Self

import msgspec

from policies.base.selectors import Selector
from policies.base.times import Timestamp, seconds
from policies.records.base import Json, Kind, Object, Record, Source, Steps, Wire
from policies.records.compression import unpack
from policies.records.marks import ARGO_NODE_NAME

WORKFLOW = Kind("argoproj.io", "Workflow")

WORKFLOW_LABEL = "workflows.argoproj.io/workflow"
COMPLETED = "workflows.argoproj.io/completed"
COMPONENT = "workflows.argoproj.io/component"
INSTANCE_ID = "workflows.argoproj.io/controller-instanceid"
NODE_ID = "workflows.argoproj.io/node-id"
NODE_NAME = ARGO_NODE_NAME
POD_GC_STRATEGY = "workflows.argoproj.io/pod-gc-strategy"
STATUS_FINALIZER = "workflows.argoproj.io/status"

ENDED_PHASES = ("Succeeded", "Failed", "Error")

# Both are several times what Argo can fit in a workflow.
MOST_NODES = 200_000
LARGEST_NODE = 4 << 20
# If more nodes than this change at once, it is cheaper to wake all the workflow's pods.
_MOST_PARTS = 5000


def digest(node_id: str) -> int:
    """Eight bytes in place of an ID's hundred. Python keys it at random, so no collision can be arranged."""
    return hash(node_id)


class PodGC(msgspec.Struct, frozen=True, rename="camel"):
    strategy: str | None = None
    label_selector: Selector | None = None
    delete_delay_duration: str | int | None = None


class Workflow(Record, frozen=True, gc=False):
    phase: str
    complete: bool  # ended and labelled so: Argo reconciles it no more
    finished_at: float | None
    pod_gc: PodGC | None
    pod_gc_problem: str | None
    fulfilled: bytes = b""  # sorted digests of the nodes whose outcome is stored; left empty once complete
    nodes_problem: str | None = None  # why `fulfilled` is not known

    @property
    def _digests(self) -> "memoryview[int]":
        return memoryview(self.fulfilled).cast("q")

    def has_fulfilled(self, node: int) -> bool:
        digests = self._digests
        return (at := bisect_left(digests, node)) < len(digests) and digests[at] == node

    def parts_changed(self, old: Self) -> Iterable[Hashable] | None:
        """A finished step concerns its own pod only, which keeps a workflow's cost linear in its pods."""
        if msgspec.structs.replace(self, version=old.version, fulfilled=old.fulfilled) != old:
            return None
        changed = (
            () if self.fulfilled == old.fulfilled else set(self._digests).symmetric_difference(old._digests)
        )
        return changed if len(changed) <= _MOST_PARTS else None


class _Node(Wire):
    phase: str | None = None
    task_result_synced: bool | None = None


_NULL = msgspec.Raw(b"null")


class _Spec(Wire):
    # Decoded apart: a bad podGC must not hide the status from other rules.
    pod_gc: msgspec.Raw = msgspec.field(default=_NULL, name="podGC")


class _Status(Wire):
    phase: str | None = None
    finished_at: Timestamp | None = None
    nodes: msgspec.Raw = _NULL
    compressed_nodes: str | None = None
    offload_node_status_version: str | None = None
    task_results_completion_status: dict[str, bool] | None = None
    stored_workflow_template_spec: _Spec | None = None


class _Workflow(Object):
    spec: _Spec | None = None
    status: _Status | None = None


_decode = msgspec.json.Decoder(_Workflow).decode
_decode_nodes = msgspec.json.Decoder(dict[str, _Node] | None).decode
_decode_pod_gc = msgspec.json.Decoder(PodGC | None).decode


def _fulfilled(nodes: dict[str, _Node], status: _Status) -> dict[int, bool]:
    results = status.task_results_completion_status or {}
    return {
        digest(node_id): results.get(node_id, True)
        and (
            (node.phase in ENDED_PHASES and node.task_result_synced is not False)
            or node.phase in ("Skipped", "Omitted")
        )
        for node_id, node in nodes.items()
    }


def _with_nodes(workflow: Workflow, fulfilled: dict[int, bool]) -> Workflow:
    digests = array("q", sorted(node for node, done in fulfilled.items() if done))
    return msgspec.structs.replace(workflow, fulfilled=digests.tobytes())


def _without_nodes(workflow: Workflow, error: Exception) -> Workflow:
    return msgspec.structs.replace(workflow, nodes_problem=f"its nodes are unreadable: {error}")


def _in_pieces(chunks: Iterable[bytes]) -> Iterator[dict[str, _Node]]:
    """A node map, some nodes for each chunk.

    Argo writes a node's `id` first, which shows where to cut. A cut anywhere else would not decode.
    """
    text = b""
    for chunk in chunks:
        if len(text) > LARGEST_NODE:
            raise ValueError(f"one is larger than {LARGEST_NODE >> 20} MiB")
        text, nodes = text + chunk, None
        if (end := text.rfind(b'},"', 0, text.rfind(b'":{"id":"') + 1)) > 0:
            with suppress(ValueError):
                nodes, text = _decode_nodes(text[:end] + b"}}"), b"{" + text[end + 2 :]
        yield nodes or {}
    yield _decode_nodes(text) or {}


def _with_compressed_nodes(workflow: Workflow, status: _Status) -> Steps[Workflow]:
    fulfilled: dict[int, bool] = {}
    try:
        for nodes in _in_pieces(unpack(status.compressed_nodes or "")):
            if len(fulfilled) + len(nodes) > MOST_NODES:
                raise ValueError(f"there are more than {MOST_NODES:,}")
            fulfilled |= _fulfilled(nodes, status)
            yield
    except (ValueError, RecursionError) as error:
        return _without_nodes(workflow, error)
    return _with_nodes(workflow, fulfilled)


def _pod_gc(spec: _Spec | None) -> tuple[PodGC | None, str | None]:
    try:
        pod_gc = _decode_pod_gc(spec.pod_gc) if spec else None
    except ValueError as error:
        return None, str(error)
    return pod_gc, pod_gc.label_selector.problem() if pod_gc and pod_gc.label_selector else None


def _parse(raw: Json) -> Workflow | Steps[Workflow]:
    wire = _decode(raw)
    status = wire.status or _Status()
    ended = status.phase in ENDED_PHASES
    workflow = Workflow(
        *wire.metadata.record(),
        status.phase or "",
        ended and wire.metadata.label_map().get(COMPLETED) == "true",
        seconds(status.finished_at) if ended else None,
        *_pod_gc(status.stored_workflow_template_spec or wire.spec),
    )
    if workflow.complete:
        return workflow
    if status.offload_node_status_version:
        return msgspec.structs.replace(workflow, nodes_problem="its nodes are offloaded to a database")
    try:
        nodes = _decode_nodes(status.nodes)
    except (ValueError, RecursionError) as error:
        return _without_nodes(workflow, error)
    if not nodes and status.compressed_nodes:
        return _with_compressed_nodes(workflow, status)
    return _with_nodes(workflow, _fulfilled(nodes or {}, status))


WORKFLOWS = Source(WORKFLOW, _parse)
