"""A label that the server will not take, for whatever reason, stops no removal and is not tried for ever."""

import time

import pytest

from tests.run.scene import EAGER, MARKED, policy
from tests.run.test_invariants import admission
from tests.support.waiting import consistently, eventually

ANNOTATION_LIMIT = 256 * 1024


def crowded_pod(scene):
    return scene.pod("crowded", annotations={"note": "x" * (ANNOTATION_LIMIT - 10)})


def test_a_pod_with_no_room_for_the_annotations_goes_after_its_notice(scene):
    crowded_pod(scene)
    scene.start(policy(EAGER | {"notice": "1s"}))
    scene.wait_for()
    assert [(entry.verb, entry.code) for entry in scene.entries()] == [("patch", 422), ("delete", 200)]


@pytest.mark.parametrize("code", [400, 413, 422])
def test_a_single_run_needs_no_label_for_a_wait_that_counts_from_the_pods_end(scene, proxy, code):
    scene.pod("due"), scene.pod("waits", annotations={"podsweep.io/ttl": "1h"}, ended=time.time() + 30)
    proxy.answer(code, "PATCH")
    scene.once(policy(EAGER), kubeconfig=proxy.kubeconfig())
    assert (scene.names(), len(proxy.seen("PATCH"))) == ({"waits"}, 2)


@pytest.mark.parametrize(
    ("rule", "phase"),
    [(EAGER | {"notice": "1h"}, "Failed"), ({"live": {"phases": ["Running"], "after": "1h"}}, "Running")],
)
def test_a_single_run_fails_if_a_wait_counts_from_a_refused_label(scene, rule, phase):
    with admission(
        scene, "UPDATE", f"!has(object.metadata.labels) || !('{MARKED}' in object.metadata.labels)"
    ):
        scene.pod("running", phase="Running")
        message = scene.once(policy(rule), status=1).stderr.splitlines()[-1]
    name = "refused" if phase == "Failed" else "running"
    assert all(part in message for part in ("--once", f"{scene.ns}/{name}", "ValidatingAdmissionPolicy"))


def test_check_takes_an_invalid_label_for_a_note(scene):
    crowded_pod(scene)
    result = scene.podsweep.call(
        "check", "--policy", scene.podsweep.policy_file(policy(EAGER)), "-n", scene.ns
    )
    assert (result.returncode, "kept in memory" in result.stdout) == (0, True)


def test_a_label_that_cannot_come_off_is_left_and_no_longer_counts(scene, proxy):
    pod, rules = scene.pod("old"), policy(EAGER | {"notice": "1h"})
    scene.once(rules)
    since = scene.mark(pod)["since"]
    with proxy.answer(422, "PATCH") as refusal:
        result = scene.once(policy({"keep": {}}), kubeconfig=proxy.kubeconfig(), status=1)
        assert (f"{scene.ns}/old" in result.stderr.splitlines()[-1], refusal.hits) == (True, 1)
        run = scene.start(policy({"keep": {}}), kubeconfig=proxy.kubeconfig())
        eventually(lambda: refusal.hits > 1)
        consistently(lambda: refusal.hits == 2)
    run.set_policy(rules)
    eventually(lambda: scene.mark(pod)["since"] > since)


def test_a_pod_that_cannot_get_argos_label_is_still_handed_to_later_rules(scene, proxy):
    scene.step(scene.workflow(phase="Succeeded"), "kept")
    proxy.answer(422, "PATCH")
    run = scene.start(policy({"argo": {}}, EAGER), kubeconfig=proxy.kubeconfig())
    eventually(lambda: run.metric("podsweep_pods", rule="rule-1", state="labelled") == 1)
    consistently(lambda: len(proxy.seen("PATCH")) <= 2)
