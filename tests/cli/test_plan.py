"""`plan` on dumps."""

import re

import orjson
import pytest
import yaml

from policies.records.kubeflow import REPLICA_INDEX
from tests.cli.offline import squeezed, the_error
from tests.cli.scenes import AT, DAY, HOUR, NOW, POLICY, as_list, evicted, old, owner, shop
from tests.descheduler.samples import PLAIN
from tests.run.scene import policy
from tests.support import objects
from tests.support.objects import manifest, pod, timestamp

EVICTED = {"finished": {"reasons": ["Evicted"], "after": "10m"}}
STYLE = re.compile(r"\x1b\[\d+m")


def test_json_has_every_pod_with_its_action_rule_and_due_time(offline):
    pods = offline.pods(*offline.about(shop()))
    assert {name: (pod["action"], pod["rule"], pod["due"], pod["cause"]) for name, pod in pods.items()} == {
        "build-compile": ("delete", "argo", timestamp(NOW + 5), None),
        "build-test": ("keep", "argo", None, "owner-not-done"),
        "debug": ("keep", None, None, "protected"),
        "report-7hc2v": ("delete", "jobs", timestamp(NOW + 22 * HOUR), None),
        "report-audit": ("keep", "audits", None, "keep-rule"),
        "web-5d9c7-b7wqn": ("keep", None, None, "untouchable"),
        "web-5d9c7-m4tzr": ("evict", "crash-loops", timestamp(NOW + 1800), None),
        "web-5d9c7-q9fjd": ("keep", None, None, "unclaimed"),
        "web-5d9c7-x2k8p": ("delete", "evicted", timestamp(NOW - 3000), None),
    }
    assert all(pod["namespace"] and pod["reason"] for pod in pods.values())


def test_the_table_sums_up_by_rule_and_namespace_and_then_lists_the_pods(offline):
    lines = squeezed(offline.call("plan", *offline.about(shop())).stdout)
    expected = [
        "9 pods: 1 due now, 3 due later, 4 held, 1 unclaimed",
        "argo ci - 1 1",
        "evicted shop 1 - -",
        "1 argo the owner is not done",
        "delete now evicted shop/web-5d9c7-x2k8p Failed, Evicted",
        "delete in 22h jobs shop/report-7hc2v Succeeded",
        "keep audits shop/report-audit a `keep` rule holds it",
        "shop/web-5d9c7-q9fjd",
    ]
    assert [line for line in lines if line in expected] == expected


def test_the_policys_source_and_hash_are_printed_beside_the_json(offline):
    result = offline.call("plan", "-f", "-", "-o", "json", stdin=as_list(shop()).decode())
    told = orjson.loads(result.stdout)["policy"]
    assert result.stderr.splitlines() == [
        f"Policy: the recommended one (hash {told['hash']})",
        "Ignored 1 object that no decision needed: 1 ReplicaSet.apps.",
    ]


def test_a_terminal_gets_a_short_listing_that_fits_and_says_how_to_see_all(offline):
    pods = [
        evicted(f"checkout-service-7d9f8c6b5-{n:05}", f"payments-production-{n % 30}") for n in range(300)
    ]
    flags = offline.about(pods)
    short = STYLE.sub("", offline.on_terminal("plan", *flags))
    assert len(short.splitlines()) < 45
    assert max(map(len, short.splitlines())) <= 80
    assert {"and 290 more; --all lists them", "evicted (25 more) 250 - -"} <= set(squeezed(short))
    for whole in (offline.on_terminal("plan", "--all", *flags), offline.call("plan", *flags).stdout):
        assert whole.count("checkout-service") == 300


def test_only_a_terminal_gets_styles_and_not_under_no_color(offline):
    flags = offline.about(shop())
    assert STYLE.search(offline.on_terminal("plan", *flags))
    assert "\x1b" not in offline.on_terminal("plan", *flags, env={"NO_COLOR": "1"})
    assert "\x1b" not in offline.call("plan", *flags).stdout


@pytest.mark.parametrize("command", [("plan",), ("plan", "-o", "json"), ("explain", "odd")])
def test_control_characters_and_markup_from_a_dump_stay_text(offline, command):
    text = "\x1b]0;title\x07\x9b2J\u202e\r\n[bold red]x[/]"
    odd = old(pod("odd", "shop", phase="Failed", reason=text, owner=owner("ReplicaSet", text), node=text))
    flags = offline.about([odd, evicted(text, text)], policy({"finished": {"after": 0}}))
    shown = STYLE.sub("", offline.on_terminal(*command, *flags, env={"COLUMNS": "500"}))
    assert shown.replace("\n", "").isprintable()
    assert "[bold red]x[/]" in shown


