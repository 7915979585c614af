"""The request for each write. Each names the very object that was judged."""

import math
from typing import NamedTuple

from controller.kube.client import JSON, MERGE_PATCH, METADATA
from controller.kube.resources import JOBS, PODS, Resource
from policies.base import names
from policies.base.times import format_time
from policies.records.base import Record
from policies.records.jobs import LOWERED_DEADLINE, AnyJob
from policies.records.marks import Mark, Markable
from policies.records.pod import Pod
from policies.spec.verdict import Verdict
from policies.spec.writes import DELETE, EVICT, FAIL_JOB, FORCE_DELETE, FORCED, MARK, SET_FAILED, Write


class Request(NamedTuple):
    method: str
    path: str
    body: dict[str, object]
    content_type: str
    accept: str


def _mark_fields(mark: Mark | None) -> tuple[dict[str, str | None], dict[str, str | None]]:
    """The labels and annotations of a merge patch that sets the mark, or takes it off."""
    if mark is None:
        return {names.MARKED: None}, dict.fromkeys(names.MARK_ANNOTATIONS)
    times = (None if at is None else format_time(at) for at in (mark.since, mark.delete_after, mark.lapsed))
    return {names.MARKED: mark.by}, dict(zip(names.MARK_ANNOTATIONS, (mark.rule, *times), strict=True))


def patch(resource: Resource, record: Markable, write: Write, name: str, mark: Mark | None = None) -> Request:
    """By the podsweep called `name`."""
    labels: dict[str, str | None] = {**write.labels}
    metadata: dict[str, object] = {"uid": record.uid, "resourceVersion": record.version, "labels": labels}
    if write is MARK or (write.unmarks and record.mark and record.mark.by == name):
        marked, metadata["annotations"] = _mark_fields(mark if write is MARK else None)
        labels |= marked
    if write.drops_finalizer in record.finalizers:
        metadata["finalizers"] = write.foreseen(record, name).finalizers
    path = resource.path(record.namespace, record.name)
    return Request("PATCH", path, {"metadata": metadata}, MERGE_PATCH, METADATA)


def deletion(resource: Resource, record: Record, **options: object) -> Request:
    body: dict[str, object] = {
        "apiVersion": "v1",
        "kind": "DeleteOptions",
        "preconditions": {"uid": record.uid, "resourceVersion": record.version},
        **options,
    }
    # The reply is not read, and metadata alone is the cheapest for the server to write.
    return Request("DELETE", resource.path(record.namespace, record.name), body, JSON, METADATA)


def _change(path: str, record: Record, **fields: object) -> Request:
    body: dict[str, object] = {"metadata": {"uid": record.uid, "resourceVersion": record.version}, **fields}
    return Request("PATCH", path, body, MERGE_PATCH, METADATA)


def as_dry_run(request: Request) -> Request:
    """Says so in the query and in the body's options: for a DELETE with a body, the query is ignored."""
    body = request.body
    if request.method == "DELETE":
        body = body | {"dryRun": ["All"]}
    elif isinstance(options := body.get("deleteOptions"), dict):
        body = body | {"deleteOptions": options | {"dryRun": ["All"]}}
    return request._replace(path=f"{request.path}?dryRun=All", body=body)


def trial_deletion(pod: Pod) -> Request:
    """Without the version, or a pod whose status keeps changing would conflict before admission is asked."""
    request = deletion(PODS, pod)
    return as_dry_run(request._replace(body=request.body | {"preconditions": {"uid": pod.uid}}))


def eviction(pod: Record, grace: float | None = None) -> Request:
    """Without the version: the server ignores it for an unready pod, and for a Ready one spends the
    disruption budget before it finds the conflict. The caller reads the pod afresh instead."""
    options: dict[str, object] = {"preconditions": {"uid": pod.uid}}
    if grace is not None:
        # 0 would force-delete: the pod would be replaced while it may still run.
        options["gracePeriodSeconds"] = max(math.ceil(grace), 1)
    body: dict[str, object] = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": options,
    }
    return Request("POST", PODS.path(pod.namespace, pod.name, "eviction"), body, JSON, JSON)


def for_verdict(resource: Resource, record: Markable, verdict: Verdict, name: str) -> Request:
    assert verdict.write
    if verdict.write is DELETE and isinstance(record, AnyJob):
        # Without this, deleting a batch/v1 Job orphans its pods.
        return deletion(resource, record, propagationPolicy="Background")
    if verdict.write is DELETE:
        return deletion(resource, record)
    if verdict.write is SET_FAILED:
        status = {"phase": "Failed", "reason": FORCED, "message": f"Rule {verdict.rule}: {verdict.reason}"}
        return _change(PODS.path(record.namespace, record.name, "status"), record, status=status)
    if verdict.write is FORCE_DELETE:
        return deletion(resource, record, gracePeriodSeconds=0)
    if verdict.write is FAIL_JOB:
        assert verdict.together
        job = verdict.together.job
        return _change(
            JOBS.path(job.namespace, job.name), job, spec={"activeDeadlineSeconds": LOWERED_DEADLINE}
        )
    if verdict.write is EVICT:
        return eviction(record, verdict.grace)
    assert not verdict.write.removes, f"{verdict.write} has no request"
    return patch(resource, record, verdict.write, name, verdict.mark)
