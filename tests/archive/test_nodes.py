"""Each way in which `pods/log` can answer, through the real API server."""

import orjson

from controller.archive.logs import LONGEST_LOG
from controller.sandbox.node import served
from tests.archive.scene import ARCHIVING, held
from tests.run.scene import EAGER, policy
from tests.support.kubelet import Logs
from tests.support.waiting import consistently, eventually

COLLECTED = b"unable to retrieve container logs for containerd://4f1c"


def refusing_node(scene, plane):
    with Logs(plane) as closed:
        return scene.add_node("refuses", closed)


def cut_off(request):
    def pieces():
        yield b"the first line\n"
        raise ConnectionResetError

    return served(b"the last line\n", request) if request.last_line else (200, pieces())


def test_a_log_that_cannot_be_had_is_noted_and_holds_no_pod(scene):
    scene.logs.of |= {
        "never-started": lambda _: (400, [b'container "main" in pod "never-started" is not available']),
        "unknown-to-its-node": lambda _: (404, [b"pod does not exist"]),
        "collected": COLLECTED,
    }
    expected = {
        "never-started": "is not available",
        "unknown-to-its-node": "HTTP 404",
        "collected": "has removed the container",
        "no-node": "had no node",
        "node-deleted": "HTTP 404",
    }
    nodes = {"no-node": None, "node-deleted": f"{scene.ns}-gone"}
    pods = {name: scene.pod(name, node=nodes.get(name, scene.node)) for name in expected}
    scene.once()
    assert not scene.names()
    for name, pod in pods.items():
        assert (expected[name] in scene.problem(pod), scene.stored_logs(pod)) == (True, {}), scene.problem(
            pod
        )
    assert "has removed the container" in scene.call("logs", "collected", status=1).stderr


