"""What happens to pods and their owners. Each story is a trap for a controller that acts on old news.

Stories say nothing of what should become of their pods: that is for the oracle to work out.
"""

import asyncio

from tests.support import objects

_COMPLETED = "workflows.argoproj.io/completed"
_STRATEGIES = (None, "OnPodCompletion", "OnPodSuccess", "OnWorkflowCompletion", "OnWorkflowSuccess")


class Story:
    def __init__(self, world, rng, namespace, name):
        self.world, self.rng, self.namespace, self.name = world, rng, namespace, name

    async def pause(self, longest=5):
        """Spans podsweep's waits, so that a change comes before, at and after the due time."""
        await asyncio.sleep(self.rng.uniform(0, longest))

    def chance(self, share):
        return self.rng.random() < share

    def outcome(self):
        return self.rng.choice(("Succeeded", "Succeeded", "Failed"))

    def ref(self, api_version="apps/v1", kind="ReplicaSet"):
        return {
            "apiVersion": api_version,
            "kind": kind,
            "name": self.name,
            "uid": self.name,
            "controller": True,
        }

    def swept(self):
        return {"sweep": self.rng.choice(("plain", "notice"))} | (
            {"spare": "yes"} if self.chance(0.2) else {}
        )

    async def pod(self, suffix="", **keys):
        keys = {"owner": self.ref(), "labels": self.swept(), "spec": {"restartPolicy": "Never"}} | keys
        return await self.started(objects.pod(self.name + suffix, self.namespace, **keys))

    async def started(self, manifest):
        """Leaves it Pending, which saves a write."""
        return await self.world.create(manifest | {"status": {}})


async def reused_name(story):
    for _ in range(2):
        pod = await story.pod()
        await story.world.enter(pod, story.outcome())
        await story.pause()
        await story.world.remove(pod)
    pod = await story.pod()
    await story.world.enter(pod, story.rng.choice(("Running", "Failed")))


async def late_keep(story):
    pod, where = await story.pod(), story.rng.choice(("labels", "annotations"))
    await story.world.enter(pod, story.outcome())
    for value in ("true", None)[: story.rng.randint(1, 2)]:
        await story.pause()
        await story.world.patch(pod, {"metadata": {where: {"podsweep.io/keep": value}}})


async def unswept(story):
    """A bare pod, and one whose owner is of a kind that podsweep cannot read."""
    for suffix, owner in (("-bare", None), ("-odd", story.ref("example.com/v1", "Gadget"))):
        await story.world.enter(await story.pod(suffix, owner=owner), story.outcome())


async def job(story):
    pod = await story.pod(owner=story.ref("batch/v1", "Job"), finalizers=["batch.kubernetes.io/job-tracking"])
    await story.world.enter(pod, story.outcome())
    await story.pause(8)
    if story.chance(0.85):
        await story.world.patch(pod, {"metadata": {"finalizers": None}})


async def crash_loop(story):
    pod = await story.pod(spec={})
    for turn in range(story.rng.randint(1, 4)):
        waiting = None if turn % 2 else "CrashLoopBackOff"
        await story.world.enter(pod, "Running", waiting=waiting, restarts=turn + 1)
        await story.pause()


async def retention(story):
    for number in range(7):
        pod = await story.pod(f"-{number}", labels={"sweep": "newest"})
        await story.world.enter(pod, story.outcome())
        await story.pause(1)


async def training(story):
    """The job is made twice under one name, and its pods end before it does."""
    world = story.world
    for last in (False, True):
        spec = {"runPolicy": {"cleanPodPolicy": story.rng.choice(("All", "All", "Running", "None"))}}
        owner = await world.create(
            objects.manifest("kubeflow.org/v1", "PyTorchJob", story.name, story.namespace, spec=spec)
        )
        labels = story.swept() if story.chance(0.5) else {}
        pods = [await story.pod(f"-{number}", owner=owner, labels=labels) for number in range(3)]
        for pod in pods[:2]:
            await world.enter(pod, story.outcome())
        await story.pause()
        if last and story.chance(0.3):
            return
        now = objects.timestamp()
        ended = {"type": "Succeeded", "status": "True", "lastTransitionTime": now}
        await world.patch_status(owner, {"conditions": [ended], "completionTime": now})
        if not last:
            await story.pause(2)
            for each in (owner, *pods):
                await world.remove(each)


async def workflow(story):
    """Outcomes are stored late, or never. A failed workflow is retried, with the same pod names."""
    world = story.world
    flow = await world.create(
        objects.workflow(story.name, story.namespace, strategy=story.rng.choice(_STRATEGIES))
    )
    finalizers = ["workflows.argoproj.io/status"] if story.chance(0.3) else None
    steps = [f"{story.name}-{number}" for number in range(story.rng.randint(3, 9))]

    async def store(phase, nodes):
        over = phase != "Running"
        status = {"phase": phase, "finishedAt": objects.timestamp() if over else None, "nodes": nodes}
        await world.patch(flow, {"metadata": {"labels": {_COMPLETED: str(over).lower()}}, "status": status})

    while True:
        pods = {
            step: await story.started(objects.workflow_pod(flow, step, finalizers=finalizers))
            for step in steps
        }
        outcomes = {step: story.outcome() for step in steps}
        for step in steps:
            await world.enter(pods[step], outcomes[step])
        await story.pause(7)
        await store("Running", objects.workflow_nodes({step: outcomes[step] for step in steps[1:]}))
        if story.chance(0.15):
            return
        await story.pause(7)
        steps = [step for step in steps if outcomes[step] == "Failed"]
        await store("Failed" if steps else "Succeeded", objects.workflow_nodes(outcomes))
        if not steps or story.chance(0.3):
            return
        await story.pause(3)
        for step in steps:
            await world.remove(pods[step])
        await store("Running", dict.fromkeys(steps))


# Each story, how often it is told, and about how many pods it has.
STORIES = [
    (workflow, 4, 6),
    (training, 2, 6),
    (reused_name, 3, 3),
    (late_keep, 6, 1),
    (job, 4, 1),
    (crash_loop, 4, 1),
    (retention, 1, 7),
    (unswept, 1, 2),
]
