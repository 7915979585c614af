"""Churn under faults, judged from the audit log. The seed fixes the stories and faults, not their timing.

The long run: PODSWEEP_FAULT_PODS=20000 PODSWEEP_FAULTS=200 pytest -s tests/faults/test_fault_run.py
"""

import asyncio
import itertools
import os
import random
import time
from collections import Counter

import pytest

from tests.faults import policy
from tests.faults.faults import LONGEST_NETWORK_FAULT, NETWORK_FAULTS, ProcessFaults, Replicas, network_fault
from tests.faults.history import History
from tests.faults.oracle import Oracle
from tests.faults.stories import STORIES, Story
from tests.faults.world import World
from tests.support import objects

SEED = int(os.environ.get("PODSWEEP_FAULT_SEED", "1"))
PODS = int(os.environ.get("PODSWEEP_FAULT_PODS", "600"))
FAULTS = int(os.environ.get("PODSWEEP_FAULTS", "13"))

# An owner's confirmation may be stalled, then serves for 2 s, and then the write may be stalled or frozen.
_LAG = 2 * LONGEST_NETWORK_FAULT + 2 + 3
_NAMESPACES = [f"team-{number}" for number in range(4)]
_STORIES_AT_ONCE = 250
_SECONDS_PER_FAULT = 2
_PROCESS_FAULTS = max(4, FAULTS // 8)


class Run:
    def __init__(self, plane, proxy, replicas):
        self.world, self._proxy = World(plane.admin), proxy
        self._processes = ProcessFaults(plane, self.world, replicas)
        self.faults, self.hits, self.reloads = Counter(), 0, 0
        self._told = 0  # pods in the stories begun

    async def run(self):
        rng = random.Random(f"{SEED} network")
        network = itertools.cycle(rng.sample(NETWORK_FAULTS, len(NETWORK_FAULTS)))
        reloading = asyncio.create_task(self._reload())
        await asyncio.gather(
            self._churn(),
            self._inject(itertools.cycle(ProcessFaults.NAMES), _PROCESS_FAULTS),
            self._inject(network, FAULTS - _PROCESS_FAULTS),
        )
        self._told = None
        await reloading

    async def _churn(self):
        """Keeps in step with the faults, so that each meets fresh work."""
        rng, room = random.Random(SEED), asyncio.Semaphore(_STORIES_AT_ONCE)
        async with asyncio.TaskGroup() as stories:
            for number in itertools.count():
                if self._told >= PODS and self.world.pods >= PODS:
                    return
                while self._told / PODS > (self.faults.total() + 1) / FAULTS < 1:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
                await room.acquire()
                ((tell, _, pods),) = rng.choices(STORIES, [weight for _, weight, _ in STORIES])
                name = f"{tell.__name__.replace('_', '-')}-{number}"
                story = Story(self.world, random.Random(f"{SEED} {name}"), rng.choice(_NAMESPACES), name)
                stories.create_task(tell(story)).add_done_callback(lambda _: room.release())
                self._told += pods
                await asyncio.sleep(pods * _SECONDS_PER_FAULT * FAULTS / PODS)

    async def _inject(self, names, count):
        for number, name in enumerate(itertools.islice(names, count)):
            while self._told / PODS < number / count:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            rng = random.Random(f"{SEED} {name} {number}")
            if name in NETWORK_FAULTS:
                self.hits += await network_fault(self._proxy, name, rng)
            else:
                await asyncio.sleep(2)
                await getattr(self._processes, name)(rng)
            self.faults[name] += 1
            if not self.faults.total() % 20:
                print(f"{self.faults.total()} faults, {self.world.pods} pods", flush=True)

    async def _reload(self):
        """Each policy lasts long enough to be held to; now and then a bad edit or a pause comes between."""
        rng, path = (
            random.Random(f"{SEED} reload"),
            f"/api/v1/namespaces/{policy.NAMESPACE}/configmaps/policy",
        )

        async def edit(text, lasting, paused=None):
            metadata = {"annotations": {"podsweep.io/paused": paused}}
            await self.world.patch(path, {"metadata": metadata, "data": {"policy.yaml": text}})
            self.reloads += 1
            until = time.monotonic() + lasting
            while self._told is not None and time.monotonic() < until:  # noqa: ASYNC110
                await asyncio.sleep(0.2)

        while self._told is not None:
            text = policy.text(spare=rng.random() < 0.6, after=rng.choice((0, 2, 5)))
            if rng.random() < 0.3:
                await (edit("rules: [", 2) if rng.random() < 0.5 else edit(text, 3, "true"))
            await edit(text, rng.uniform(0.5, 2.5) * _LAG)


@pytest.mark.timeout(400 + PODS // 5 + 10 * FAULTS)
async def test_no_write_is_wrong_and_no_due_pod_is_left(plane, proxy, podsweep):
    plane.admin.create_all(map(objects.namespace, _NAMESPACES))
    replicas = Replicas(podsweep, proxy.kubeconfig())
    supervising = asyncio.create_task(replicas.supervise())
    await replicas.leader(plane.admin)
    run, history, began = Run(plane, proxy, replicas), History(plane.audit_log), time.monotonic()
    await run.run()
    calm = time.monotonic()

    while True:
        listed = time.monotonic()
        pods = await asyncio.to_thread(plane.admin.pods)
        if not (left := Oracle(await asyncio.to_thread(history.catch_up), pods, _LAG).leftovers()):
            break
        if listed > calm + 120 + PODS / 100:
            break
        await asyncio.sleep(1 + PODS / 5000)
    supervising.cancel()
    crashes = list(replicas.crashes())
    for replica in replicas.running:
        replica.stop()
    pods = plane.admin.pods()
    oracle = Oracle(history.catch_up(), pods, _LAG)
    wrong = oracle.wrong_writes()

    print(
        f"\nseed {SEED}: {run.world.pods} pods and {run.reloads} policy edits in {calm - began:.0f} s",
        f"{run.faults.total()} faults, with {run.hits} hits by the proxy: {dict(run.faults)}",
        f"answers to podsweep's writes: {dict(Counter(write.code for write in history.writes))}",
        f"writes judged: {dict(oracle.judged)}",
        f"left undone: {len(left)}, {listed - calm:.0f} s after the churn; pods that stay: {len(pods)}",
        f"wrong writes: {len(wrong)}; crashes: {len(crashes)}",
        sep="\n",
    )
    assert (wrong, left, crashes) == ([], [], [])
    assert {"mark", "complete", "release", "delete", "evict"} <= oracle.judged.keys()
