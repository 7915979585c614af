"""The Argo Workflow record, and the names that Argo puts on its pods."""

from collections.abc import Iterable
from typing import Self

import msgspec

from policies.base.selectors import Selector
from policies.base.times import Timestamp, seconds
from policies.records.base import Json, Kind, Object, Record, Source, Wire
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
    fulfilled: frozenset[str]  # IDs of the nodes whose outcome is stored; left empty once complete
    nodes_problem: str | None  # why `fulfilled` is not known

    def parts_changed(self, old: Self) -> Iterable[str] | None:
        """A finished step concerns its own pod only, which keeps a workflow's cost linear in its pods."""
        if msgspec.structs.replace(self, version=old.version, fulfilled=old.fulfilled) != old:
            return None
        return self.fulfilled ^ old.fulfilled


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


def _fulfilled(status: _Status) -> tuple[frozenset[str], str | None]:
    if status.offload_node_status_version:
        return frozenset(), "its nodes are offloaded to a database"
    try:
        nodes = _decode_nodes(status.nodes)
        if not nodes and status.compressed_nodes:
            nodes = _decode_nodes(unpack(status.compressed_nodes))
    except (ValueError, RecursionError) as error:
        return frozenset(), f"its nodes are unreadable: {error}"
    results = status.task_results_completion_status or {}
    return frozenset(
        node_id
        for node_id, node in (nodes or {}).items()
        if results.get(node_id, True)
        and (
            (node.phase in ENDED_PHASES and node.task_result_synced is not False)
            or node.phase in ("Skipped", "Omitted")
        )
    ), None


def _pod_gc(spec: _Spec | None) -> tuple[PodGC | None, str | None]:
    try:
        pod_gc = _decode_pod_gc(spec.pod_gc) if spec else None
    except ValueError as error:
        return None, str(error)
    return pod_gc, pod_gc.label_selector.problem() if pod_gc and pod_gc.label_selector else None


def _parse(raw: Json) -> Workflow:
    wire = _decode(raw)
    status = wire.status or _Status()
    ended = status.phase in ENDED_PHASES
    complete = ended and wire.metadata.label_map().get(COMPLETED) == "true"
    fulfilled, nodes_problem = (frozenset[str](), None) if complete else _fulfilled(status)
    return Workflow(
        *wire.metadata.record(),
        status.phase or "",
        complete,
        seconds(status.finished_at) if ended else None,
        *_pod_gc(status.stored_workflow_template_spec or wire.spec),
        fulfilled,
        nodes_problem,
    )


WORKFLOWS = Source(WORKFLOW, _parse)