def test_a_reason_that_the_locale_cannot_write_is_escaped(offline):
    flags = offline.about(
        [old(pod("p", phase="Failed", reason="Évincé", owner=owner("ReplicaSet", "web")))],
        policy({"finished": {"after": 0}}),
    )
    assert "\\xc9vinc\\xe9" in offline.call("plan", *flags, env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize(
    "others", [[], [old(objects.workflow("another", "ci"))]], ids=["no kind", "no object"]
)
def test_an_owner_missing_from_a_dump_is_unknown_and_the_reason_says_what_to_add(offline, others):
    workflow = old(objects.workflow("build", "ci", strategy="OnPodCompletion"))
    flags = offline.about(
        [old(objects.workflow_pod(workflow, "step", ended=NOW - DAY)), *others],
        policy({"finished": {"after": 0}}),
    )
    plan = offline.plan(*flags)
    (step,) = plan["pods"]
    assert (step["action"], step["due"], step["cause"]) == ("keep", None, "unreadable")
    assert "add `kubectl get workflow.argoproj.io -A -o json`" in step["reason"]
    assert plan["notes"][0].startswith("1 pod could not be judged")


def test_a_pod_and_its_owner_may_be_in_different_dumps_and_formats(offline):
    workflow = old(
        objects.workflow("build", "ci", phase="Succeeded", strategy="OnPodSuccess", ended=NOW - 60)
    )
    flags = offline.about([old(objects.workflow_pod(workflow, "step"))])
    assert offline.pods(*flags, "-f", "-", stdin=yaml.safe_dump(workflow))["step"]["action"] == "delete"


@pytest.mark.parametrize("order", [1, -1])
def test_a_pod_in_two_dumps_counts_once_as_the_newer(offline, order):
    earlier, later = evicted("p"), evicted("p", labels={"podsweep.io/keep": "true"})
    earlier["metadata"]["resourceVersion"], later["metadata"]["resourceVersion"] = "99", "100"
    first, second = [earlier, later][::order]
    (only,) = offline.plan(*offline.about([first]), "-f", offline.file(as_list([second])))["pods"]
    assert only["action"] == "keep"


def test_namespaces_narrow_a_dump(offline):
    assert set(offline.pods(*offline.about(shop()), "-n", "ci")) == {"build-compile", "build-test"}


def test_a_label_counts_only_under_its_own_name(offline):
    marks = {"podsweep.io/rule": "rule-0", "podsweep.io/since": timestamp(NOW - 600)}
    marked = evicted("p", labels={"podsweep.io/marked": "blue"}, annotations=marks)
    flags = offline.about([marked], policy(EVICTED | {"notice": "1h"}))
    assert offline.pods(*flags, "--name", "blue")["p"]["due"] == timestamp(NOW + 3000)
    assert offline.pods(*flags)["p"]["cause"] == "other-name"


def test_at_may_be_relative(offline):
    flags = ["-f", offline.file(as_list([objects.stored(pod("p", owner=owner("ReplicaSet", "web")))]))]
    flags += ["--policy", offline.file(policy({"live": {"age": "1h", "after": "1m"}}))]
    assert [offline.pods(*flags, "--at", at)["p"]["action"] for at in ("now", "+2h")] == ["keep", "evict"]


def test_a_pod_that_waits_its_turn_keeps_its_action_and_due_time(offline):
    web = owner("ReplicaSet", "web", spec={"replicas": 2})
    flags = offline.about([web, old(pod("p", "shop", owner=web))], policy({"live": {"age": "1d"}}))
    waiting = offline.pods(*flags)["p"]
    assert (waiting["action"], waiting["due"], waiting["cause"]) == ("evict", AT, "pacing")
    assert "0 due now, 0 due later, 1 held" in offline.call("plan", *flags).stdout


def test_a_pod_that_argos_label_hands_to_a_later_rule_counts_as_removed(offline):
    workflow = old(objects.workflow("build", "ci", phase="Succeeded", ended=NOW - DAY))
    items = [workflow, old(objects.workflow_pod(workflow, "step", ended=NOW - DAY))]
    flags = offline.about(items, policy({"argo": {}}, {"finished": {"after": "1h"}}))
    step = offline.pods(*flags)["step"]
    assert (step["action"], step["then"]["action"], step["then"]["rule"]) == ("label", "delete", "rule-1")
    assert "1 due now" in offline.call("plan", *flags).stdout
    assert offline.call("explain", "step", *flags).stdout.startswith("ci/step is due to be deleted now.")
    assert "then" not in offline.pods(*offline.about(items, policy({"argo": {}})))["step"]


def test_a_dry_run_rule_is_reported_apart_and_shadows_nothing(offline):
    flags = offline.about([evicted("p")], policy(EVICTED | {"dryRun": True}, {"finished": {"after": "2h"}}))
    planned = offline.pods(*flags)["p"]
    assert (planned["rule"], planned["due"]) == ("rule-1", timestamp(NOW + HOUR))
    assert [(each["rule"], each["action"]) for each in planned["dryRun"]] == [("rule-0", "delete")]
    lines = squeezed(offline.call("plan", *flags).stdout)
    assert {"rule-0 (dry run) shop 1 - -", "1 pod: 0 due now, 1 due later, 0 held, 0 unclaimed"} <= set(lines)


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"paused": True}, "The policy is paused"),
        ({"limits": {"deletions": {"perNamespace": 2}}}, "spreads the 5 deletions due now over at least 2m"),
        ({"limits": {"deletions": {"total": 0}}}, "allows none"),
        ({"limits": {"deletions": {"total": 5}}}, None),
    ],
)
def test_a_pause_and_limits_are_noted(offline, keys, note):
    flags = offline.about([evicted(f"p{number}") for number in range(5)], policy(EVICTED, **keys))
    text = offline.call("plan", *flags).stdout
    assert note in text if note else "Note" not in text


