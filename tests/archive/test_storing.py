"""What is stored, and that no pod goes before it is."""

import itertools
import signal
import stat

import orjson
import pytest

from controller.sandbox.node import served
from tests.archive.scene import ARCHIVING, held
from tests.run.scene import EAGER, policy
from tests.support.waiting import consistently, eventually

TWO = {"containers": [{"name": name, "image": "app"} for name in ("main", "proxy")]}
LATER = policy({"finished": {"after": "1h"}}, archive=True)
LOOPING = {"phase": "Running", "waiting": "CrashLoopBackOff", "restarts": 5}


def event_on(scene, pod, message):
    subject = {"kind": "Pod", **{key: pod["metadata"][key] for key in ("name", "namespace", "uid")}}
    keys = {"involvedObject": subject, "reason": "BackOff", "message": message}
    return scene.create("v1", "Event", subject["name"], **keys)


def test_a_pod_is_stored_whole_and_in_private_and_can_be_read_after_it_went(scene):
    pod = scene.pod("old", restarts=1, spec=TWO | {"initContainers": [{"name": "setup", "image": "app"}]})
    event_on(scene, pod, "it restarts")
    event_on(scene, scene.pod("other", phase="Running"), "not this pod's")
    scene.once()

    runs = [("setup", False), *itertools.product(("main", "proxy"), (False, True))]
    assert scene.stored_logs(pod) == {
        name + ".previous" * previous: scene.logs.default("old", name, previous) for name, previous in runs
    }
    record = scene.record(pod)
    assert (record["version"], record["rule"], record["reason"]) == (1, "rule-0", "Failed")
    assert [event["message"] for event in record["events"]] == ["it restarts"]
    assert (record["pod"]["status"], scene.names()) == (pod["status"], {"other"})
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (scene.root, *scene.root.rglob("*"))}
    assert modes == {0o600, 0o700}

    assert scene.call("logs", "old").stdout == "the last run of old/main\n"
    assert scene.call("logs", "old", "-c", "proxy", "--previous").stdout == "an earlier run of old/proxy\n"
    (told,) = scene.history()
    assert (told["uid"], told["rule"], bool(told["removed"])) == (pod["metadata"]["uid"], "rule-0", True)
    explained = scene.call("explain", "old").stdout
    assert all(words in explained for words in ("was removed by podsweep", "rule-0", "it restarts"))


def test_each_pod_of_a_backlog_gets_its_own_events_from_a_shared_list(scene, proxy):
    pods = scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(40))
    for pod in pods:
        event_on(scene, pod, pod["metadata"]["name"])
    scene.once(kubeconfig=proxy.kubeconfig())
    for pod in pods:
        assert [event["message"] for event in scene.record(pod)["events"]] == [pod["metadata"]["name"]]
    assert len(proxy.seen("GET", "/events")) == 1


