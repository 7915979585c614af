"""`plan` and `explain` on a real API server, and how they and `run` fail there."""

import orjson
import pytest
import yaml

from controller.sandbox.processes import free_port
from tests.cli.offline import squeezed, the_error
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.waiting import eventually

SWEEP = policy(EAGER)


def ask(scene, command, rules, *args, status=0, **options):
    result = scene.podsweep.call(
        command, "--policy", scene.podsweep.policy_file(rules), "-n", scene.ns, *args, **options
    )
    assert result.returncode == status, result.stderr
    return result


def planned(scene, rules, *args, **options):
    return orjson.loads(ask(scene, "plan", rules, "-o", "json", *args, **options).stdout)


def test_plan_lists_each_kind_once_asks_once_for_a_missing_owner_and_writes_nothing(scene):
    running, gone = scene.workflow("running"), scene.workflow("gone")
    for number in range(3):
        scene.step(running, f"waits-{number}")
        scene.step(gone, f"orphan-{number}")
    scene.admin.delete(gone)
    assert {(pod["name"][:-2], pod["action"]) for pod in planned(scene, SWEEP)["pods"]} == {
        ("waits", "keep"),
        ("orphan", "delete"),
    }
    asked = [(entry.verb, entry.resource) for entry in scene.audit.requests(namespace=scene.ns)]
    assert asked == [("list", "pods"), ("list", "workflows"), ("get", "workflows")]


def test_plan_covers_every_namespace_unless_told_otherwise(scene):
    scene.pod("dead")
    pods = orjson.loads(scene.podsweep.call("plan", "-o", "json").stdout)["pods"]
    assert [pod["rule"] for pod in pods if pod["namespace"] == scene.ns] == ["replaced"]


def test_plan_holds_pods_whose_owner_it_may_not_read_and_says_so(scene, plane):
    scene.step(scene.workflow(phase="Succeeded"), "step")
    scene.pod("dead")
    scene.grant(("", "pods", "list"))
    plan = planned(scene, SWEEP, kubeconfig=plane.kubeconfig("limited"))
    assert {pod["name"]: pod["action"] for pod in plan["pods"]} == {"dead": "delete", "step": "keep"}
    assert plan["notes"] == [
        f"1 pod could not be judged: no permission to list workflows.argoproj.io in namespace {scene.ns}."
    ]


def test_plan_reads_the_policy_and_the_pause_from_a_configmap(scene):
    text = yaml.safe_dump({"apiVersion": "podsweep.io/v1", "kind": "CleanupPolicy"} | SWEEP)
    scene.create(
        "v1", "ConfigMap", "policy", data={"policy.yaml": text}, annotations={"podsweep.io/paused": "true"}
    )
    scene.pod("dead")
    text = scene.podsweep.call("plan", "--policy-configmap", f"{scene.ns}/policy", "-n", scene.ns).stdout
    assert f"configmap {scene.ns}/policy (hash " in text
    assert "The policy is paused" in text
    assert "1 due now" in text


def test_plan_and_explain_see_a_breached_gang_on_the_cluster_and_in_its_dump(scene):
    rules = policy({"gang": {"kinds": ["label"], "label": "team", "minAvailable": 2, "after": "1h"}})
    state = ("--state-namespace", scene.ns)
    _, second = (scene.pod(name, phase="Running", labels={"team": "red"}) for name in "ab")
    records = scene.admin.collection("v1", "ConfigMap", scene.ns)
    running = scene.start(rules, *state)
    eventually(lambda: scene.admin.list(records))
    scene.admin.patch_status(second, objects.pod_status(ready=False))
    eventually(lambda: all(map(scene.mark, scene.admin.pods(scene.ns))))
    running.stop()

    dump = {
        "kind": "List",
        "apiVersion": "v1",
        "items": scene.admin.pods(scene.ns) + scene.admin.list(records),
    }
    for plan in (
        planned(scene, rules, *state),
        planned(scene, rules, "-f", "-", stdin=orjson.dumps(dump).decode()),
    ):
        assert [(g["name"], g["state"], g["available"], g["minimum"]) for g in plan["gangs"]] == [
            ("team=red", "Breached", 1, 2)
        ]
        assert [(pod["action"], pod["due"]) for pod in plan["pods"]] == [
            ("delete", plan["gangs"][0]["due"])
        ] * 2
    for command in (("plan",), ("explain", "a")):
        assert (
            "Breached, 1 of 2 available, due in "
            in ask(scene, command[0], rules, *command[1:], *state).stdout
        )


def test_explain_needs_no_more_than_the_contexts_namespace(scene, plane):
    scene.pod("dead")
    scene.grant(("", "pods", "list"))
    result = scene.podsweep.call(
        "explain", "dead", kubeconfig=plane.kubeconfig("limited", namespace=scene.ns)
    )
    assert result.stdout.startswith(f"{scene.ns}/dead will be deleted in 1d"), result.stderr


def test_explain_leads_from_a_pod_that_is_gone_to_its_event_and_its_audit_line(scene):
    scene.pod("dead")
    log = scene.once(SWEEP).stderr
    result = ask(scene, "explain", SWEEP, "dead", status=1)
    assert the_error(result) == f"Error: there is no pod dead in namespace {scene.ns}"
    assert any(
        line.endswith("ago dead Rule rule-0 deleted the finished pod dead")
        for line in squeezed(result.stdout)
    )
    pattern = result.stdout.split("grep -F '")[1].split("'")[0]
    assert [orjson.loads(line)["msg"] for line in log.splitlines() if pattern in line] == ["mark", "delete"]


@pytest.mark.parametrize(
    "command", [("run", "--once"), ("run", "--listen", "127.0.0.1:0"), ("plan",)], ids=["once", "run", "plan"]
)
@pytest.mark.parametrize(
    ("fault", "status", "told"),
    [
        ("policy", 2, "did you mean `reasons`?"),
        ("server", 1, "cannot reach the API server at https://127.0.0.1:"),
        ("credentials", 1, "refused the credentials"),
        ("permission", 1, "permission to list pods in namespace"),
    ],
)
def test_a_fault_is_one_clear_message_and_deletes_nothing(scene, plane, command, fault, status, told):
    scene.pod("dead")
    kubeconfig = {
        "policy": plane.kubeconfig("podsweep"),
        "server": plane.kubeconfig("podsweep", server=f"https://127.0.0.1:{free_port()}"),
        "credentials": plane.kubeconfig("podsweep", credentials={"token": "expired"}),
        "permission": plane.kubeconfig("limited"),
    }[fault]
    rules = policy({"finished": {"after": 0, "reason": ["Evicted"]}}) if fault == "policy" else SWEEP
    result = ask(scene, command[0], rules, *command[1:], status=status, kubeconfig=kubeconfig)
    assert result.stderr.splitlines() == [the_error(result)]
    assert told in result.stderr
    assert not result.stdout
    assert scene.names() == {"dead"}


def test_run_once_shows_a_progress_bar_on_a_terminal_and_loses_no_log_line(scene, offline):
    for number in range(6):
        scene.pod(f"dead-{number}")
    flags = ["--policy", offline.file(SWEEP), "--kubeconfig", scene.podsweep.kubeconfig, "-n", scene.ns]
    shown = offline.on_terminal("run", "--once", "--qps", "4", *flags, stream="stderr")
    assert "Removing pods" in shown
    assert shown.count(f"delete pod={scene.ns}/dead-") == 6
    assert "done removed=6" in shown
