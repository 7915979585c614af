"""A pod as the API server has it: which logs it can have, and what of it may be stored."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from policies.records.details import REDACTED, env_values, without
from policies.records.pod import FINISHED_PHASES

_CONTAINERS = {
    "initContainers": "initContainerStatuses",
    "containers": "containerStatuses",
    "ephemeralContainers": "ephemeralContainerStatuses",
}
# Deployment tools keep a copy of the whole manifest in an annotation: as JSON, as YAML, or packed.
_COPY_KEY = re.compile("last-applied|/applied$|/original$")
_COPY_VALUE = re.compile(r'"env\\*"\s*:|^[- ]*env:', re.MULTILINE)
_NAME_VALUE_LISTS = ("env", "httpHeaders")
_FREE_TEXT = ("message", "command", "args")
# Each text is searched for each env value. Past this many characters, a pod would stall the event loop.
_MOST_SEARCHED = 100_000_000


class Run(NamedTuple):
    """One run of a container, which has one log."""

    container: str
    previous: bool
    ended: bool
    no_log: str | None  # why there is no need to ask for it


class Manifest:
    def __init__(self, raw: bytes) -> None:
        self._pod = orjson.loads(raw)
        self._spec, self._status = self._pod.get("spec") or {}, self._pod.get("status") or {}
        self._secrets, self._searched = set(env_values(raw)), 0
        self.uid: str = self._pod["metadata"]["uid"]
        self.finished = self._status.get("phase") in FINISHED_PHASES
        self.runs = list(self._runs())

    @property
    def final(self) -> bool:
        """A pod can be Failed while a container still runs."""
        return self.finished and all(run.ended for run in self.runs)

    def scrubbed(self, text: str) -> str:
        self._searched += len(self._secrets) * (len(text) + 100)
        return without(self._secrets, text) if self._searched < _MOST_SEARCHED else REDACTED

    def redacted(self) -> dict[str, Any]:
        """To be called once."""
        pod: dict[str, Any] = self._pod
        pod["metadata"].pop("managedFields", None)
        annotations = pod["metadata"].get("annotations", {})
        for key, value in annotations.items():
            is_copy = _COPY_KEY.search(key) or _COPY_VALUE.search(value)
            annotations[key] = REDACTED if is_copy else self.scrubbed(value)
        self._redact(self._spec)
        self._redact(self._status)
        return pod

    def _redact(self, part: dict[str, Any]) -> None:
        for key, value in part.items():
            if isinstance(value, dict):
                self._redact(value)
            elif key in _FREE_TEXT and value:
                part[key] = self.scrubbed(value) if isinstance(value, str) else [*map(self.scrubbed, value)]
            elif isinstance(value, list):
                for item in value:
                    if key in _NAME_VALUE_LISTS and "value" in item:
                        item["value"] = REDACTED
                    elif isinstance(item, dict):
                        self._redact(item)

    def _runs(self) -> Iterator[Run]:
        """A node finds a log by name, so until it reports on this pod it could serve a predecessor's."""
        unreported = self._status.get("phase") == "Pending"
        for specs, statuses in _CONTAINERS.items():
            by_name = {status["name"]: status for status in self._status.get(statuses) or ()}
            for name in (container["name"] for container in self._spec.get(specs) or ()):
                status = by_name.get(name, {})
                state = status.get("state") or {}
                ran_before = bool(status.get("restartCount") or status.get("lastState"))
                no_log = None
                if not self._spec.get("nodeName"):
                    no_log = "the pod had no node"
                elif not ran_before and ("waiting" in state or (unreported and not status)):
                    no_log = "the container never started"
                yield Run(name, False, self.finished and "running" not in state, no_log)
                if ran_before:
                    yield Run(name, True, self.finished, no_log)
