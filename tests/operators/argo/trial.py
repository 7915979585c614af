"""Runs the workflows beside a deleter, kills both controllers again and again, and lists what went wrong."""

import time
from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

from policies.base.times import parse_time
from policies.records.workflow import COMPLETED
from tests.operators.argo.controller import API, NAMESPACE
from tests.operators.argo.executor import Executor, retry, step_of
from tests.operators.argo.workflows import flows
from tests.operators.naive import naive_deleter
from tests.run.scene import policy
from tests.support.audit import AuditLog
from tests.support.command import Podsweep
from tests.support.kubelet import Kubelet

LEAST_RESTARTS = 3
UP_SECONDS = 12
DOWN_SECONDS = 7  # more than podsweep's notice, so that it does its worst while Argo sees nothing
DEADLINE_SECONDS = 600
LASTING_HARM = {"pod deleted", "ran twice"}


class Outcome(NamedTuple):
    faults: dict  # the kinds that occurred, each with its workflows or steps
    counts: dict


class Trial:
    def __init__(self, argo, plane, podsweep, rule, finalizer, copies):
        self.argo, self.plane, self.admin, self.podsweep, self.rule = argo, plane, plane.admin, podsweep, rule
        self.env = {
            "ARGO_POD_STATUS_CAPTURE_FINALIZER": str(finalizer).lower(),
            "DEFAULT_REQUEUE_TIME": "2s",
        }
        self.flows = {flow.name: flow for flow in flows(copies)}
        self.executor = Executor(self.admin)
        self.steps = {}  # by pod name
        self.to_retry = {name for name, flow in self.flows.items() if flow.shape == "retried"}
        self.counts = Counter(workflows=len(self.flows))
        self.sweeper = None

    def script(self, pod):
        self.steps[pod["metadata"]["name"]] = step_of(pod)
        return self.executor(pod)

    def workflows(self):
        found = self.admin.list(self.admin.collection(API, "Workflow", NAMESPACE))
        return {workflow["metadata"]["name"]: workflow for workflow in found}

    def start_argo(self):
        self.controller = self.argo.start(self.plane, "--qps=200", "--burst=300", env=self.env)

    def restart_podsweep(self):
        if self.sweeper:
            assert self.sweeper.process.running, self.sweeper.output()[-3000:]
            self.sweeper.kill()
            self.counts["podsweep restarts"] += 1
        if self.rule:
            self.sweeper = self.podsweep.start(policy(self.rule)).wait_ready()

    def restart_argo(self):
        log = self.controller.output()
        assert self.controller.running, log[-3000:]
        assert "watch ended with error" not in log, log[-3000:]
        self.controller.kill()
        self.retry_failed()
        time.sleep(DOWN_SECONDS)
        self.retry_failed()
        self.start_argo()
        self.counts["Argo restarts"] += 1

    def retry_failed(self):
        """Only while Argo is down: a delete in its queue goes by name, and would hit the new pod.

        Nor while the old pod has the finalizer: it would linger, and Argo would take it for the new one.
        """
        pods = self.admin.pods(NAMESPACE, labelSelector="step=once")
        for name, workflow in self.workflows().items():
            old = [pod for pod in pods if step_of(pod)[0] == name]
            held = any(pod["metadata"].get("finalizers") for pod in old)
            if name in self.to_retry and _ended(workflow) and not held:
                self.to_retry.remove(name)
                if workflow["status"]["phase"] == "Failed":
                    retry(self.admin, workflow, old)
                    self.counts["retried"] += 1

    def kept(self):
        if self.rule and "finished" in self.rule:
            return set()
        return {(name, step) for name, flow in self.flows.items() for step in flow.kept()}

    def faults(self):
        workflows, runs = self.workflows(), self.executor.runs.copy()
        pods = {step_of(pod): pod["metadata"] for pod in self.admin.pods(NAMESPACE)}
        ended = {name: each["status"] for name, each in workflows.items() if _ended(each)}
        nodes = [
            node for each in workflows.values() for node in each.get("status", {}).get("nodes", {}).values()
        ]
        wanted = {(name, step): n for name, flow in self.flows.items() for step, n in flow.runs().items()}
        kept = self.kept()
        found = {
            "pod deleted": [node["name"] for node in nodes if "pod deleted" in node.get("message", "")],
            "ran twice": [key for key, count in runs.items() if count > wanted.get(key, 0)],
            "did not run": [key for key, count in wanted.items() if runs[key] < count],
            "hangs": workflows.keys() - ended.keys(),
            "wrong phase": [name for name in ended if ended[name]["phase"] != self.flows[name].phase],
            "output lost": [
                node["name"]
                for node in nodes
                if node["type"] == "Pod" and not node.get("outputs", {}).get("parameters")
            ],
            "due pod left": pods.keys() - kept,
            "kept pod deleted": kept - pods.keys(),
            "kept pod not released": [
                key
                for key in kept & pods.keys()
                if pods[key].get("finalizers") or pods[key]["labels"][COMPLETED] != "true"
            ],
        }
        return {kind: sorted(cases) for kind, cases in found.items() if cases}

    def too_early(self, deletes):
        """Deletions before the end of a workflow whose strategy waits for that."""
        workflows = self.workflows()
        return [
            delete.name
            for delete in deletes
            if (flow := self.flows[self.steps[delete.name][0]]).strategy.startswith("OnWorkflow")
            and flow.shape != "retried"  # its first end is no longer on record
            and _ended(workflow := workflows[flow.name])
            and delete.received < parse_time(workflow["status"]["finishedAt"])
        ]

    def print_history(self, audit, steps):
        """Who wrote what to these steps' workflows, pods and task results."""
        for name, step in steps:
            print(f"{name}, step {step}:")
            for write in audit.writes(None):
                if write.resource != "events" and name in (write.name or ""):
                    print(
                        f"  {write.received:.3f}", write.user, write.verb, write.uri, write.name, write.code
                    )

    def run(self):
        began = time.monotonic()
        self.start_argo()
        self.restart_podsweep()
        self.admin.create_all(flow.manifest() for flow in self.flows.values())
        while time.monotonic() < began + DEADLINE_SECONDS:
            faults = self.faults()
            restarting = self.to_retry or self.counts["Argo restarts"] < LEAST_RESTARTS
            harm = faults.keys() & LASTING_HARM
            if (harm if self.rule else harm == LASTING_HARM) or not (faults or restarting):
                break
            if restarting:
                time.sleep(UP_SECONDS / 2)
                self.restart_podsweep()
                time.sleep(UP_SECONDS / 2)
                self.restart_argo()
            else:
                time.sleep(2)
        time.sleep(DOWN_SECONDS)  # any deletion that is still on its way lands
        faults = self.faults()
        audit = AuditLog(self.plane)
        writes = audit.writes(None, resource="pods", verb="delete", code=200)
        deletes = {user: [w for w in writes if w.user == user] for user in ("podsweep", "operator")}
        if self.kept() and (early := self.too_early(deletes["podsweep"])):
            faults["deleted before the workflow ended"] = early
        if self.rule:
            self.print_history(audit, faults.get("ran twice", [])[:3])
        totals = {
            "pods": self.executor.runs.total(),
            "kept": len(self.admin.pods(NAMESPACE)),
            "deleted by podsweep": len(deletes["podsweep"]),
            "deleted by Argo": len(deletes["operator"]),
            "seconds": round(time.monotonic() - began),
        }
        return Outcome(faults, dict(self.counts) | totals)


def _ended(workflow):
    return workflow["metadata"].get("labels", {}).get(COMPLETED) == "true"


def trial(argo, rule, finalizer, copies):
    """With no rule, the naive deleter takes podsweep's place."""
    # After a restart Argo lists pods, then watches from no version. A lagging watch cache would answer with
    # pods older than the list's, and Argo would set finished nodes running again.
    with argo.plane("--watch-cache-sizes=pods#0") as plane, ExitStack() as stack:
        this = Trial(argo, plane, Podsweep(plane, plane.directory), rule, finalizer, copies)
        stack.enter_context(Kubelet(plane.admin, NAMESPACE, script=this.script, bind="node-1"))
        if rule is None:
            stack.enter_context(naive_deleter(plane, NAMESPACE))
        outcome = this.run()
        if outcome.faults and rule:
            print(this.controller.output()[-5000:], this.sweeper.output()[-5000:], sep="\n")
            for pod in plane.admin.pods(NAMESPACE):
                if step_of(pod) in outcome.faults.get("due pod left", [])[:3]:
                    print(pod["status"]["phase"], pod["metadata"] | {"managedFields": None})
        return outcome
