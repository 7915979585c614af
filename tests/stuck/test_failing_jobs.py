"""`failJob`, beside Kubernetes' real Job and CronJob controllers."""

import time

import orjson
import pytest

from tests.run.scene import policy
from tests.support import jobs, objects
from tests.support.kubelet import READY, Kubelet, Step
from tests.support.waiting import consistently, eventually

RULE = {"live": {"states": ["ImagePullBackOff"], "after": "1s", "failJob": True}}
CANNOT_PULL = {"phase": "Pending", "waiting": "ImagePullBackOff"}


def patched(scene):
    writes = scene.audit.writes(namespace=scene.ns, resource="jobs")
    return [each.name for each in writes if "dryRun" not in each.uri]


def stuck_job(scene, name, pods=1):
    job = scene.admin.create(jobs.job(name, scene.ns, outcome=None))
    labels = job["spec"]["selector"]["matchLabels"]
    return [scene.pod(f"{name}-{n}", owner=job, labels=labels, **CANNOT_PULL) for n in range(pods)]


@pytest.mark.usefixtures("controllers")
def test_a_job_that_cannot_pull_fails_and_frees_its_cron_job_while_one_at_work_is_left_alone(scene):
    def script(pod):
        at_work = pod["metadata"]["name"].startswith(("partly-1", "partly-2"))
        return [READY if at_work else Step(**CANNOT_PULL)]

    admin = scene.admin
    spot = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
    template = {"spec": {"parallelism": 2, "podFailurePolicy": spot, "template": jobs.TEMPLATE}}
    with Kubelet(admin, scene.ns, bind="node-1", script=script):
        cron = jobs.overdue_cron_job(scene, 180, concurrencyPolicy="Forbid", jobTemplate=template)
        spec = {"completions": 3, "parallelism": 3, "completionMode": "Indexed"}
        partly = admin.create(jobs.job("partly", scene.ns, outcome=None, spec=spec))
        (first,) = eventually(lambda: admin.get(cron)["status"].get("active"))
        admin.patch(cron, {"spec": {"schedule": jobs.once_a_year(60)}})  # the next run is due, and blocked
        run = scene.start(policy(RULE))

        path = f"{admin.collection('batch/v1', 'Job', scene.ns)}/{first['name']}"
        eventually(
            lambda: (
                ("Failed", "DeadlineExceeded")
                in [
                    (each["type"], each["reason"]) for each in admin.get(path)["status"].get("conditions", ())
                ]
            )
        )
        eventually(lambda: len(admin.list(admin.collection("batch/v1", "Job", scene.ns))) == 3)
        assert run.metric("podsweep_pods_held", reason="whole-job") >= 1
        assert (patched(scene).count(first["name"]), "partly" in patched(scene)) == (1, False)
        assert admin.get(partly)["status"]["active"] == 3
        assert set(scene.writes()) == {"mark"}
        admin.delete(cron)


@pytest.mark.parametrize("change", ["starts", "appears"])
def test_a_sibling_that_the_watch_has_yet_to_show_at_work_saves_the_job(scene, proxy, change):
    first, second = stuck_job(scene, "job", 2)
    owner = first["metadata"]["ownerReferences"][0]
    scene.start(policy({"live": RULE["live"] | {"after": "2s"}}), kubeconfig=proxy.kubeconfig())
    eventually(lambda: scene.mark(first) and scene.mark(second))
    with proxy.hold_events("/pods"):
        if change == "starts":
            scene.admin.patch_status(second, objects.pod_status())
        else:
            scene.pod("new", phase="Running", owner=owner, labels=first["metadata"]["labels"])
        consistently(lambda: patched(scene) == [], 3.5)


def test_plan_check_a_dry_run_and_the_limit_all_know_of_it(scene):
    stuck_job(scene, "a", 2), stuck_job(scene, "b")
    rules = policy({"live": RULE["live"] | {"after": 0}}, limits={"evictions": {"total": 1}})
    given = "--policy", scene.podsweep.policy_file(rules), "-n", scene.ns
    plan = orjson.loads(scene.podsweep.call("plan", "-o", "json", *given).stdout)
    assert [(pod["action"], pod["cause"]) for pod in plan["pods"]] == [("fail-job", None)] * 3
    assert "spreads the 2 evictions" in " ".join(plan["notes"])
    assert "due to be failed with its Job now" in scene.podsweep.call("explain", "a-1", *given).stdout
    assert "rule rule-0 can fail-job" in scene.podsweep.call("check", *given).stdout
    run = scene.start(rules, "--dry-run")
    eventually(lambda: run.metric("podsweep_dry_run_pods_total", action="fail-job") == 2)
    run.stop()
    assert patched(scene) == []
    scene.once(rules)
    assert len(patched(scene)) == 1


def test_explain_recognises_a_job_that_a_sidecar_keeps_alive(scene):
    job = scene.admin.create(jobs.job("job", scene.ns, outcome=None))
    spec = {
        "restartPolicy": "Never",
        "containers": [{"name": name, "image": "app"} for name in ("main", "proxy")],
    }
    pod = scene.manifest("pod", phase="Running", owner=job, spec=spec)
    ended = {"exitCode": 0, "reason": "Completed", "finishedAt": objects.timestamp(time.time() - 60)}
    pod["status"]["containerStatuses"][0] |= {"state": {"terminated": ended}, "ready": False}
    scene.admin.create(pod)
    explained = " ".join(scene.podsweep.call("explain", "pod", "-n", scene.ns).stdout.split())
    assert ("an eviction would run the work again" in explained, "native sidecar" in explained) == (
        True,
        True,
    )
