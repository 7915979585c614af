"""The invariants that hold under every rule, on a real API server."""

import time
from contextlib import contextmanager

import pytest

from tests.run.scene import EAGER, MARKED, policy
from tests.support import objects
from tests.support.admin import ApiError
from tests.support.waiting import consistently, eventually

ONE_WRITE = policy(EAGER, labelOverdue=False)


def test_a_failed_pod_of_critical_priority_is_labelled_then_deleted(scene):
    assert scene.pod("critical", spec={"priorityClassName": "system-node-critical"})["spec"]["priority"] > 2e9
    scene.once(policy(EAGER))
    assert (scene.names(), scene.writes()) == (set(), ["mark", "delete"])


def test_an_overdue_pod_can_go_in_one_write(scene):
    scene.pod("old")
    scene.once(ONE_WRITE)
    assert scene.writes() == ["delete"]


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
def test_a_pod_replaced_under_its_name_while_the_write_is_on_its_way_survives(scene, proxy, method):
    old = scene.pod("web")
    with proxy.stall(method) as stall:
        scene.start(policy(EAGER), kubeconfig=proxy.kubeconfig())
        eventually(lambda: stall.hits)
        scene.admin.delete(old)
        new = scene.pod("web", phase="Running")
    eventually(lambda: any(entry.code == 409 for entry in scene.entries()))
    consistently(lambda: scene.admin.get(new)["metadata"] == new["metadata"])


@pytest.mark.parametrize("place", ["labels", "annotations"])
def test_a_keep_added_at_the_last_moment_wins(scene, proxy, place):
    pod = scene.pod("wanted")
    with proxy.stall("DELETE") as stall:
        scene.start(policy(EAGER), kubeconfig=proxy.kubeconfig())
        eventually(lambda: stall.hits)
        scene.admin.patch(pod, {"metadata": {place: {"podsweep.io/keep": "yes"}}})
    eventually(lambda: any(entry.code == 409 for entry in scene.entries()))
    eventually(lambda: scene.mark(pod) is None)
    assert scene.writes() == ["mark", "unmark"]


def test_a_forged_label_removes_nothing_and_gives_no_head_start(scene):
    past = objects.timestamp(time.time() - 86400)
    notes = {"podsweep.io/rule": "rule-0", "podsweep.io/since": past, "podsweep.io/delete-after": past}
    forged = {"labels": {MARKED: "podsweep"}, "annotations": notes}
    running, failed = scene.pod("running", phase="Running", **forged), scene.pod("failed", **forged)
    scene.pod("others", labels={MARKED: "other"}, annotations=notes)
    scene.once(policy(EAGER | {"notice": "1h"}))
    assert scene.names() == {"running", "failed", "others"}
    assert (scene.mark(running), scene.mark(failed)["since"] > past, scene.writes("others")) == (
        None,
        True,
        [],
    )


def test_the_notice_runs_in_full_from_the_label(scene):
    scene.pod("old")
    scene.start(policy(EAGER | {"notice": "2s"}))
    scene.wait_for()
    mark, delete = scene.entries()
    assert delete.received - mark.received >= 2


def test_untouchable_and_odd_pods_stay_and_stop_no_other(scene):
    scene.pod("mirror", annotations={"kubernetes.io/config.mirror": "x"})
    scene.pod("kept", labels={"podsweep.io/keep": "true"})
    scene.pod("odd-ttl", annotations={"podsweep.io/ttl": "\x1b[2J"})
    scene.pod("own", phase="Running", labels={"app.kubernetes.io/name": "podsweep"})
    scene.pod("odd-owner", owner={"apiVersion": "a%2Fb/v1", "kind": "../Odd", "name": "..", "uid": "1"})
    odd_flow = scene.workflow(status={"phase": ["Succeeded"]})
    scene.step(odd_flow, "odd-workflow")
    scene.admin.patch(odd_flow, {"status": {"finishedAt": 7}})
    spared = scene.names()
    scene.pod("plain")
    scene.once(policy(EAGER, {"live": {"phases": ["Running"]}}))
    assert (scene.names(), {entry.name for entry in scene.entries()}) == (spared, {"plain"})


@contextmanager
def admission(scene, operation, expression):
    """Refuses pod writes in the scene's namespace unless the CEL expression holds."""
    group = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["pods"]}
    constraints = {
        "resourceRules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.ns}},
    }
    spec = {"matchConstraints": constraints, "validations": [{"expression": expression}]}
    made = [
        scene.admin.create(objects.manifest(group, "ValidatingAdmissionPolicy", scene.ns, spec=spec)),
        scene.admin.create(
            objects.manifest(
                group,
                "ValidatingAdmissionPolicyBinding",
                scene.ns,
                spec={"policyName": scene.ns, "validationActions": ["Deny"]},
            )
        ),
    ]
    path = scene.admin.path(scene.pod("refused"))

    def refuses():
        try:
            if operation == "UPDATE":
                scene.admin.patch(f"{path}?dryRun=All", {"metadata": {"labels": {MARKED: "x"}}})
            else:
                scene.admin.delete(path, dryRun=["All"])
        except ApiError:
            return True

    try:
        eventually(refuses)
        yield
    finally:
        for each in made:
            scene.admin.delete(each)
        eventually(lambda: scene.admin.find(path) is None or not refuses())