def test_no_literal_env_value_is_stored_or_logged(scene):
    env = [
        {"name": "KEY", "value": "hunter2"},
        {"name": "REF", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
    ]
    probe = {"httpGet": {"port": 80, "httpHeaders": [{"name": "Authorization", "value": "hunter3"}]}}
    main = {"name": "main", "image": "app", "env": env, "args": ["--key=hunter2"], "livenessProbe": probe}
    init = {"name": "setup", "image": "app", "env": [{"name": "KEY", "value": "hunter4"}]}
    copies = {
        "kubectl.kubernetes.io/last-applied-configuration": "hunter5",
        "example.com/template": '{"env": [{"name": "OLD", "value": "hunter6"}]}',
        "example.com/note": "plain",
    }
    pod = scene.manifest("old", spec={"containers": [main], "initContainers": [init]}, annotations=copies)
    pod["status"]["message"] = "invalid variable KEY=hunter2"
    pod["status"]["containerStatuses"][0]["state"]["terminated"]["message"] = "cannot log in with hunter4"
    event_on(scene, pod := scene.admin.create(pod), "exec failed: hunter2")
    output = scene.once().stderr

    stored = b"".join(path.read_bytes() for path in scene.root.rglob("*.json")).decode()
    assert "hunter" not in stored + output
    assert "invalid variable KEY=[redacted]" in output
    kept = scene.record(pod)["pod"]
    assert kept["spec"]["containers"][0]["env"][1]["valueFrom"]["fieldRef"]["fieldPath"] == "spec.nodeName"
    assert kept["metadata"]["annotations"]["example.com/note"] == "plain"


def test_a_finished_pod_is_stored_when_claimed_and_once_only(scene):
    pod = scene.pod("old")
    scene.once(LATER)
    assert (scene.names(), [each["removed"] for each in scene.history()]) == ({"old"}, [None])
    scene.admin.delete(scene.nodes[0])
    written = scene.record(pod)
    scene.once()
    assert (scene.names(), scene.record(pod)) == (set(), written)
    assert scene.stored_logs(pod) == {"main": scene.logs.default("old")}


def test_a_pod_that_is_stored_again_keeps_the_events_that_have_expired_since(scene):
    pod = scene.pod("old")
    early = event_on(scene, pod, "early")
    scene.once(LATER)
    scene.admin.delete(early)
    event_on(scene, pod, "late")
    (scene.folder(pod) / "main.log.gz").unlink()
    scene.once()
    assert [event["message"] for event in scene.record(pod)["events"]] == ["early", "late"]


@pytest.mark.parametrize("lost", ["record.json", "main.log.gz"])
def test_what_expires_from_the_store_before_the_pod_is_due_is_stored_again(scene, lost):
    pod = scene.pod("old")
    run = scene.start(LATER, env=scene.tuned(archiver__FRESH_FOR=0))
    eventually(lambda: scene.mark(pod) and run.metric("podsweep_archived_pods_total"))
    (scene.folder(pod) / lost).unlink()
    run.set_policy(ARCHIVING)
    scene.wait_for()
    assert (scene.record(pod)["complete"], scene.stored_logs(pod)) == (
        True,
        {"main": scene.logs.default("old")},
    )


_DIE_AT_A_STEP = """
import itertools, os, signal
from controller.archive import folder
steps, write = itertools.count(1), folder._write
def step():
    if next(steps) == {}:
        os.kill(os.getpid(), signal.SIGKILL)
def dying(path, data):
    step(), write(path, data), step()
folder._write = dying
"""


def test_a_kill_between_any_two_steps_loses_nothing(scene):
    file = scene.podsweep.policy_file(ARCHIVING)
    # Two logs, the history, the record, and after the delete the history again.
    for step in (1, 2, 4, 6, 8, 9):
        name = f"killed-at-{step}"
        pod = scene.pod(name, spec=TWO)
        whole = {container: scene.logs.default(name, container) for container in ("main", "proxy")}
        dying = scene.podsweep.preloading(_DIE_AT_A_STEP.format(step))
        args = ("run", "--once", "--policy", file, "-n", scene.ns, "--archive", scene.root)
        assert scene.podsweep.call(*args, env=dying).returncode == -signal.SIGKILL
        assert (name in scene.names()) == (step <= 8)
        assert scene.record(pod) is None or scene.stored_logs(pod) == whole
        scene.once()
        assert (scene.names(), scene.stored_logs(pod), scene.record(pod)["complete"]) == (set(), whole, True)
    assert [bool(each["removed"]) for each in scene.history()] == [False, *[True] * 5]


_FAILING_DISK = """
import errno, os, pathlib, time
sync = os.fsync
def failing(descriptor):
    while pathlib.Path({sign!r}).exists():
        {fault}
    sync(descriptor)
os.fsync = failing
"""


@pytest.mark.parametrize(
    "fault", ["raise OSError(errno.ENOSPC, 'No space left')", "time.sleep(0.05)"], ids=["full", "slow"]
)
def test_while_the_store_fails_its_pods_stay_and_other_rules_go_on(scene, tmp_path, fault):
    (sign := tmp_path / "failing").touch()
    pods = scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(40))
    rules = policy(
        {"selector": {"matchLabels": {"plain": "yes"}}, "archive": False, **EAGER}, EAGER, archive=True
    )
    run = scene.start(rules, env=scene.podsweep.preloading(_FAILING_DISK.format(sign=str(sign), fault=fault)))
    eventually(lambda: held(run) == 40)
    plain = scene.pod("plain", labels={"plain": "yes"})
    scene.wait_for(*(f"pod-{n}" for n in range(40)))
    assert len(scene.logs.asked) <= 2 * 40, "no log is read again for a store that cannot take it"
    sign.unlink()
    scene.wait_for()
    assert all(scene.record(pod) and scene.stored_logs(pod) for pod in pods)
    assert (scene.record(plain), [*scene.root.glob("*/pod-*/*/.draft*")]) == (None, [])


