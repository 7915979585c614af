"""The policy of the fault run, and the few things in it that a reload changes."""

import orjson

NAMESPACE = "default"
ARGO_DELAY, NOTICE, CRASHING_FOR, KEEP_LAST = 1, 4, 4, 3


def _labelled(**labels):
    return {"selector": {"matchLabels": labels}}


def text(*, spare, after):
    rules = [
        *([{"name": "spare", **_labelled(spare="yes"), "keep": {}}] if spare else []),
        {"name": "argo", "argo": {"delay": f"{ARGO_DELAY}s"}},
        {"name": "training", "kubeflow": {}},
        {"name": "crashing", "live": {"states": ["CrashLoopBackOff"], "after": f"{CRASHING_FOR}s"}},
        {"name": "newest", **_labelled(sweep="newest"), "finished": {"after": 0, "keepLast": KEEP_LAST}},
        {"name": "notice", **_labelled(sweep="notice"), "notice": f"{NOTICE}s", "finished": {"after": 0}},
        {"name": "plain", **_labelled(sweep="plain"), "finished": {"after": f"{after}s"}},
    ]
    header = {"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy"}
    return orjson.dumps(header | {"limits": {"evictions": {"total": 100_000}}, "rules": rules}).decode()
