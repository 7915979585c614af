"""The pure decisions on virtual time. A gang is stepped only when what it read changes, or at its timer."""

import math

from controller.kube.requests import patch
from controller.kube.resources import PODS as POD_RESOURCE
from policies.decision.decide import decide
from policies.decision.gang import decide_gang
from policies.decision.gang_reports import gangs, in_order
from policies.gangs.membership import keys_of
from policies.gangs.record import Memory, config_map
from policies.records.base import Kind
from policies.spec.writes import MARK, UNMARK
from tests.decisions.world import NOW, World, key_of, policy
from tests.support import objects

AFTER, STABLE_FOR, GRACE, RESET_AFTER = 100, 60, 300, 3600
TIMES = {"after": AFTER, "stableFor": STABLE_FOR, "startupGrace": GRACE, "resetAfter": RESET_AFTER}


def with_units(body):
    """The gang tests reckon their times as numbers of seconds."""
    return {k: f"{v}s" if k in TIMES and isinstance(v, int | float) else v for k, v in body.items()}


def gang_rule(body=None, **keys):
    body = {
        key: value
        for key, value in ({"kinds": ["grove"]} | TIMES | (body or {})).items()
        if value is not None
    }
    return {"name": "gangs", "gang": with_units(body)} | keys


def _merged(old, changes):
    if not isinstance(changes, dict):
        return changes
    new = (old if isinstance(old, dict) else {}) | changes
    return {
        key: _merged((old or {}).get(key), value) if key in changes else value
        for key, value in new.items()
        if value is not None
    }


class Simulation(World):
    def __init__(self, *rules):
        super().__init__()
        self.cluster.state_namespace = "podsweep"
        self.now, self.running = NOW, True
        self.terminations, self.deleted, self.record_writes = [], [], 0
        self.deletions_left, self.denials = math.inf, {}
        self.reports, self._last, self._reads, self._timers = {}, {}, {}, {}
        self.reload(*rules or [gang_rule()])

    def reload(self, *rules):
        self.policy = policy(*rules)
        self._timers = dict.fromkeys(self._timers, 0)

    def crash(self):
        self.running, self._last = False, {}

    def restart(self):
        self.running, self._last, self._timers = True, {}, dict.fromkeys(self._timers, 0)

    def create(self, manifest):
        manifest = objects.stored(manifest, created=self.now)
        self._changed(self.put(manifest))
        return manifest

    def find(self, manifest):
        return self.manifests.get((Kind.of(manifest["apiVersion"], manifest["kind"]), key_of(manifest)))

    def patch(self, manifest, changes):
        self._changed(self.put(_merged(self.find(manifest), changes)))

    def patch_status(self, manifest, status):
        self.patch(manifest, {"status": status})

    def delete(self, manifest):
        self._changed(self.drop(manifest))

    def pods(self, _namespace=None):
        return self.all("Pod")

    def all(self, kind):
        return [manifest for manifest in self.manifests.values() if manifest["kind"] == kind]

    def become(self, pods, state):
        """Binds the pods, and gives them that state as of now."""
        for pod in pods:
            status = objects.pod_status(ended=self.now, **state)
            self.patch(pod, {"spec": {"nodeName": "node-1"}, "status": status})

    def plan(self):
        return in_order(self.ask(lambda view: gangs(view, self.policy, self.now)))

    def state(self, name="set-0"):
        return self.report(name).state

    def report(self, name="set-0"):
        return next(report for reports in self.reports.values() for report in reports if report.name == name)

    def run(self, seconds=0):
        end = self.now + seconds
        while self.running:
            self._settle()
            if (soonest := min(self._timers.values(), default=math.inf)) > end:
                break
            self.now = soonest
        self.now = end
        return self

    def observed(self):
        """Called before each step, and `terminating` when one has begun a termination."""

    def terminating(self, termination):
        self.terminations.append(termination.report.name)

    def _changed(self, topics):
        self._timers |= {key: 0 for key, reads in self._reads.items() if not reads.isdisjoint(topics)}

    def _settle(self):
        for _ in range(50):
            for pod in self.cluster.pods.records.values():
                for key in keys_of(pod, self.policy):
                    self._timers.setdefault(key, 0)
            due = [key for key, at in self._timers.items() if at <= self.now]
            for key in due:
                self._step(key)
            if not due and not self._sweep():
                return
        raise AssertionError("it never comes to rest")

    def _step(self, key):
        self.observed()
        outcome = self.ask(
            lambda view: decide_gang(key, view, self.policy, self.now, self._last.get(key), self.denials)
        )
        self._reads[key], self._timers[key] = set(self.view.reads), outcome.again or math.inf
        self.reports[key] = outcome.reports
        self._last[key] = outcome.memory and Memory(outcome.record, outcome.memory.stored)
        going = outcome.termination
        if going and not going.resumed:
            self.terminating(going)
        if outcome.memory and (going or not self._last[key].is_stored):
            self._store_record(going.record if going else outcome.record, outcome.memory.stored)

    def _store_record(self, record, stored):
        self.record_writes += 1
        if record is None:
            self.delete(objects.manifest("v1", "ConfigMap", stored.name, "podsweep"))
        else:
            manifest = config_map("podsweep", record, str(self.record_writes))
            self.create(_merged(manifest, {"metadata": {"namespace": "podsweep"}}))

    def _sweep(self):
        wrote = False
        for manifest in self.pods():
            pod = self.cluster.pods.records[key_of(manifest)]
            verdict = self.ask(lambda view, pod=pod: decide(pod, view, self.policy, self.now))
            if verdict.write in (MARK, UNMARK):
                self.patch(manifest, patch(POD_RESOURCE, pod, verdict.write, "podsweep", verdict.mark).body)
                wrote = True
            elif verdict.write and self.deletions_left > 0:
                self.deletions_left -= 1
                self.deleted.append(manifest)
                self.delete(manifest)
                wrote = True
        return wrote