def test_once_fails_with_the_stores_error_and_leaves_an_event(scene):
    scene.pod("old")
    scene.break_store()
    message = scene.once(status=1).stderr.splitlines()[-1]
    assert all(words in message for words in ("1 pod(s) could not be archived", "Not a directory"))
    events = scene.admin.list("/api/v1/namespaces/default/events", fieldSelector="reason=ArchiveFailing")
    assert (scene.names(), any(str(scene.root) in event["message"] for event in events)) == ({"old"}, True)


def test_a_pod_replaced_under_its_name_never_gets_the_others_log(scene):
    first, second = scene.pod("job"), []

    def replace_first(request):
        if not second:
            scene.admin.delete(first, grace=0)
            second.append(scene.pod("job", ended=None))
        return served(b"the second pod's\n", request)

    scene.logs.of["job"] = replace_first
    scene.start()
    eventually(lambda: second and not scene.names())
    assert not scene.folder(first).exists()
    assert scene.stored_logs(second[0]) == {"main": b"the second pod's\n"}


def test_a_record_of_a_newer_format_is_not_replaced_and_holds_its_pod(scene):
    pod = scene.pod("old")
    scene.folder(pod).mkdir(parents=True)
    (scene.folder(pod) / "record.json").write_text('{"version": 2}')
    assert "has format 2" in scene.once(status=1).stderr
    assert (scene.names(), scene.record(pod)) == ({"old"}, {"version": 2})


