"""Each file in examples/ does the job that it says: what goes, and beside it what stays."""

import pytest

from policies.formats.policy.load import load_policy
from tests.decisions.world import DAY, HOUR, NOW, REPLICA_SET, World, owner, pod, stored
from tests.file.test_examples import EXAMPLES
from tests.support import objects

GOES, STAYS = True, False
LONG_AGO = {"ended": NOW - 9 * DAY}
FAILED, SUCCEEDED = LONG_AGO | {"phase": "Failed"}, LONG_AGO | {"phase": "Succeeded"}
LOOPING = {"waiting": "CrashLoopBackOff", "restarts": 30}
GPU = {"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]}
NO_GPU = {"containers": [{"name": "main", "resources": {}}]}


def ended(api_version, kind, name="owner", condition="Succeeded", **keys):
    return owner(
        api_version, kind, name, **{"status": {"conditions": [{"type": condition, "status": "True"}]}} | keys
    )


def disrupted(manifest):
    manifest["status"]["conditions"].append(
        objects.condition("DisruptionTarget", True, objects.timestamp(NOW - DAY))
    )
    return manifest


def runs(name, owners, **keys):
    """Oldest first. All but the last three go."""
    made = [
        pod(f"{name}-{n}", owner=each, created=NOW - 20 * DAY + n, **keys) for n, each in enumerate(owners)
    ]
    return [(each, index < len(made) - 3) for index, each in enumerate(made)]


JOB = ended("batch/v1", "Job", condition="Complete")
TEAM_JOB, KEPT_JOB = (
    stored(JOB | {"metadata": {"name": name, "namespace": "team-a", "labels": labels}})
    for name, labels in (("job", {}), ("kept", {"podsweep.io/keep": "true"}))
)
TASK_RUNS = [ended("tekton.dev/v1", "TaskRun", f"run-{n}") for n in range(4)]
APPS = [
    ended(
        "sparkoperator.k8s.io/v1beta2",
        "SparkApplication",
        f"app-{n}",
        status={"applicationState": {"state": state}},
    )
    for n, state in enumerate(["COMPLETED"] * 4 + ["RUNNING"])
]
RUNNERS = [
    stored(
        objects.manifest(
            "actions.github.com/v1alpha1", "EphemeralRunner", phase, "ci", status={"phase": phase}
        )
    )
    for phase in ("Succeeded", "Running")
]
BUILD = ended("example.com/v1", "Build")
TEAM = stored(objects.namespace("team-a", annotations={"podsweep.io/ttl": "10d"}))
AROUND = [REPLICA_SET, JOB, TEAM_JOB, KEPT_JOB, *TASK_RUNS, *APPS, *RUNNERS, BUILD, TEAM]

DRIVER, TASK = {"spark-role": "driver"}, {"airflow-worker": "1", "dag_id": "d", "task_id": "t"}
DONE_TASK = TASK | {"airflow_executor_done": "True"}
STEP = {"tekton.dev/pipeline": "build", "tekton.dev/pipelineTask": "test"}
IN_TEAM = SUCCEEDED | {"namespace": "team-a", "owner": TEAM_JOB}
RECIPES = {
    "airflow": [
        (pod("done", owner=None, labels=DONE_TASK, **SUCCEEDED), GOES),
        (pod("unread", owner=None, labels=TASK, **SUCCEEDED), STAYS),
        (pod("failure-1", owner=None, labels=DONE_TASK, **FAILED), GOES),
        (pod("failure-2", owner=None, labels=DONE_TASK, **FAILED), STAYS),
    ],
    "ci-runners": [
        (pod("runner-lost", namespace="ci", owner=None), GOES),
        (pod("runner-ended", namespace="ci", owner=None, **FAILED), GOES),
        (pod("runner-busy", namespace="ci", owner=None, created=NOW - HOUR), STAYS),
        (pod("runner-manager", namespace="ci"), STAYS),
        (pod("done", namespace="ci", owner=RUNNERS[0], **SUCCEEDED), GOES),
        (pod("unread", namespace="ci", owner=RUNNERS[1], **SUCCEEDED), STAYS),
    ],
    "custom-owner": [(pod("build", owner=BUILD, **FAILED), GOES), (pod("other", **FAILED), STAYS)],
    "debug-pods": [
        (pod("tmp", owner=None, labels={"run": "tmp"}), GOES),
        (pod("node-debugger-a", owner=None, **SUCCEEDED), GOES),
        (pod("fresh", owner=None, labels={"run": "fresh"}, created=NOW - HOUR), STAYS),
        (pod("replica", labels={"run": "web"}), STAYS),
        (pod("database", owner=None), STAYS),
    ],
    "evicted": [
        (pod("evicted-1", reason="Evicted", **FAILED), GOES),
        (pod("evicted-2", reason="Evicted", **FAILED), STAYS),
    ],
    "idle-gpus": [
        (pod("idle", spec=GPU, ready=False, **LONG_AGO), GOES),
        (pod("busy", spec=GPU, **LONG_AGO), STAYS),
        (pod("cpu", spec=NO_GPU, ready=False, **LONG_AGO), STAYS),
    ],
    "lost-to-nodes": [
        (pod("exited-0", **SUCCEEDED), GOES),
        (disrupted(pod("reclaimed", owner=JOB, **SUCCEEDED)), GOES),
        (pod("rebooted", owner=JOB, reason="NodeShutdown", **FAILED), GOES),
        (pod("failed-by-itself", owner=JOB, **FAILED), STAYS),
        (disrupted(pod("draining")), STAYS),
    ],
    # NOW is a Friday, and 09:00 in Berlin.
    "office-hours": [(pod("looping", **LOOPING), GOES), (pod("old", labels={"restart": "weekly"}), STAYS)],
    "oom-loops": [(pod("oom", reason="OOMKilled", **LOOPING), GOES), (pod("other", **LOOPING), STAYS)],
    "recommended": [(pod("replaced", **FAILED), GOES), (pod("failed-job", owner=JOB, **FAILED), STAYS)],
    "spark": [
        *runs(
            "driver", APPS[:4], labels=DRIVER | {"sparkoperator.k8s.io/scheduled-app-name": "a"}, **SUCCEEDED
        ),
        (pod("submitted", owner=None, labels=DRIVER, **SUCCEEDED), GOES),
        (pod("unread", owner=APPS[4], labels=DRIVER, **SUCCEEDED), STAYS),
    ],
    "stuck": [(pod("looping", **LOOPING), STAYS)],
    "teams": [
        (pod("own-ttl", labels={"podsweep.io/ttl": "1h"}, **IN_TEAM), GOES),
        (pod("teams-ttl", **IN_TEAM), STAYS),
        (pod("kept", labels={"podsweep.io/ttl": "1h"}, **IN_TEAM | {"owner": KEPT_JOB}), STAYS),
    ],
    "tekton": [
        *runs("step", TASK_RUNS, labels=STEP, **SUCCEEDED),
        (pod("task", owner=TASK_RUNS[3], **FAILED), GOES),
    ],
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_does_its_job_within_two_hours(name):
    policy, recipe = load_policy(EXAMPLES[name].encode(), name), RECIPES[name.removesuffix(".yaml")]
    world = World(*AROUND, *(manifest for manifest, _ in recipe))
    for manifest, goes in recipe:
        found = world.decide(manifest, policy)
        assert (found.removal_time is not None and found.due <= NOW + 2 * HOUR) is goes, (manifest, found)
