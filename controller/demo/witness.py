"""Watches the demo's pods, so that all that is shown is what the API server said."""

from collections import defaultdict
from collections.abc import Callable
from enum import StrEnum

import orjson

from controller.demo.actor import Actor
from policies.records.pod import Pod, parse_pod


class Happening(StrEnum):
    LABELLED = "labelled"
    DELETED = "deleted"
    EVICTED = "evicted"


def _was_evicted(pod: Pod) -> bool:
    return any(condition.reason == "EvictionByEvictionAPI" for condition in pod.condition_states)


class Witness:
    def __init__(self, actor: Actor, namespace: str, tell: Callable[[Happening, Pod], None]) -> None:
        self._actor, self._namespace, self._tell = actor, namespace, tell
        self._version = actor.pod_list(namespace)["metadata"]["resourceVersion"]
        self.history: dict[str, list[Happening]] = defaultdict(list)

    def pods(self) -> list[Pod]:
        return [parse_pod(orjson.dumps(item)) for item in self._actor.pod_list(self._namespace)["items"]]

    def watch_for(self, seconds: int) -> None:
        for kind, obj in self._actor.pod_events(self._namespace, self._version, seconds):
            pod = parse_pod(orjson.dumps(obj))
            self._version = pod.version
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
