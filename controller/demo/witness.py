"""Watches the demo's pods, so that all that is shown is what the API server said."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from enum import StrEnum

import orjson

from controller.sandbox.admin import Admin
from controller.settings import Failure
from policies.records.pod import Pod, parse_pod


class Happening(StrEnum):
    LABELLED = "labelled"
    DELETED = "deleted"
    EVICTED = "evicted"


def _was_evicted(pod: Pod) -> bool:
    return any(condition.reason == "EvictionByEvictionAPI" for condition in pod.condition_states)


class Witness:
    def __init__(self, admin: Admin, namespace: str, tell: Callable[[Happening, Pod], None]) -> None:
        self._admin, self._tell = admin, tell
        self._path = admin.collection("v1", "Pod", namespace)
        self._version = admin.get(self._path)["metadata"]["resourceVersion"]
        self.history: dict[str, list[Happening]] = defaultdict(list)

    def pods(self) -> list[Pod]:
        return [parse_pod(orjson.dumps(item)) for item in self._admin.list(self._path)]

    def watch_for(self, seconds: int) -> None:
        for kind, pod in self._events(seconds):
            history = self.history[pod.name]
            if kind == "DELETED":
                history.append(Happening.EVICTED if _was_evicted(pod) else Happening.DELETED)
            elif pod.mark and not history:
                history.append(Happening.LABELLED)
            else:
                continue
            self._tell(history[-1], pod)

    def gone(self, name: str) -> bool:
        return bool({Happening.DELETED, Happening.EVICTED} & {*self.history[name]})

    def _events(self, seconds: int) -> Iterator[tuple[str, Pod]]:
        query = f"watch=true&resourceVersion={self._version}&timeoutSeconds={seconds}"
        with closing(self._admin.connect()) as connection:
            connection.request("GET", f"{self._path}?{query}", headers=self._admin.headers)
            for line in connection.getresponse():
                event = orjson.loads(line)
                if event.get("type", "ERROR") == "ERROR":
                    raise Failure(f"the watch on the demo's pods failed: {line.decode()}")
                pod = parse_pod(orjson.dumps(event["object"]))
                self._version = pod.version
                yield event["type"], pod
