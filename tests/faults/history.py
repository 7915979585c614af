"""Every state of every object, and every write of podsweep's, rebuilt from the API server's audit log."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

import orjson

_RESOURCES = [
    {"group": "", "resources": ["pods", "pods/status", "pods/eviction", "configmaps"]},
    {"group": "argoproj.io"},
    {"group": "kubeflow.org"},
]
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitManagedFields": True,
    "rules": [
        {
            "level": "RequestResponse",
            "users": ["admin"],
            "verbs": ["create", "patch", "delete"],
            "resources": _RESOURCES,
            "omitStages": ["RequestReceived"],
        },
        {"level": "Request", "users": ["podsweep"], "verbs": ["get", "create", "patch", "delete"],
         "resources": _RESOURCES[:1]},
    ],
}  # fmt: skip


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@dataclass
class State:
    """It took effect between `asked` and `answered`. `object` is None once the name is free."""

    asked: float
    answered: float
    object: dict | None


@dataclass
class Write:
    verb: str  # patch, delete or evict
    key: tuple[str, str, str]
    asked: float
    read: float  # when podsweep last read the pod
    # These three stay as they are if the server was killed before it answered.
    answered: float = math.inf
    code: int | None = None
    body: dict = field(default_factory=dict)

    @property
    def accepted(self):
        return self.code is not None and self.code < 300

    @property
    def unknown(self):
        return self.code is None or self.code >= 500


class History:
    def __init__(self, log):
        self._log, self._offset = log, 0
        self._reads = {}
        self._writes = {}
        self.states = defaultdict(list)  # by resource, namespace and name; all but podsweep's changes

    @property
    def writes(self):
        return self._writes.values()

    def catch_up(self):
        with self._log.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    self._note(orjson.loads(line))
        return self

    def during(self, key, start, end):
        """The objects that may have stood under the key at some time in the span; None for none."""
        states = [State(-math.inf, -math.inf, None), *self.states[key]]
        ends = [state.answered for state in states[1:]] + [math.inf]
        return [s.object for s, until in zip(states, ends, strict=True) if s.asked <= end and until >= start]

    def _note(self, event):
        target, verb = event["objectRef"], event["verb"]
        key = target["resource"], target.get("namespace"), target.get("name")
        asked, answered = seconds(event["requestReceivedTimestamp"]), seconds(event["stageTimestamp"])
        code = event.get("responseStatus", {}).get("code")
        if event["user"]["username"] == "admin":
            if code < 300:
                stored = None if verb == "delete" else event["responseObject"]
                self.states[key].append(State(asked, answered, stored))
        elif verb == "get":
            self._reads[key] = max(asked, self._reads.get(key, 0))
        elif target["resource"] == "pods" and "dryRun" not in event["requestURI"]:
            verb = "evict" if verb == "create" else verb
            write = self._writes.setdefault(
                event["auditID"], Write(verb, key, asked, self._reads.get(key, 0))
            )
            if code:
                write.answered, write.code, write.body = answered, code, event.get("requestObject", {})
