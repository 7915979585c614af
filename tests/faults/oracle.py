"""Judges podsweep's writes from the audit log. It imports nothing of podsweep, and knows one policy.

A write is right if states that stood at its time justify it. For the pod that is the instant of the write,
or for an eviction the read before it. An owner's state counts only if it stood after the pod had finished.
"""

import json
import math
import time
from collections import Counter, defaultdict
from itertools import product
from typing import NamedTuple

from tests.faults.history import seconds
from tests.faults.policy import ARGO_DELAY, CRASHING_FOR, KEEP_LAST, NAMESPACE, NOTICE

MARKED, SINCE, LAPSED, KEEP = (f"podsweep.io/{name}" for name in ("marked", "since", "lapsed", "keep"))
COMPLETED, ARGO_FINALIZER = "workflows.argoproj.io/completed", "workflows.argoproj.io/status"
_POLICY = ("configmaps", NAMESPACE, "policy")
_WATCHED = {"Workflow": "workflows", "PyTorchJob": "pytorchjobs"}
_ENDS = ("Succeeded", "Failed")


class Fate(NamedTuple):
    action: str  # delete, evict, complete (Argo's label), release (Argo's finalizer) or keep
    due: float = 0
    notice: float = 0


_STAYS = Fate("keep")


def _uid(obj):
    return obj["metadata"]["uid"]


def _labels(obj):
    return obj["metadata"].get("labels", {})


def _annotations(obj):
    return obj["metadata"].get("annotations", {})


def _finalizers(obj):
    return obj["metadata"].get("finalizers", [])


def _owner(pod):
    return pod["metadata"].get("ownerReferences", [{}])[0]


def _finished(pod):
    return pod["status"]["phase"] in _ENDS


def _state(pod):
    return pod["status"].get("containerStatuses", [{"state": {}}])[0]["state"]


def _crashing(pod):
    return _state(pod).get("waiting", {}).get("reason") == "CrashLoopBackOff"


def _by_workflow(pod, workflow):
    status = workflow["status"]
    over = status["phase"] in _ENDS
    stored = status.get("nodes", {}).get(pod["metadata"]["name"], {}).get("phase") in _ENDS
    if not _finished(pod) or not (stored or _labels(workflow)[COMPLETED] == "true"):
        return _STAYS
    strategy = workflow["spec"].get("podGC", {}).get("strategy", "")
    if strategy.startswith("OnWorkflow") and not over:
        return Fate("release")
    phase = status["phase"] if strategy.startswith("OnWorkflow") else pod["status"]["phase"]
    if not strategy or (strategy.endswith("Success") and phase != "Succeeded"):
        return Fate("complete")
    return Fate("delete", seconds(status["finishedAt"]) + ARGO_DELAY) if over else Fate("delete", notice=5)


def _by_training_job(pod, job):
    """None if the pod is left to later rules."""
    if job is None or _uid(job) != _owner(pod)["uid"]:
        return None
    if "completionTime" not in job.get("status", {}):
        return _STAYS
    clean = job["spec"]["runPolicy"]["cleanPodPolicy"]
    return Fate("delete") if clean == "All" or (clean == "Running" and not _finished(pod)) else None


def _fate(pod, owner, rules, newer):
    """`newer` counts the finished pods of its owner that are no older."""
    labels, kind = _labels(pod), _owner(pod).get("kind")
    if KEEP in labels or KEEP in _annotations(pod) or ("spare" in rules and "spare" in labels) or not kind:
        return _STAYS
    if kind == "Workflow":
        return _by_workflow(pod, owner)
    if kind == "PyTorchJob" and (fate := _by_training_job(pod, owner)):
        return fate
    if not _finished(pod):
        return Fate("evict", notice=CRASHING_FOR) if _crashing(pod) else _STAYS
    if kind == "Gadget" or "batch.kubernetes.io/job-tracking" in _finalizers(pod):
        return _STAYS
    ended = seconds(_state(pod)["terminated"]["finishedAt"])
    return {
        "plain": Fate("delete", ended + int(rules["plain"]["finished"]["after"].removesuffix("s"))),
        "notice": Fate("delete", notice=NOTICE),
        "newest": Fate("delete") if newer >= KEEP_LAST else _STAYS,
    }.get(labels.get("sweep"), _STAYS)


def _rules(configmap):
    try:
        return {rule["name"]: rule for rule in json.loads(configmap["data"]["policy.yaml"])["rules"]}
    except ValueError:
        return None


def _kind(write):
    if write.verb != "patch":
        return write.verb
    metadata = write.body["metadata"]
    labels = metadata.get("labels", {})
    if COMPLETED in labels:
        return "complete"
    if "finalizers" in metadata:
        return "release"
    if not labels.get(MARKED):
        return "unmark"
    return "lapse" if metadata["annotations"].get(LAPSED) else "mark"


def _newer(pod, siblings):
    created = pod["metadata"]["creationTimestamp"]
    return sum(
        _uid(other) != _uid(pod) and _finished(other) and other["metadata"]["creationTimestamp"] >= created
        for other in siblings
    )


