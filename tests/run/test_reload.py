import os
import time

import pytest
import yaml

from tests.run.scene import EAGER, policy
from tests.support.command import write_policy
from tests.support.waiting import consistently, eventually

HOLD = policy({"keep": {}})


def waiting(after):
    return policy({"finished": {"after": after}})


def text(rules):
    return yaml.safe_dump({"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy"} | rules)


class FromConfigMap:
    def __init__(self, scene, rules, *args, **options):
        self.scene = scene
        self.configmap = scene.create("v1", "ConfigMap", "policy", data={"policy.yaml": text(rules)})
        self.run = scene.start(None, "--policy-configmap", f"{scene.ns}/policy", *args, **options)

    def edit(self, content):
        self.scene.admin.patch(
            self.configmap, {"data": {"policy.yaml": text(content) if isinstance(content, dict) else content}}
        )

    def pause(self, value):
        self.scene.admin.patch(self.configmap, {"metadata": {"annotations": {"podsweep.io/paused": value}}})
        eventually(lambda: self.run.metric("podsweep_paused") == (value == "true"))


def test_an_edit_reaches_pods_that_already_wait(scene):
    pod = scene.pod("waits")
    source = FromConfigMap(scene, waiting("1h"))
    first = eventually(lambda: scene.mark(pod))

    source.edit(waiting("2h"))
    later = eventually(lambda: (mark := scene.mark(pod)) != first and mark)
    assert (later["since"], later["delete-after"] > first["delete-after"]) == (first["since"], True)

    source.edit(policy({"argo": {}}))
    eventually(lambda: scene.mark(pod) is None)
    source.edit(waiting("1s"))
    scene.wait_for()


@pytest.mark.parametrize(
    "bad", [text(policy({"finished": {"after": 0, "reason": ["x"]}})), "", None, "deleted"]
)
def test_a_bad_empty_or_deleted_source_keeps_the_last_good_policy(scene, bad):
    source = FromConfigMap(scene, policy({"finished": {"after": 0, "reasons": ["Evicted"]}}))
    scene.admin.delete(source.configmap) if bad == "deleted" else source.edit(bad)
    eventually(lambda: source.run.metric("podsweep_policy_reload_success") == 0)
    scene.pod("spared"), scene.pod("evicted", reason="Evicted")
    scene.wait_for("spared")
    assert [line["level"] for line in source.run.logs() if "refused" in line["msg"]] == ["error"]
    eventually(
        lambda: any(
            e["reason"] == "PolicyRefused" and e["involvedObject"]["name"] == "policy" for e in scene.events()
        )
    )

    if bad == "deleted":
        scene.create("v1", "ConfigMap", "policy")
    source.edit(policy(EAGER))
    scene.wait_for()
    assert source.run.metric("podsweep_policy_reload_success") == 1


def test_the_pause_annotation_holds_whatever_the_content_and_gives_no_notice(scene):
    source = FromConfigMap(scene, policy(EAGER | {"notice": "1s"}))
    source.edit("not: [a policy")
    source.pause("true")
    scene.pod("old")
    eventually(lambda: source.run.metric("podsweep_dry_run_pods_total") == 1)
    assert scene.entries() == []
    source.pause("false")
    scene.wait_for()
    mark, delete = scene.entries()
    assert delete.received - mark.received >= 1


def test_nothing_is_written_while_a_pause_could_go_unseen(scene, proxy):
    source = FromConfigMap(scene, policy(EAGER), kubeconfig=proxy.kubeconfig())
    with proxy.answer(500, "GET", "/configmaps"):
        proxy.close_watches("/configmaps")
        eventually(lambda: source.run.get("/readyz")[0] == 503)
        scene.pod("old")
        consistently(lambda: not scene.entries())
    scene.wait_for()


def test_no_write_decided_under_the_old_policy_starts(scene):
    scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(30))
    run = scene.start(policy(EAGER, labelOverdue=False), "--qps", 2)
    eventually(scene.entries)
    run.set_policy(HOLD)
    eventually(lambda: run.metric("podsweep_policy_reloads_total") == 1)
    time.sleep(0.3)  # for a request that had already left
    left = scene.names()
    consistently(lambda: scene.names() == left, 2)
    assert len(left) > 10


def test_a_new_live_rule_brings_running_pods_in_and_its_removal_unlabels_them(scene):
    pod = scene.pod("running", phase="Running")
    run = scene.start(policy({"argo": {}}))
    run.set_policy(policy({"live": {"phases": ["Running"], "after": "1h"}}))
    eventually(lambda: scene.mark(pod))
    run.set_policy(policy({"argo": {}}))
    eventually(lambda: scene.mark(pod) is None)


def test_a_watch_that_the_new_policy_does_not_need_ends(scene):
    scene.pod("old")
    run = scene.start(policy({"namespaceSelector": {"matchLabels": {"a": "b"}}, "keep": {}}))
    eventually(lambda: run.metric("podsweep_watches", kind="Namespace", state="fresh") == 1)
    run.set_policy(HOLD)
    eventually(lambda: run.metric("podsweep_watches") == 1)


def test_a_file_is_followed_through_the_kubelets_symlink_swap_and_a_write_in_place(scene, tmp_path):
    def publish(version, rules):
        (tmp_path / version).mkdir()
        write_policy(tmp_path / version / "policy.yaml", rules)
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish("one", HOLD)
    (path := tmp_path / "policy.yaml").symlink_to("..data/policy.yaml")
    pod = scene.pod("old")
    run = scene.start(None, "--policy", path, "--state-namespace", scene.ns)
    publish("two", waiting("1h"))
    eventually(lambda: scene.mark(pod))

    path.unlink()
    eventually(lambda: run.metric("podsweep_policy_reload_success") == 0)
    eventually(lambda: [event["reason"] for event in scene.events()] == ["PolicyRefused"])
    path.write_text(text(policy(EAGER)))
    scene.wait_for()


def test_a_file_that_is_absent_for_a_moment_at_the_start_is_still_followed(scene, proxy):
    with proxy.stall("POST", "/selfsubjectaccessreviews") as stall:
        run = scene.podsweep.start(policy(EAGER), "-n", scene.ns, kubeconfig=proxy.kubeconfig())
        eventually(lambda: stall.hits)
        run.policy_file.unlink()
    eventually(lambda: run.wait_ready().metric("podsweep_policy_reload_success") == 0)
    run.set_policy(policy(EAGER, paused=True))
    eventually(lambda: run.metric("podsweep_paused") == 1)


def test_a_pipe_is_read_once_and_the_log_says_so(scene, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    run = scene.podsweep.start(None, "--policy", pipe, "-n", scene.ns)
    pipe.write_text(text(policy(EAGER)))
    scene.pod("old")
    scene.wait_for()
    assert sum("not reloaded" in line["msg"] for line in run.logs()) == 1
    assert run.stop() == 0
