"""A small cluster with a pod of each fate, as manifests that need no server."""

import orjson

from tests.support import objects
from tests.support.objects import manifest, pod, stored

NOW = 1_900_000_000
AT = objects.timestamp(NOW)
HOUR, DAY = 3600, 86400

POLICY = {
    "rules": [
        {"name": "audits", "selector": {"matchLabels": {"purpose": "audit"}}, "keep": {}},
        {"name": "argo", "argo": {}},
        {"name": "evicted", "finished": {"reasons": ["Evicted"], "after": "10m"}},
        {"name": "jobs", "ownerKinds": {"include": ["Job"]}, "finished": {"after": "24h"}},
        {"name": "crash-loops", "live": {"states": ["CrashLoopBackOff"], "restarts": 20, "after": "30m"}},
    ]
}


def old(obj, **metadata):
    return stored(obj, created=NOW - 30 * DAY, **metadata)


def owner(kind, name, namespace="shop", api_version="apps/v1", **body):
    return old(manifest(api_version, kind, name, namespace, **body))


def evicted(name, namespace="shop", *, ago=HOUR, **options):
    options.setdefault("owner", owner("ReplicaSet", "web", namespace))
    return old(pod(name, namespace, phase="Failed", reason="Evicted", ended=NOW - ago, **options))


def shop():
    web = owner("ReplicaSet", "web-5d9c7", spec={"replicas": 2})
    report = owner("Job", "report", api_version="batch/v1")
    nodes = {"build-compile": "Succeeded", "build-test": "Running"}
    build = old(objects.workflow("build", "ci", strategy="OnPodCompletion", nodes=nodes))
    done = {"phase": "Succeeded", "ended": NOW - 2 * HOUR}
    return [
        web,
        report,
        build,
        *(old(objects.workflow_pod(build, name, ended=NOW - 60)) for name in nodes),
        evicted("web-5d9c7-x2k8p", owner=web),
        evicted("web-5d9c7-b7wqn", owner=web, labels={"podsweep.io/keep": "true"}),
        evicted("debug", owner=None),
        old(pod("web-5d9c7-m4tzr", "shop", owner=web, waiting="CrashLoopBackOff", restarts=41)),
        old(pod("web-5d9c7-q9fjd", "shop", owner=web)),
        old(pod("report-7hc2v", "shop", owner=report, **done)),
        old(pod("report-audit", "shop", owner=report, labels={"purpose": "audit"}, **done)),
    ]


def as_list(items):
    return orjson.dumps({"apiVersion": "v1", "kind": "List", "items": list(items)})