class Oracle:
    """`lag` is how long the faults may keep a change of an owner or of the policy from podsweep."""

    def __init__(self, history, pods, lag):
        self._history, self._lag = history, lag
        self._left = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        self._by_pod, self._siblings = defaultdict(list), defaultdict(list)
        for write in history.writes:
            self._by_pod[write.key].append(write)
        for key, states in history.states.items():
            if key[0] == "pods" and _labels(states[0].object).get("sweep") == "newest":
                self._siblings[_owner(states[0].object)["uid"]].append(key)
        self.judged = Counter()

    def wrong_writes(self):
        wrong = []
        for write in self._effective():
            kind = _kind(write)
            self.judged[kind] += 1
            if kind != "unmark" and not self._justified(write, kind):
                wrong.append((kind, write.key[2], write.asked))
        return wrong

    def leftovers(self):
        """What is still to be done to the pods that are left, taking all waits to be over."""
        rules, found = _rules(self._history.states[_POLICY][-1].object), []
        families = defaultdict(list)
        for pod in self._left:
            families[_owner(pod).get("uid")].append(pod)
        for pod in self._left:
            (owner,) = self._owners(pod, time.time(), math.inf)
            newer = _newer(pod, families[_owner(pod)["uid"]]) if _labels(pod).get("sweep") == "newest" else 0
            action, name = _fate(pod, owner, rules, newer).action, pod["metadata"]["name"]
            if (
                action in ("delete", "evict")
                or (action == "complete" and _labels(pod)[COMPLETED] != "true")
                or (action != "keep" and ARGO_FINALIZER in _finalizers(pod))
            ):
                found.append((action, name))
            elif MARKED in _labels(pod) and (_finished(pod) or LAPSED not in _annotations(pod)):
                found.append(("unmark", name))
        return found

    def _effective(self):
        """The accepted writes, and the last unanswered removal of a pod whose end nothing else explains."""
        left = {pod["metadata"]["name"] for pod in self._left}
        for key, writes in self._by_pod.items():
            yield from (write for write in writes if write.accepted)
            removals = [w for w in writes if w.verb != "patch" and (w.accepted or w.unknown)]
            if (
                removals
                and removals[-1].unknown
                and key[2] not in left
                and self._history.states[key][-1].object
            ):
                yield removals[-1]

    def _owners(self, pod, start, end):
        ref = _owner(pod)
        if ref.get("kind") not in _WATCHED:
            return [None]
        return self._history.during(
            (_WATCHED[ref["kind"]], pod["metadata"]["namespace"], ref["name"]), start, end
        )

    def _policies(self, start, end):
        maps = [each for each in self._history.during(_POLICY, start, end) if each]
        if not all(map(_rules, maps)):  # a replica keeps the last good one that it saw
            maps = [each for each in self._history.during(_POLICY, 0, end) if each]
        return [
            _rules(each) for each in maps if _rules(each) and "podsweep.io/paused" not in _annotations(each)
        ]

    def _surviving_siblings(self, pod, write):
        for key in self._siblings.get(_owner(pod).get("uid"), ()):
            if not any(
                w.verb == "delete" and w.accepted and w.answered < write.asked
                for w in self._by_pod.get(key, ())
            ):
                yield from filter(None, self._history.during(key, write.asked, write.asked)[-1:])

    def _labelled(self, pod, write):
        """The earliest time from which the pod may have carried the label without a break."""
        since = math.inf
        for earlier in sorted(self._by_pod[write.key], key=lambda each: each.asked):
            ours = earlier.body.get("metadata", {}).get("uid", _uid(pod)) == _uid(pod)
            if earlier.verb != "patch" or earlier.asked > write.asked or not ours:
                continue
            if earlier.unknown or (earlier.accepted and _kind(earlier) == "mark"):
                # The clock starts when the label is decided, which a stall puts before its arrival.
                stated = earlier.body.get("metadata", {}).get("annotations", {}).get(SINCE)
                since = min(since, max(earlier.asked - self._lag, seconds(stated) if stated else 0))
            elif earlier.accepted and _kind(earlier) == "unmark":
                since = math.inf
        return since

    def _justified(self, write, kind):
        history, end = self._history, min(write.answered, write.asked + self._lag)
        start = max(write.read, write.asked - self._lag) if kind == "evict" else write.asked
        if kind == "lapse":
            return any(pod and _crashing(pod) for pod in history.during(write.key, 0, end))
        for pod in filter(None, history.during(write.key, start, end)):
            reached = min(
                state.asked
                for state in history.states[write.key]
                if state.object
                and (_uid(state.object), _finished(state.object)) == (_uid(pod), _finished(pod))
            )
            owners = self._owners(pod, max(reached, write.asked - self._lag), write.asked)
            newer = _newer(pod, self._surviving_siblings(pod, write))
            for owner, rules in product(owners, self._policies(write.asked - self._lag, write.asked)):
                if self._allows(_fate(pod, owner, rules, newer), kind, pod, write):
                    return True
        return False

    def _allows(self, fate, kind, pod, write):
        if kind == "mark":
            return fate.action in ("delete", "evict")
        if kind == "release":
            return fate.action != "keep"
        if kind == "complete" or fate.action != kind:
            return fate.action == kind
        return fate.due <= write.asked and self._labelled(pod, write) + fate.notice <= write.asked
