"""`when`, `schedule` and `overrides` on a real API server."""

import math
import time
from datetime import UTC, datetime

import orjson
import pytest
import yaml

from policies.records.workflow import COMPLETED
from tests.run.scene import EAGER, policy
from tests.run.test_kubeflow import job, service
from tests.run.test_send_guard import LIMITED, delete_held_back
from tests.run.test_state import RECORD
from tests.run.test_widening import approved, braked
from tests.support.waiting import consistently, eventually

KEEP, TTL = "podsweep.io/keep", "podsweep.io/ttl"
INHERITING = {"overrides": {"from": ["pod", "owner", "namespace"]}}


def named(prefix, after=0, **keys):
    return policy(
        {"when": f"object.metadata.name.startsWith('{prefix}')", "finished": {"after": after}}, **keys
    )


def lists(proxy):
    return len([each for each in proxy.seen("GET", watch=False) if each.path.endswith("/pods")])


def test_an_error_holds_its_pod_alone(scene):
    scene.pod("unlabelled")
    scene.pod("other", labels={"team": "b"})
    run = scene.start(policy(EAGER | {"when": "object.kind == 'Pod' && object.metadata.labels.team == 'a'"}))
    scene.pod("ours", labels={"team": "a"})
    scene.wait_for("unlabelled", "other")
    assert scene.writes() == ["mark", "delete"]
    assert run.metric("podsweep_pods_held", reason="malformed") == 1


def test_after_an_edit_no_pod_is_judged_by_the_old_answer(scene, proxy):
    old, _ = scene.pod("old"), scene.pod("new")
    run = scene.start(named("old", "1h"), kubeconfig=proxy.kubeconfig())
    eventually(lambda: scene.mark(old))
    with proxy.stall("GET", "/pods", watch=False) as relist:
        run.set_policy(named("new"))
        eventually(lambda: relist.hits)
        consistently(lambda: scene.names() == {"old", "new"}, 0.5)
    scene.wait_for("old")
    eventually(lambda: not scene.mark(old))

    listed = lists(proxy)
    run.set_policy(named("new", "1s"))
    eventually(lambda: run.metric("podsweep_policy_reloads_total") == 2)
    scene.pod("newer")
    scene.wait_for("old")
    assert lists(proxy) == listed


@pytest.mark.parametrize("restart", [False, True])
def test_the_widening_brake_asks_both_policies_expressions(scene, restart):
    names = {f"{prefix}-{n}" for prefix in ("aa", "ab") for n in range(3)}
    scene.admin.create_all(map(scene.manifest, names))
    narrow, same, wide = (named(prefix, "1h", brakes={"widening": 2}) for prefix in ("aa", "aa-", "a"))
    run = scene.start(narrow)

    def change(rules):
        if not restart:
            run.set_policy(rules)
            return run
        assert run.stop() == 0
        return scene.start(rules)

    def accepted(rules):
        record = scene.admin.find(RECORD)
        stored = record and orjson.loads(record["data"]["state"]).get("policy")
        return stored and yaml.safe_load(stored)["rules"][0]["when"] == rules["rules"][0]["when"]

    eventually(lambda: accepted(narrow))
    run = change(same)
    eventually(lambda: accepted(same))
    file = scene.podsweep.policy_file(wide)
    plan = scene.podsweep.call("plan", "--policy", file, "-n", scene.ns).stdout
    assert "removes 3 objects anew" in " ".join(plan.split())
    run = change(wide)
    braked(run)
    assert "removes 3 objects anew" in run.output()
    run = change(approved(run.output(), wide))
    eventually(lambda: run.metric("podsweep_pods", state="labelled") == 6 == len(scene.writes()))


def test_a_label_that_podsweep_adds_for_argo_is_answered_for(scene):
    flow = scene.workflow(phase="Succeeded", nodes={"step": "Succeeded"}, ended=time.time() - 600)
    scene.step(flow, "step", ended=time.time() - 600)
    when = f"object.metadata.labels['{COMPLETED}'] == 'true'"
    scene.start(policy({"argo": {}}, EAGER | {"when": when}))
    eventually(lambda: "mark" in scene.writes())
    assert scene.writes()[:2] == ["complete", "mark"]


