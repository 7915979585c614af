"""Manifests of Jobs and CronJobs, and of nodes' Leases."""

import time

from tests.support import objects

TEMPLATE = {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app"}]}}


def finished_status(outcome="Complete", ended=None):
    """As the API server demands it of a Job that has ended."""
    at = objects.timestamp(time.time() - 7200 if ended is None else ended)
    target = "SuccessCriteriaMet" if outcome == "Complete" else "FailureTarget"
    conditions = [objects.condition(kind, True, at) for kind in (target, outcome)]
    return {"startTime": at, "conditions": conditions} | (
        {"completionTime": at} if outcome == "Complete" else {}
    )


def job(name, namespace="default", *, outcome="Complete", ended=None, spec=None, status=None, **metadata):
    """With `outcome=None` it has not finished."""
    status = (finished_status(outcome, ended) if outcome else {}) | (status or {})
    spec = {"template": TEMPLATE} | (spec or {})
    return objects.manifest("batch/v1", "Job", name, namespace, spec=spec, status=status, **metadata)


def lease(node, renewed):
    spec = {"holderIdentity": node, "renewTime": objects.timestamp(renewed).replace("Z", ".000000Z")}
    return objects.manifest("coordination.k8s.io/v1", "Lease", node, "kube-node-lease", spec=spec)


def lost_node(name, since, status="Unknown"):
    node = objects.node(name)
    ready = {"type": "Ready", "status": status, "lastTransitionTime": objects.timestamp(since)}
    return node | {"status": node["status"] | {"conditions": [ready]}}


def once_a_year(ago):
    """A schedule whose last run was that many seconds ago."""
    at = time.gmtime(time.time() - ago)
    return f"{at.tm_min} {at.tm_hour} {at.tm_mday} {at.tm_mon} *"


def overdue_cron_job(scene, ago, **spec):
    """Its controller starts the run that it has missed at once."""
    spec |= {"schedule": once_a_year(ago), "timeZone": "UTC"}
    status = {"lastScheduleTime": objects.timestamp(time.time() - 3600)}
    return scene.create("batch/v1", "CronJob", "cron", spec=spec, status=status)