def test_a_log_is_kept_byte_for_byte_but_for_the_start_of_a_long_one(scene):
    long = b"".join(b"%099d\n" % number for number in range(120_000))
    logs = {
        "empty": b"",
        "binary": b"\xff\0\x1b[2J\r",
        "quotes": COLLECTED + b"\nand goes on\n",
        "long": long,
    }
    scene.logs.of |= logs
    pods = {name: scene.pod(name) for name in logs}
    scene.once()
    kept = logs | {"long": long[-(LONGEST_LOG // 100 * 100) :]}
    assert all(scene.stored_logs(pod) == {"main": kept[name]} for name, pod in pods.items())
    assert scene.record(pods["long"])["logs"][0]["dropped"] == len(long) - len(kept["long"])


def test_a_log_that_ends_like_an_error_of_the_kubelet_is_kept(scene):
    kubelets = b'failed to open log file "/var/log/pods/ci_job_4f1c/main/0.log": no such file or directory'
    logs = {
        "ran-kubectl-logs": b"the build failed\n" + COLLECTED,
        "crashed": b"starting\nfailed to open log file /data/app.log: permission denied\n",
        "crashed-at-once": b'failed to open log file "/data/app.log": permission denied\n',
    }
    scene.logs.of |= logs | {"file-gone": kubelets}
    pods = {name: scene.pod(name) for name in scene.logs.of}
    scene.once()
    stored = {name: scene.stored_logs(pod).get("main") for name, pod in pods.items()}
    assert (scene.names(), stored) == (set(), logs | {"file-gone": None})


def test_a_log_is_not_whole_if_the_answer_with_its_last_line_broke_off_too(scene):
    scene.logs.of["old"] = lambda request: (200, []) if request.last_line else cut_off(request)
    scene.pod("old")
    assert "broke off" in scene.once(status=1).stderr
    assert scene.names() == {"old"}


def test_a_pod_that_recovered_and_is_due_again_gives_its_node_the_whole_time_again(scene):
    pod = scene.pod("web", phase="Running", waiting="CrashLoopBackOff", restarts=5)
    scene.logs.of["web"] = lambda _: (500, [b"busy"])
    rules = policy({"live": {"states": ["CrashLoopBackOff"]}}, archive=True)
    scene.once(rules, status=1)
    long_ago = scene.record(pod) | {"nodeFailingSince": "2020-01-01T00:00:00Z"}
    (scene.folder(pod) / "record.json").write_bytes(orjson.dumps(long_ago))
    scene.once(rules, status=1)
    assert scene.names() == {"web"}


def test_once_ends_though_a_hanging_node_has_more_pods_than_it_can_try_at_a_time(scene):
    names = {f"pod-{n}" for n in range(24)}
    scene.logs.of |= dict.fromkeys(names, scene.logs.hang)
    scene.admin.create_all(scene.manifest(name) for name in names)
    env = scene.tuned(logs__SILENCE=1, archiver___LONGEST_NODE_WAIT=0.5, saving__NODE_PATIENCE=30)
    assert "24 pod(s) could not be archived" in scene.once(env=env, status=1).stderr
    assert scene.names() == names


def test_a_container_that_has_not_started_is_not_asked_for_a_predecessors_log(scene):
    pod = scene.pod("web", phase="Pending", waiting="ImagePullBackOff")
    scene.once(policy({"live": {"states": ["ImagePullBackOff"]}}, archive=True))
    assert (scene.names(), scene.problem(pod), scene.logs.asked) == (set(), "the container never started", [])


def test_a_node_that_errs_hangs_or_breaks_off_is_retried_across_restarts_and_then_given_up(scene, plane):
    scene.logs.of |= {"hangs": scene.logs.hang, "cut-off": cut_off, "recovers": lambda _: (500, [b"busy"])}
    pods = {name: scene.pod(name) for name in ("hangs", "cut-off", "recovers")}
    pods["refused"] = scene.pod("refused", node=refusing_node(scene, plane))
    assert "4 pod(s) could not be archived" in scene.once(env=scene.tuned(logs__SILENCE=1), status=1).stderr
    assert scene.names() == set(pods)
    assert not any(scene.record(pod)["complete"] or scene.stored_logs(pod) for pod in pods.values())

    del scene.logs.of["recovers"]
    scene.once(env=scene.tuned(logs__SILENCE=1, saving__NODE_PATIENCE=2))
    problems = {name: scene.problem(pod) for name, pod in pods.items()}
    assert (scene.names(), problems.pop("recovers")) == (set(), None)
    for name, words in {
        "hangs": "does not answer",
        "cut-off": "broke off",
        "refused": "connection refused",
    }.items():
        assert words in problems[name]
    assert scene.stored_logs(pods["cut-off"]) == {"main": b"the first line\n"}


def test_a_hanging_node_delays_no_other_nodes_pods(scene):
    sick, names = scene.add_node("sick"), [f"a-{n}" for n in range(80)]
    scene.logs.of |= dict.fromkeys(names, scene.logs.hang)
    stuck = scene.admin.create_all(scene.manifest(name, node=sick) for name in names)
    run = scene.start(env=scene.tuned(logs__SILENCE=3600))
    eventually(lambda: held(run) == 80 and scene.logs.asked)
    scene.pod("healthy")
    scene.wait_for(*names)
    scene.logs.released.set()
    scene.wait_for()
    assert all(map(scene.stored_logs, stuck))


def test_an_api_server_that_sheds_load_uses_up_no_patience(scene, proxy):
    pod = scene.pod("old")
    with proxy.answer(429, "GET", "/log") as refusals:
        scene.start(kubeconfig=proxy.kubeconfig(), env=scene.tuned(saving__NODE_PATIENCE=0))
        eventually(lambda: refusals.hits >= 3)
        assert scene.names() == {"old"}
    scene.wait_for()
    assert scene.stored_logs(pod)


def test_no_node_is_given_up_while_the_outage_brake_holds(scene, plane):
    pod = scene.pod("old", node=refusing_node(scene, plane))
    for number in range(3):
        scene.add_node(f"down-{number}")
    for node in scene.nodes:
        scene.admin.patch_status(
            node, {"conditions": [{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]}
        )
    rules = ARCHIVING | policy(EAGER, {"live": {"age": "1h"}}, brakes={"outage": "1%"})
    run = scene.start(rules, env=scene.tuned(saving__NODE_PATIENCE=0))
    eventually(lambda: run.metric("podsweep_errors_total", queue="archive") >= 3)
    consistently(lambda: scene.names() == {"old"}, 0.3)
    assert (run.metric("podsweep_brake", brake="outage"), scene.record(pod)["complete"]) == (1, False)