def test_when_admission_refuses_the_label_the_wait_goes_on_in_memory(scene):
    with admission(
        scene, "UPDATE", f"!has(object.metadata.labels) || !('{MARKED}' in object.metadata.labels)"
    ):
        run = scene.start(policy(EAGER | {"notice": "2s"}))
        scene.wait_for()
    mark, delete = scene.entries()
    assert (mark.code, delete.code) == (422, 200)
    assert delete.received - mark.received > 1.5
    assert run.metric("podsweep_writes_total", write="mark", result="refused") == 1


def test_one_refused_delete_stops_no_other_and_fails_a_single_run(scene):
    with admission(scene, "DELETE", "oldObject.metadata.name != 'refused'"):
        scene.pod("plain")
        result = scene.once(ONE_WRITE, status=1)
    assert scene.names() == {"refused"}
    assert f"{scene.ns}/refused" in result.stderr.splitlines()[-1]


def test_nothing_is_written_while_the_pod_cache_is_stale(scene, proxy):
    pod = scene.pod("old")
    run = scene.start(policy(EAGER | {"notice": "4s"}), kubeconfig=proxy.kubeconfig())
    eventually(lambda: scene.mark(pod))
    with proxy.answer(500, "GET", "/pods"):
        proxy.close_watches()
        eventually(lambda: run.metric("podsweep_pods_held", reason="syncing") == 1)
        assert (run.get("/readyz")[0], run.get("/healthz")[0]) == (503, 200)
        consistently(lambda: scene.writes() == ["mark"])
    scene.wait_for()


def test_a_delete_whose_reply_is_lost_is_not_repeated_on_a_namesake(scene, proxy):
    scene.pod("web")
    proxy.drop_reply("DELETE", times=1)
    with proxy.hold_events("/pods"):
        scene.start(ONE_WRITE, kubeconfig=proxy.kubeconfig())
        scene.wait_for()
        scene.pod("web", phase="Running")
        eventually(lambda: len(scene.entries()) > 1)
    assert (scene.names(), scene.writes()) == ({"web"}, ["delete"])


@pytest.mark.parametrize("code", [429, 500])
def test_a_failed_write_is_tried_again(scene, proxy, code):
    scene.pod("old")
    proxy.answer(code, "DELETE", times=2, retry_after=1)
    scene.once(ONE_WRITE, kubeconfig=proxy.kubeconfig())
    first, second, _ = proxy.seen("DELETE")
    assert scene.names() == set()
    assert code == 500 or second.received - first.received > 0.9


def test_deletions_keep_within_their_limit_and_go_on_in_the_next_window(scene):
    scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(7))
    limits = {"window": "2s", "deletions": {"perNamespace": 3}}
    scene.start(policy(EAGER, labelOverdue=False, limits=limits))
    scene.wait_for()
    times = [entry.received for entry in scene.entries()]
    assert min(later - earlier for earlier, later in zip(times, times[3:], strict=False)) > 1.5


def test_a_limit_of_zero_allows_none(scene):
    scene.pod("old")
    scene.once(policy(EAGER, limits={"deletions": {"total": 0}}))
    assert scene.writes() == ["mark"]


def test_qps_spaces_the_writes(scene):
    scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(15))
    scene.once(ONE_WRITE, "--qps", 5)
    times = [entry.received for entry in scene.entries()]
    assert (len(times), times[-1] - times[0] > 1.5) == (15, True)


@pytest.mark.parametrize(
    ("rules", "flags"),
    [
        (policy(EAGER | {"notice": "1s"}), ["--dry-run"]),
        (policy(EAGER | {"notice": "1s"}, paused=True), []),
        (policy(EAGER | {"notice": "1s", "dryRun": True}), []),
    ],
    ids=["flag", "paused", "rule"],
)
def test_a_dry_run_reports_each_removal_once_and_writes_nothing(scene, rules, flags):
    pod = scene.pod("old")
    run = scene.start(rules, *flags)
    eventually(lambda: run.metric("podsweep_dry_run_pods_total", rule="rule-0", action="delete") == 1)
    scene.admin.patch(pod, {"metadata": {"labels": {"touched": "yes"}}})
    consistently(lambda: run.metric("podsweep_dry_run_pods_total") == 1)
    assert run.metric("podsweep_pods_removed_total") == 0
    assert [line["pod"] for line in run.logs() if line.get("result") == "dry-run"] == [f"{scene.ns}/old"]
    assert scene.audit.writes(namespace=scene.ns) == []


def test_finished_pods_are_synced_first_and_nothing_else_is_written_until_all_are(scene, proxy):
    scene.pod("finished")
    scene.pod("ranked", labels={"ranked": "yes"})
    scene.pod("looping", phase="Running", waiting="CrashLoopBackOff")
    ranked = {"selector": {"matchLabels": {"ranked": "yes"}}, "finished": {"after": 0, "keepAtMost": 1}}
    rules = policy(ranked, EAGER, {"live": {"states": ["CrashLoopBackOff"]}})
    with proxy.stall_reply("GET", r"/pods\?limit", watch=False):
        with proxy.stall("GET", r"/pods\?fieldSelector", watch=False) as finished:
            run = scene.podsweep.start(rules, "-n", scene.ns, kubeconfig=proxy.kubeconfig())
            eventually(lambda: finished.hits)
            assert scene.entries() == []
        scene.wait_for("ranked", "looping")
        consistently(lambda: len(scene.entries()) == 2 and run.get("/readyz")[0] == 503)
    scene.wait_for()
    assert {entry.code for entry in scene.entries()} == {200, 201}