def test_a_service_is_judged_by_all_three(scene):
    ours = [job(scene, name, "All") for name in ("done", "kept")]
    scene.admin.patch(ours[1], {"metadata": {"labels": {KEEP: "true"}}})
    for name, owner in (("goes", ours[0]), ("night", ours[0]), ("spared", ours[0]), ("kept", ours[1])):
        service(scene, name, owner)
    rules = policy(
        {
            "when": "object.kind == 'Service' && has(object.spec) && object.metadata.name == 'spared'",
            "keep": {},
        },
        {"when": "object.metadata.name == 'night'", "schedule": closed(), "kubeflow": {}},
        {"kubeflow": {}},
        **INHERITING,
    )
    scene.once(rules)
    left = scene.admin.list(scene.admin.collection("v1", "Service", scene.ns))
    assert {each["metadata"]["name"] for each in left} == {"night", "spared", "kept"}


def closed():
    return {"cron": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", "for": "1h"}


def closing_at(end):
    opened = datetime.fromtimestamp(end - 600, UTC).replace(second=0, microsecond=0)
    return {"cron": f"{opened.minute} {opened.hour} * * *", "for": f"{math.ceil(end - opened.timestamp())}s"}


def test_a_backlog_stops_when_its_window_closes(scene):
    scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(60))
    run = scene.start(policy({"keep": {}}), "--qps", 10)
    closes = math.ceil(time.time() + 3)
    run.set_policy(policy(EAGER | {"schedule": closing_at(closes)}, labelOverdue=False))
    eventually(lambda: run.metric("podsweep_pods_held", reason="schedule") == len(scene.names()))
    left = scene.names()
    assert 0 < len(left) < 60
    consistently(lambda: scene.names() == left, 1)


def test_a_request_that_waits_past_the_window_is_dropped(scene, proxy):
    closes = math.ceil(time.time() + 5)
    rules = policy(EAGER | {"schedule": closing_at(closes)}, **LIMITED)
    with delete_held_back(scene, proxy, scene.start(rules, kubeconfig=proxy.kubeconfig())):
        eventually(lambda: time.time() > closes)


def test_a_keep_on_the_namespace_drops_a_request_that_waits(scene, proxy):
    scene.replica_set = scene.replicas(1)
    run = scene.start(policy(EAGER, **LIMITED, **INHERITING), kubeconfig=proxy.kubeconfig())
    with delete_held_back(scene, proxy, run):
        scene.admin.patch(f"/api/v1/namespaces/{scene.ns}", {"metadata": {"labels": {KEEP: "true"}}})
        eventually(lambda: run.metric("podsweep_pods", state="held"))


def test_a_change_to_an_owner_or_the_namespace_takes_effect_without_a_list(scene, proxy):
    deployment = scene.create("apps/v1", "Deployment", "web", spec=scene.replica_spec(1, {"app": "web"}))
    spec = scene.replica_spec(1, {"app": "web"})
    ours = scene.pod("ours", owner=scene.create("apps/v1", "ReplicaSet", "web", owner=deployment, spec=spec))
    other = scene.pod("other", owner=scene.replicas(1, "other"))
    run = scene.start(policy({"finished": {"after": "1d"}}, **INHERITING), kubeconfig=proxy.kubeconfig())
    eventually(lambda: scene.mark(ours) and scene.mark(other))
    listed = lists(proxy)

    scene.admin.patch(deployment, {"metadata": {"annotations": {KEEP: "true"}}})
    eventually(lambda: not scene.mark(ours))
    scene.admin.patch(f"/api/v1/namespaces/{scene.ns}", {"metadata": {"labels": {TTL: "1s"}}})
    scene.wait_for("ours")
    scene.admin.patch(deployment, {"metadata": {"annotations": {KEEP: None}}})
    scene.wait_for()
    assert lists(proxy) == listed
    assert "on its namespace" in run.output()
