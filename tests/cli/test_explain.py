"""`explain` on dumps."""

import pytest

from tests.cli.offline import squeezed, the_error
from tests.cli.scenes import NOW, evicted, owner, shop
from tests.run.scene import policy
from tests.support.objects import timestamp


def explained(offline, name, items=None, *more):
    return squeezed(offline.call("explain", name, *offline.about(items or shop(), *more)).stdout)


def test_it_gives_each_rules_answer_in_order_with_the_clock_and_the_due_time(offline):
    lines = explained(offline, "report-7hc2v")
    assert lines[0] == "shop/report-7hc2v will be deleted in 22h."
    assert {
        f"Due {timestamp(NOW + 22 * 3600)} (in 22h)",
        "Clock 1d after the pod's end",
        "Label none",
    } <= set(lines)
    first = lines.index("Rules, in order") + 1
    assert [line.split()[:2] for line in lines[first : first + 5]] == [
        ["audits", "skips"],
        ["argo", "skips"],
        ["evicted", "skips"],
        ["jobs", "claims"],
        ["crash-loops", "-"],
    ]


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("build-test", "Guard the owner is not done"),
        ("debug", "unprotect: [bare]"),
        ("web-5d9c7-b7wqn", "kubectl label pod -n shop web-5d9c7-b7wqn podsweep.io/keep-"),
        ("web-5d9c7-x2k8p", "kubectl label pod -n shop web-5d9c7-x2k8p podsweep.io/keep=true"),
        ("report-audit", "To let it go, narrow rule audits, or put a rule that claims the pod above it."),
    ],
)
def test_it_names_the_guard_and_what_to_change(offline, name, told):
    assert told in explained(offline, name)


@pytest.mark.parametrize("ref", [None, owner("ReplicaSet", "web")], ids=["bare", "owned"])
def test_the_rule_that_it_suggests_does_claim_the_pod(offline, ref):
    pods = [evicted("p", owner=ref)]
    text = offline.call("explain", "p", *offline.about(pods, policy({"argo": {}}))).stdout
    suggested = "apiVersion: podsweep.io/v1\nkind: CleanupPolicy\nrules:" + text.split("add one:")[1]
    assert offline.pods(*offline.about(pods, suggested))["p"]["action"] == "delete"


def test_it_shows_the_label_that_the_pod_carries(offline):
    since = timestamp(NOW - 600)
    marks = {"podsweep.io/rule": "rule-0", "podsweep.io/since": since}
    marked = evicted("p", labels={"podsweep.io/marked": "podsweep"}, annotations=marks)
    lines = explained(offline, "p", [marked], policy({"notice": "1h", "finished": {"after": 0}}, paused=True))
    assert lines[0] == "shop/p will be deleted in 50m."
    assert lines[1].startswith("The policy is paused")
    assert f"Label podsweep.io/marked=podsweep, rule rule-0, since {since}" in lines


def test_an_unreadable_pod_stays(offline):
    odd = evicted("p")
    odd["status"]["conditions"] = 7
    lines = explained(offline, "p", [odd])
    assert lines[0] == "shop/p stays."
    assert lines[2].startswith("Why it is unreadable")


@pytest.mark.parametrize("words", [["two/p"], ["p", "-n", "two"], ["pod/p", "--namespace", "two"]])
def test_a_pod_is_named_as_in_kubectl(offline, words):
    flags = offline.about([evicted("p", "one"), evicted("p", "two")])
    assert offline.call("explain", *words, *flags).stdout.startswith("two/p ")


@pytest.mark.parametrize(
    ("words", "told"), [(["p"], "choose with -n: one, two"), (["one/p", "-n", "two"], "-n says two")]
)
def test_an_unclear_namespace_is_refused(offline, words, told):
    flags = offline.about([evicted("p", "one"), evicted("p", "two")])
    assert told in offline.call("explain", *words, *flags, status=2).stderr


@pytest.mark.parametrize("typed", ["report-7hc", "reprot-7hc2v"])
def test_a_near_name_is_suggested(offline, typed):
    result = offline.call("explain", typed, *offline.about(shop()), status=1)
    assert the_error(result).endswith("did you mean shop/report-7hc2v?")
