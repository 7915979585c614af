"""`jobs`, beside Kubernetes' real Job, CronJob and garbage-collector controllers."""

import time

import orjson
import pytest

from tests.run.scene import EAGER, MARKED, policy
from tests.support import jobs
from tests.support.kubelet import SUCCEEDED, Kubelet
from tests.support.waiting import consistently, eventually

RULE = {"jobs": {"after": 0}}
BOTH = {"jobs": {"kinds": ["Job", "Workflow", "PyTorchJob"], "after": 0}}
LATER = {"jobs": {"after": "7d"}}
KEEP = {"metadata": {"labels": {"podsweep.io/keep": "true"}}}


def left(scene, api_version="batch/v1", kind="Job"):
    found = scene.admin.list(scene.admin.collection(api_version, kind, scene.ns))
    return {each["metadata"]["name"]: each["metadata"] for each in found}


def finished(scene, name="job", **keys):
    return scene.admin.create(jobs.job(name, scene.ns, **keys))


def complete_workflow(scene):
    return scene.workflow(phase="Succeeded", ended=time.time())


@pytest.fixture
def no_margin(podsweep):
    return podsweep.preloading("import policies.owners.argo as argo\nargo.JUST_FINISHED = 0")


@pytest.mark.usefixtures("controllers")
def test_a_finished_job_goes_with_its_pods_and_its_cron_job_does_not_run_it_again(scene):
    template = {"spec": {"completions": 2, "parallelism": 2, "template": jobs.TEMPLATE}}
    run = scene.start(policy(RULE))
    with Kubelet(scene.admin, scene.ns, bind="node-1", script=lambda _: [SUCCEEDED]):
        cron = jobs.overdue_cron_job(scene, 120, jobTemplate=template)
        eventually(lambda: run.metric("podsweep_jobs_removed_total", kind="Job"))
        eventually(lambda: not left(scene) and not scene.admin.pods(scene.ns))
        scene.admin.patch(cron, {"metadata": {"labels": {"look": "again"}}})
        consistently(lambda: not left(scene), 1.5)
    assert len(scene.audit.writes("operator", namespace=scene.ns, resource="jobs", verb="create")) == 1
    assert "lastSuccessfulTime" in scene.admin.get(cron)["status"]
    assert [each.verb for each in scene.audit.writes(namespace=scene.ns, resource="jobs")] == [
        "patch",
        "delete",
    ]
    assert scene.entries() == []


@pytest.mark.usefixtures("controllers")
def test_workflows_and_training_jobs_go_with_their_pods(scene, no_margin):
    done = {"conditions": [{"type": "Succeeded", "status": "True"}]}
    scene.step(complete_workflow(scene), "step")
    scene.pod("worker", owner=scene.create("kubeflow.org/v1", "PyTorchJob", "training", status=done))
    scene.once(policy(BOTH), env=no_margin)
    assert not left(scene, "argoproj.io/v1alpha1", "Workflow") | left(scene, "kubeflow.org/v1", "PyTorchJob")
    eventually(lambda: not scene.admin.pods(scene.ns))


def test_a_job_recreated_under_its_name_while_the_delete_is_on_its_way_survives(scene, proxy):
    old = finished(scene)
    with proxy.stall("DELETE", "/jobs/job") as delete:
        run = scene.start(policy(RULE), kubeconfig=proxy.kubeconfig())
        eventually(lambda: delete.hits)
        scene.admin.request("DELETE", scene.admin.path(old), {"propagationPolicy": "Background"})
        new = finished(scene, outcome=None)
    eventually(lambda: run.metric("podsweep_writes_total", write="delete", result="conflict"))
    assert left(scene)["job"]["uid"] == new["metadata"]["uid"]


def test_a_workflow_retried_while_the_delete_is_on_its_way_survives_and_loses_its_label(
    scene, proxy, no_margin
):
    flow = complete_workflow(scene)
    with proxy.stall("DELETE", "/workflows/flow") as delete:
        run = scene.start(policy(BOTH), kubeconfig=proxy.kubeconfig(), env=no_margin)
        eventually(lambda: delete.hits)
        running = {"labels": {"workflows.argoproj.io/completed": "false"}}
        scene.admin.patch(flow, {"metadata": running, "status": {"phase": "Running"}})
    eventually(lambda: run.metric("podsweep_writes_total", write="delete", result="conflict"))
    eventually(lambda: MARKED not in scene.admin.get(flow)["metadata"]["labels"])


@pytest.mark.parametrize("change", ["kept", "unseen"])
def test_a_pod_that_the_watch_has_yet_to_show_keeps_its_job(scene, proxy, change):
    job = finished(scene, ended=time.time(), status={"succeeded": 1 + (change == "unseen")})
    keys = {"owner": job, "labels": job["spec"]["selector"]["matchLabels"]}
    pod = scene.pod("pod", **keys)
    with proxy.stall("PATCH", "/jobs/job") as label:
        run = scene.start(policy(RULE), kubeconfig=proxy.kubeconfig())
        eventually(lambda: label.hits)
        proxy.hold_events("/pods")
        scene.admin.patch(pod if change == "kept" else scene.pod("other", **keys), KEEP)
    consistently(lambda: "job" in left(scene), 1.5)
    proxy.clear()
    eventually(lambda: run.metric("podsweep_jobs_held", reason="its-pods"))


