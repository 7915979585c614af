import socket

import orjson
import pytest

from tests.run.scene import EAGER, policy
from tests.support.waiting import consistently, eventually


def test_each_write_has_one_log_line_that_tells_the_whole_story(scene, plane):
    secret = {"containers": [{"name": "main", "image": "app", "env": [{"name": "KEY", "value": "hunter2"}]}]}
    pod = scene.pod("old", exit_code=3, reason="Evicted", spec=secret)
    run = scene.start(policy(EAGER))
    scene.wait_for()
    assert run.stop() == 0

    mark, delete = (line for line in run.logs() if "pod" in line)
    in_force = next(line for line in run.logs() if line["msg"] == "policy in force")
    assert (mark["msg"], delete["msg"]) == ("mark", "delete")
    expected = {
        "pod": f"{scene.ns}/old",
        "uid": pod["metadata"]["uid"],
        "owner": "ReplicaSet/web",
        "node": "node-1",
        "rule": "rule-0",
        "policy": in_force["policy"],
        "reason": "Failed, Evicted",
        "exitCodes": [3],
        "result": "ok",
    }
    assert delete.items() >= expected.items()
    assert len(run.logs()) == len(run.output().splitlines())
    assert "hunter2" not in run.output()
    assert plane.tokens["podsweep"] not in run.output()


def test_metrics_follow_the_pods_and_name_none(scene):
    scene.pod("goes-now")
    later = scene.pod("goes-later", annotations={"podsweep.io/ttl": "1h"})
    scene.pod("is-bare", owner=None)
    run = scene.start(policy(EAGER))
    eventually(
        lambda: (
            run.metric("podsweep_pods_removed_total", rule="rule-0", action="delete", namespace=scene.ns) == 1
        )
    )
    eventually(
        lambda: (
            run.metric("podsweep_pods", rule="rule-0") == run.metric("podsweep_pods", state="labelled") == 1
        )
    )
    assert run.metric("podsweep_pods_held", reason="protected") == 1
    assert run.metric("podsweep_removal_lateness_seconds_count") == 1
    assert run.metric("rest_client_requests_total", method="DELETE", code="200") == 1
    assert run.metric("workqueue_adds_total", name="pods") > 0
    assert run.metric("workqueue_retries_total") == 0, "a planned wait is no retry"
    assert run.metric("leader_election_master_status") == 1
    assert not any(
        word in run.get(path)[1] for word in ("goes-", "is-bare") for path in ("/metrics", "/readyz")
    )

    scene.admin.delete(later)
    eventually(lambda: run.metric("podsweep_pods", rule="rule-0") == 0)


def test_finished_pods_share_one_event_a_minute(scene):
    scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(5))
    scene.once(policy(EAGER))
    assert [event["message"].endswith("and 4 more") for event in scene.events("Pod")] == [True]

    scene.pod("first")
    run = scene.start(policy(EAGER))
    eventually(lambda: len(scene.events("Pod")) == 2)
    scene.pod("second")
    scene.wait_for()
    consistently(lambda: len(scene.events("Pod")) == 2, 1.5)
    assert (run.stop(), len(scene.events("Pod"))) == (0, 2)


def test_sigterm_lets_the_write_under_way_finish_and_starts_no_other(scene, proxy):
    scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(3))
    with proxy.stall_reply("DELETE") as stall:
        run = scene.start(policy(EAGER, labelOverdue=False), "--workers", 1, kubeconfig=proxy.kubeconfig())
        eventually(lambda: stall.hits)
        run.process.popen.terminate()
        consistently(lambda: run.process.running, 0.5)
    assert (run.wait(), len(scene.names())) == (0, 2)
    assert [line["result"] for line in run.logs() if line["msg"] == "delete"] == ["ok"]


def test_a_port_in_use_is_one_message(scene):
    scene.pod("old")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = scene.once(policy(EAGER), "--listen", f"127.0.0.1:{taken.getsockname()[1]}", status=1)
    assert ("cannot listen" in result.stderr, len(result.stderr.splitlines()), scene.names()) == (
        True,
        1,
        {"old"},
    )


def test_only_what_the_policy_needs_is_watched(scene):
    scene.pod("running", phase="Running")
    scene.pod("waits", annotations={"podsweep.io/ttl": "1h"})
    run = scene.start(policy({"argo": {}}, EAGER))
    eventually(lambda: run.metric("podsweep_pods", state="labelled") == 1)
    assert (run.metric("podsweep_watches"), run.metric("podsweep_cached_objects")) == (1, 1)


@pytest.mark.parametrize("where", ["__init__", "measure_loop_lag"], ids=["at the start", "in a task"])
def test_a_crash_outside_a_worker_leaves_its_traceback_in_the_log(scene, where):
    broken = scene.podsweep.preloading(
        "from controller.telemetry.metrics import Metrics\n"
        f"{'def' if where == '__init__' else 'async def'} faulty(self): 1 / 0\n"
        f"Metrics.{where} = faulty"
    )
    *lines, message = scene.once(policy(EAGER), env=broken, status=1).stderr.splitlines()
    (crash,) = (line for line in map(orjson.loads, lines) if line["level"] == "error")
    assert ("in faulty" in crash["traceback"], "ZeroDivisionError" in message) == (True, True)


def test_a_misspelt_metric_or_label_is_no_zero(scene):
    run = scene.start(policy(EAGER))
    assert run.metric("podsweep_pods_removed_total") == 0
    for name, labels in [("podsweep_pod", {}), ("podsweep_decisions", {}), ("podsweep_watches", {"kin": ""})]:
        with pytest.raises(LookupError):
            run.metric(name, **labels)