def test_a_training_jobs_service_goes_with_its_pod(offline):
    ended = {"conditions": [{"type": "Succeeded", "status": "True"}], "completionTime": timestamp(NOW - 60)}
    spec = {"runPolicy": {"cleanPodPolicy": "Running"}}
    job = owner("PyTorchJob", "train", api_version="kubeflow.org/v1", spec=spec, status=ended)
    pods = [
        old(pod(name, "shop", owner=job, phase=phase))
        for name, phase in (("a", "Running"), ("b", "Succeeded"))
    ]
    services = [
        old(manifest("v1", "Service", name, "shop", owner=job, labels={REPLICA_INDEX: "0"})) for name in "abc"
    ]
    other = old(manifest("v1", "Service", "dashboard", "shop", owner=job))
    plan = offline.plan(*offline.about([job, *pods, *services, other], policy({"kubeflow": {}})))
    assert {each["name"]: each["action"] for each in plan["services"]} == {
        "a": "delete",
        "b": "keep",
        "c": "delete",
    }


def test_against_shows_what_a_change_removes_spares_and_moves(offline):
    before = offline.file(POLICY)
    rules = [
        {"finished": {"reasons": ["Evicted"], "after": "2h"}, "unprotect": ["bare"]},
        {"ownerKinds": {"include": ["Job"]}, "finished": {"after": "1h"}},
    ]
    flags = [*offline.about(shop(), policy(*rules)), "--against", before]
    pods = offline.pods(*flags)
    assert {name: pod["change"] for name, pod in pods.items() if pod["change"]} == {
        "debug": "newly-removed",
        "report-audit": "newly-removed",
        "report-7hc2v": "sooner",
        "web-5d9c7-x2k8p": "later",
        "build-compile": "newly-spared",
        "web-5d9c7-m4tzr": "newly-spared",
    }
    assert pods["report-audit"]["before"]["rule"] == "audits"
    text = offline.call("plan", *flags).stdout
    assert "9 pods: 2 newly removed, 1 removed sooner, 1 removed later, 2 newly spared" in text


def test_two_policies_do_not_share_a_ranking(offline):
    web = owner("ReplicaSet", "web")
    pods = [
        evicted("evicted", owner=web, ago=2 * HOUR),
        objects.stored(
            pod("done", "shop", phase="Succeeded", owner=web, ended=NOW - HOUR), created=NOW - DAY
        ),
    ]
    new, before = (
        policy({"finished": {"after": 0, "keepLast": 1} | more}) for more in ({}, {"phases": ["Failed"]})
    )
    assert (
        offline.pods(*offline.about(pods, new), "--against", offline.file(before))["evicted"]["change"]
        == "newly-removed"
    )


def test_a_descheduler_policy_is_taken_as_it_is(offline):
    result = offline.call("plan", *offline.about([evicted("p"), old(objects.node("node-1"))], PLAIN))
    assert "1 due now" in result.stdout
    assert "is a DeschedulerPolicy" in result.stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [(as_list(shop())[:-900], "truncated"), (None, "No such file")],
    ids=["cut", "absent"],
)
def test_a_bad_dump_is_one_message_and_no_plan(offline, content, cause):
    name = offline.file(content) if content else "absent.json"
    result = offline.call("plan", "-f", name, status=2)
    assert re.match(f"Error: {name}:.*{cause}", the_error(result))
    assert not result.stdout