def test_plan_explain_check_a_dry_run_the_limit_and_unmark_all_know_of_jobs(scene):
    scene.pod("pod", owner=finished(scene, "a"))
    finished(scene, "b"), finished(scene, "helm", labels={"app.kubernetes.io/managed-by": "Helm"})
    rules = policy(RULE, limits={"deletions": {"total": 1}})
    given, call = ("--policy", scene.podsweep.policy_file(rules), "-n", scene.ns), scene.podsweep.call
    plan = orjson.loads(call("plan", "-o", "json", *given).stdout)
    assert [(job["kind"], job["name"], job["action"]) for job in plan["jobs"]] == [
        ("Job", "a", "delete"),
        ("Job", "b", "delete"),
        ("Job", "helm", "keep"),
    ]
    assert plan["jobs"][0].keys() == plan["pods"][0].keys() | {"kind"}
    assert (plan["pods"][0]["action"], "goes with Job/a" in plan["pods"][0]["reason"]) == ("delete", True)
    assert "goes with Job/a" in call("explain", "pod", *given).stdout
    assert "unprotect: [managed]" in call("explain", "job/helm", *given).stdout
    assert "rule rule-0 can delete" in call("check", *given).stdout
    assert scene.once(rules, "--dry-run").stderr.count('"result":"dry-run"') == 2
    assert not any(MARKED in each["labels"] for each in left(scene).values())
    scene.once(rules)
    assert sorted(MARKED in each["labels"] for each in left(scene).values()) == [False, True]
    assert "0 pods and 1 job." in call("unmark", "-n", scene.ns).stdout
    assert not any(MARKED in each["labels"] for each in left(scene).values())


def test_the_widening_brake_counts_jobs_as_plan_does(scene):
    for name in "abc":
        scene.pod(name, owner=finished(scene, name))
    old, new = (
        policy({"finished": {"after": 0, "reasons": ["Evicted"]}}),
        policy(RULE, brakes={"widening": 2}),
    )
    run = scene.start(old)
    eventually(lambda: scene.admin.find("/api/v1/namespaces/default/configmaps/podsweep-state"))
    run.set_policy(new)
    eventually(lambda: run.metric("podsweep_brake", brake="widening"))
    files = "--policy", run.policy_file, "--against", scene.podsweep.policy_file(old)
    brakes = orjson.loads(scene.podsweep.call("plan", "-o", "json", "-n", scene.ns, *files).stdout)["brakes"]
    assert (brakes["widened"], "removes 3 objects" in run.output(), len(left(scene))) == (3, True, 3)
    run.set_policy(new | {"approve": brakes["approve"]})
    eventually(lambda: not left(scene))


@pytest.mark.parametrize("code", [404, 500])
def test_a_kind_that_is_absent_or_sick_holds_up_nothing_and_is_counted_once_it_is_back(scene, proxy, code):
    scene.once(policy(LATER))
    done = {"conditions": [{"type": "Succeeded", "status": "True"}]}
    for name in "abc":
        scene.create("kubeflow.org/v1", "PyTorchJob", name, status=done)
    finished(scene)
    with proxy.answer(code, "GET", "/kubeflow.org"):
        run = scene.start(policy(BOTH, brakes={"widening": 2}), kubeconfig=proxy.kubeconfig())
        eventually(lambda: not left(scene))
    if code == 500:
        eventually(lambda: run.metric("podsweep_brake", brake="widening"))
        assert len(left(scene, "kubeflow.org/v1", "PyTorchJob")) == 3


@pytest.mark.parametrize("restart", [False, True])
def test_labels_come_off_jobs_whose_rule_is_taken_out(scene, restart):
    job = finished(scene)
    run = scene.start(policy(LATER))
    eventually(lambda: scene.mark(job))
    if restart:
        run.stop()
        scene.once(policy(EAGER))
    else:
        run.set_policy(policy(EAGER))
    eventually(lambda: not scene.mark(job))


def test_a_policy_without_these_rules_reads_nothing_for_them(scene, proxy):
    scene.pod("dead")
    scene.once(policy(EAGER), kubeconfig=proxy.kubeconfig())
    assert proxy.seen("GET", "jobs|workflows|nodes|leases") == []


def test_when_is_asked_of_the_job(scene):
    finished(scene, "scratch"), finished(scene, "report")
    rules = policy(RULE | {"when": "object.metadata.name == 'scratch'"})
    given = "--policy", scene.podsweep.policy_file(rules), "-n", scene.ns
    assert "`when` is false" in scene.podsweep.call("explain", "job/report", *given).stdout
    scene.once(rules)
    assert left(scene).keys() == {"report"}


def test_the_widening_brake_counts_the_jobs_that_a_keep_rules_when_held(scene):
    for name in "abc":
        scene.pod(name, owner=finished(scene, name))
    finished(scene, "scratch")
    old, new = (
        policy({"keep": {}, "when": f"object.kind == 'Job' && object.metadata.name {test}"}, RULE)
        | {"brakes": {"widening": 1}}
        for test in ("!= 'scratch'", "== 'a'")
    )
    run = scene.start(old)
    eventually(lambda: left(scene).keys() == set("abc"))
    run.set_policy(new)
    eventually(lambda: run.metric("podsweep_brake", brake="widening"))
    assert ("removes 2 objects" in run.output(), left(scene).keys()) == (True, set("abc"))
    run.set_policy(new | {"brakes": {"widening": 2}})
    eventually(lambda: left(scene).keys() == {"a"})
