"""The demo, scene by scene. Each scene checks that what it announced is what happened."""

import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import orjson

from controller.demo import cast
from controller.demo.actor import Actor, acting_on
from controller.demo.witness import Happening, Witness
from controller.sandbox.node import LogServer
from controller.sandbox.plane import ControlPlane, Manifest
from controller.settings import Failure
from controller.terminal import Column, Screen
from policies.base.words import roughly
from policies.records.pod import Pod
from policies.records.workflow import COMPLETED

# Without -P, a `queues.py` in the current folder would be imported in place of ours.
_PODSWEEP = (sys.executable, "-P", "-m", "controller.cli.main")
_PATIENCE = 60.0
_DELETED = (Happening.LABELLED, Happening.DELETED)
_EVICTED = (Happening.LABELLED, Happening.EVICTED)


def _ask(command: str, *arguments: str | Path) -> str:
    done = subprocess.run([*_PODSWEEP, command, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"the demo went wrong: `podsweep {command}` said: {done.stderr.strip()}")
    return done.stdout


class _Story:
    def __init__(self, screen: Screen, plane: ControlPlane, actor: Actor, workflow: Manifest) -> None:
        self._screen, self._actor, self._workflow = screen, actor, workflow
        policy = plane.directory / "policy.yaml"
        policy.write_text(cast.POLICY)
        self._plane = plane
        self._flags: list[str | Path] = ["--policy", policy, "--kubeconfig", plane.kubeconfig("podsweep")]
        self._archive: list[str | Path] = ["--archive", plane.directory / "archive"]
        self._witness = Witness(actor, cast.NAMESPACE, self._happened)
        self._expected: dict[str, Sequence[Happening]] = {}
        self._began = time.monotonic()

    def tell(self) -> None:
        screen = self._screen
        screen.heading("The policy")
        screen.verbatim(cast.RULES, "cyan", 2)
        screen.heading("The pods, and what `podsweep plan` says of them")
        self._show_plan()

        screen.heading("1. The controller starts")
        self._began = time.monotonic()
        with self._plane.spawn(
            [*_PODSWEEP, "run", *self._flags, *self._archive, "--listen", "127.0.0.1:0"]
        ) as self._controller:
            self._await({cast.EVICTED: _DELETED, cast.CRASHING: _EVICTED})
            screen.text(
                "Both workflow pods have finished, but Argo has not stored that yet. "
                "Deleted now, their steps would fail or run twice, so they wait.",
                "dim",
                2,
            )

            screen.heading(f"2. Argo stores the outcome of {cast.BUILD}")
            self._actor.patch(self._workflow, {"status": {"nodes": cast.steps("Succeeded", cast.BUILD)}})
            self._await({cast.BUILD: _DELETED})
            screen.text(f"{cast.TEST} still waits.", "dim", 2)

            screen.heading("3. The workflow completes")
            nodes = cast.steps("Succeeded", cast.TEST)
            status = {"phase": "Succeeded", "finishedAt": cast.now(), "nodes": nodes}
            self._actor.patch(self._workflow, {"metadata": {"labels": {COMPLETED: "true"}}, "status": status})
            self._await({cast.TEST: _DELETED})

        screen.heading("What is left")
        self._show_plan()
        if (left := {pod.name for pod in self._witness.pods()}) != {cast.KEPT, cast.HEALTHY}:
            raise Failure(f"the demo went wrong: the pods left are {', '.join(sorted(left)) or 'none'}")

        gone = f"{cast.NAMESPACE}/{cast.CRASHING}"
        screen.heading(f"{cast.CRASHING} is gone, but its log is not: `podsweep logs {gone}`")
        screen.verbatim(log := _ask("logs", gone, *self._archive), "cyan", 2)
        if log != cast.CRASH_LOG:
            raise Failure("the demo went wrong: that is not the log that the node served")

    def _show_plan(self) -> None:
        planned = orjson.loads(_ask("plan", *self._flags, "-o", "json"))
        phases = {pod.name: pod.phase for pod in self._witness.pods()}
        rows = [(pod["name"], phases[pod["name"]], pod["action"], pod["reason"]) for pod in planned["pods"]]
        self._screen.table([Column(), Column(style="dim"), Column(style="cyan"), Column()], rows)

    def _happened(self, happening: Happening, pod: Pod) -> None:
        style, detail = "green", "through the Eviction API" if happening is Happening.EVICTED else ""
        if happening is Happening.LABELLED and (mark := pod.mark) and mark.since and mark.delete_after:
            style, detail = (
                "yellow",
                f"by rule {mark.rule}, to go in {roughly(int(mark.delete_after - mark.since))}",
            )
        row = f"{time.monotonic() - self._began:4.1f}s", pod.name.ljust(12), happening.ljust(8), detail
        self._screen.table([Column(style="dim"), Column(), Column(style=style), Column()], [row])

    def _await(self, expected: Mapping[str, Sequence[Happening]]) -> None:
        """Until these pods are gone. Nothing else may have happened by then, to them or to any other."""
        deadline = time.monotonic() + _PATIENCE
        while not all(map(self._witness.gone, expected)) and time.monotonic() < deadline:
            if not self._controller.running:
                raise Failure(f"the demo's controller ended:\n{self._controller.output()[-2000:]}")
            self._witness.watch_for(1)
        self._expected |= expected
        for name in sorted(self._expected.keys() | self._witness.history.keys()):
            seen, wanted = self._witness.history[name], self._expected.get(name, ())
            if seen != list(wanted):
                was, should = (", then ".join(steps) or "left alone" for steps in (seen, wanted))
                raise Failure(f"the demo went wrong: {name} was {was}, and should have been {should}")


def tell(screen: Screen) -> None:
    screen.text("Starting a throwaway etcd and kube-apiserver on loopback...", "bold")
    screen.text(
        "They and podsweep are real. The demo plays Argo and the kubelet, "
        "and reads all that it shows back from the API server, with kubernetes-asyncio.",
        "dim",
    )
    with ControlPlane() as plane, LogServer(plane.serving, cast.log_of) as node, acting_on(plane) as actor:
        actor.create(node.node(cast.NODE))
        _Story(screen, plane, actor, cast.set_stage(actor)).tell()
    screen.heading("All went as it should, and the control plane is gone.")
    screen.text("`podsweep plan` shows, read-only, what podsweep would do in your own cluster.")