def test_a_live_pod_is_stored_again_when_a_budget_at_last_lets_it_go(scene):
    pod = scene.pod("web", phase="Running", owner=scene.replicas(1), labels={"app": "web"})
    spec, status = {"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 1}, {"observedGeneration": 1}
    budget = scene.create("policy/v1", "PodDisruptionBudget", "web", spec=spec, status=status)
    scene.logs.of["web"] = b"early\n"
    run = scene.start(
        policy({"live": {"phases": ["Running"]}}, archive=True), env=scene.tuned(archiver__FRESH_FOR=0)
    )
    eventually(lambda: run.metric("podsweep_writes_total", result="budget") >= 2)
    assert len(scene.logs.asked) == 2, "a refusal that lasts costs no more reads"
    scene.logs.of["web"] = b"early\nlate\n"
    scene.admin.delete(budget)
    scene.wait_for()
    assert scene.stored_logs(pod) == {"main": b"early\nlate\n"}


def test_live_pods_that_wait_for_a_limit_are_not_all_stored_again_for_each_turn(scene):
    owners = (scene.replicas(1, f"web-{n}") for n in range(20))
    scene.admin.create_all(
        [scene.manifest(f"web-{n}", owner=each, **LOOPING) for n, each in enumerate(owners)]
    )
    rules = policy(
        {"live": {"restarts": 1}}, archive=True, limits={"evictions": {"total": 1}, "window": "500ms"}
    )
    run = scene.start(rules, env=scene.tuned(archiver__FRESH_FOR=0))
    eventually(lambda: run.metric("podsweep_pods_removed_total") >= 3)
    stored = run.metric("podsweep_archived_pods_total")
    assert stored <= 20 + 2 * run.metric("podsweep_pods_removed_total")


def test_replicas_that_go_one_at_a_time_are_not_all_stored_again_for_each_turn(scene):
    keys = {"owner": scene.replicas(10), "phase": "Running", "spec": {"terminationGracePeriodSeconds": 0}}
    scene.admin.create_all(scene.manifest(f"old-{n}", labels={"old": "yes"}, **keys) for n in range(10))
    rule = {"selector": {"matchLabels": {"old": "yes"}}, "live": {"phases": ["Running"]}}
    run = scene.start(policy(rule, archive=True), env=scene.tuned(archiver__FRESH_FOR=0))
    for turn in (1, 2, 3):
        eventually(lambda: run.metric("podsweep_pods_held", reason="pacing") == 10 - turn)  # noqa: B023
        scene.pod(f"new-{turn}", **keys)
    eventually(lambda: run.metric("podsweep_pods_removed_total") == 4)
    assert run.metric("podsweep_archived_pods_total") <= 10 + 2 * 4


def test_a_live_pod_is_not_stored_before_it_is_due(scene):
    pod = scene.pod("web", **LOOPING)
    scene.once(policy({"live": {"states": ["CrashLoopBackOff"], "after": "1h"}}, archive=True))
    assert (bool(scene.mark(pod)), scene.root.exists()) == (True, False)


def test_a_dry_run_and_a_pause_report_the_removal_and_store_nothing(scene):
    pod = scene.pod("old")
    assert '"result":"dry-run"' in scene.once(ARCHIVING, "--dry-run").stderr
    run = scene.start(ARCHIVING | {"paused": True})
    eventually(lambda: run.metric("podsweep_dry_run_pods_total"))
    assert (scene.root.exists(), scene.logs.asked) == (False, [])
    run.set_policy(ARCHIVING)
    scene.wait_for()
    assert scene.stored_logs(pod)


def test_a_standby_stores_nothing_until_it_leads(scene):
    elect = ("--leader-elect", "--state-namespace", scene.ns)
    leader = scene.start(policy({"keep": {}}), *elect)
    eventually(lambda: leader.metric("leader_election_master_status"))
    pod = scene.pod("old")
    standby = scene.start(LATER, *elect)
    eventually(lambda: standby.metric("podsweep_pods", state="labelled"))
    consistently(lambda: not scene.root.exists(), 0.5)
    leader.stop()
    eventually(lambda: scene.record(pod))


def test_a_policy_that_archives_with_no_url_is_refused_at_the_start_and_on_a_reload(scene):
    scene.pod("old")
    result = scene.podsweep.call(
        "run", "--once", "--policy", scene.podsweep.policy_file(ARCHIVING), "-n", scene.ns
    )
    assert (result.returncode, "rule rule-0 archives" in result.stderr) == (2, True)
    run = scene.podsweep.start(policy({"keep": {}}), "-n", scene.ns).wait_ready()
    run.set_policy(ARCHIVING)
    eventually(lambda: run.metric("podsweep_policy_reloads_total", result="refused"))
    assert scene.names() == {"old"}


def test_without_leave_to_read_logs_a_pod_stays_and_without_events_it_goes(scene, plane):
    pod, limited = scene.pod("old"), plane.kubeconfig("limited")
    scene.grant(("", "pods", "get list watch patch delete"))
    checked = scene.podsweep.call(
        "check", "--policy", scene.podsweep.policy_file(ARCHIVING), "-n", scene.ns, kubeconfig=limited
    )
    assert "pods/log" in checked.stdout
    assert "pods/log" in scene.once(kubeconfig=limited, status=1).stderr.splitlines()[-1]
    scene.grant(("", "pods/log", "get"))
    scene.once(kubeconfig=limited)
    assert (scene.names(), "forbidden" in scene.record(pod)["eventsProblem"]) == (set(), True)


def test_plan_shows_a_due_pod_as_going_once_it_is_archived(scene):
    dump = orjson.dumps(scene.pod("old")).decode()
    plan = ("plan", "-f", "-", "--policy", scene.podsweep.policy_file(ARCHIVING))
    (planned,) = orjson.loads(scene.podsweep.call(*plan, "-o", "json", stdin=dump).stdout)["pods"]
    assert (planned["action"], planned["cause"]) == ("delete", "archive")
    table = scene.podsweep.call(*plan, stdin=dump).stdout
    assert table.index("Due now") < table.index("it is archived first")


def test_obstore_is_imported_only_for_a_bucket(scene):
    scene.pod("old")
    scene.once(env=scene.podsweep.preloading("import sys; sys.modules['obstore'] = None"))
    assert not scene.names()
