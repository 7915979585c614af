"""What a pod's status is taken to say: when it ended, and what state its containers are in."""

import pytest

from policies.spec.verdict import Action
from tests.decisions.world import DAY, HOUR, NOW, marked, owner, pod, policy, verdict
from tests.support.objects import timestamp

CREATED, LONG_AGO, ENDED = NOW - 3 * DAY, NOW - 2 * DAY, NOW - HOUR
RUNNING = {"running": {"startedAt": timestamp(LONG_AGO)}}
PULLING = {"waiting": {"reason": "ImagePullBackOff"}}
BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}
# What a kubelet writes for a container that had not stopped when its pod failed.
LOST = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown", "finishedAt": None}}


def exited(code=1, reason="Error", at=ENDED, ran=5):
    times = {"startedAt": timestamp(at - ran), "finishedAt": timestamp(at)}
    return {"terminated": {"exitCode": code, "reason": reason, **times}}


def container(state, last=None, restarts=0, name="main"):
    return {"name": name, "state": state, "lastState": last or {}, "restartCount": restarts}


def condition(kind, status, at):
    return {"type": kind, "status": status, "lastTransitionTime": timestamp(at)}


def having(phase="Failed", main=(), init=(), conditions=(), started=CREATED, spec=None, **keys):
    status = {
        "phase": phase,
        "startTime": timestamp(started),
        "containerStatuses": [each if "state" in each else container(each) for each in main],
        "initContainerStatuses": [each if "state" in each else container(each, name="init") for each in init],
        "conditions": [condition("PodScheduled", "True", CREATED), *conditions],
    }
    return pod(phase=phase, created=CREATED, spec=spec, **keys) | {"status": status}


@pytest.mark.parametrize(
    ("status", "start"),
    [
        ({"main": [exited()]}, ENDED),
        ({"main": [exited(at=LONG_AGO), exited()]}, ENDED),
        ({"main": [exited(at=LONG_AGO)], "conditions": [condition("Ready", "False", ENDED)]}, ENDED),
        ({"main": [PULLING], "init": [exited()]}, ENDED),
        ({"main": [LOST], "conditions": [condition("DisruptionTarget", "True", ENDED)]}, ENDED),
        pytest.param({}, NOW, id="rejected by its node"),
        pytest.param({"main": [RUNNING]}, NOW, id="a deadline, with the container still shown as running"),
        pytest.param(
            {"main": [LOST], "init": [exited(0, "Completed", LONG_AGO)]}, NOW, id="a deadline while Pending"
        ),
        ({"main": [PULLING], "conditions": [condition("Ready", "False", LONG_AGO)]}, NOW),
        ({"main": [exited(at=LONG_AGO), LOST]}, NOW),
        ({"main": [LOST], "conditions": [condition("DisruptionTarget", "False", LONG_AGO)]}, NOW),
        pytest.param({"main": [exited(at=NOW - 900 * DAY)]}, NOW, id="a node that is years behind"),
        pytest.param(
            {"main": [exited(at=LONG_AGO)], "started": CREATED - 2 * DAY},
            NOW,
            id="a node that is days behind",
        ),
    ],
)
def test_after_counts_from_a_time_that_marks_the_end_or_else_from_the_label(status, start):
    assert verdict(having(**status), policy({"finished": {"after": "1d"}})).due == start + DAY


def test_a_node_that_is_behind_by_less_than_the_pod_waited_for_it_is_noticed():
    manifest = having(main=[exited(at=NOW - 2 * HOUR)], started=NOW - 4 * HOUR)
    manifest["status"]["conditions"] = [condition("PodScheduled", "True", NOW - 2 * HOUR)]
    assert verdict(manifest, policy({"finished": {"after": "1h"}})).due == NOW + HOUR


def test_a_time_from_a_clock_that_is_behind_meets_no_other_wait():
    old = NOW - 900 * DAY
    manifest = having("Running", [RUNNING], conditions=[condition("Ready", "False", old)], started=old)
    unready = {"live": {"conditions": [{"type": "Ready", "status": "False", "for": "4d"}]}}
    assert verdict(manifest, policy(unready)).again == CREATED + 4 * DAY
    assert verdict(manifest, policy({"live": {"age": "1d"}, "minPodAge": "4d"})).action is Action.KEEP


@pytest.mark.parametrize(("lag", "since"), [(900 * DAY, ENDED), (2 * DAY, ENDED + 2 * DAY)])
def test_a_clock_that_was_years_behind_is_believed_once_it_is_set_right(lag, since):
    status = {"conditions": [condition("Ready", "False", ENDED)], "started": CREATED - lag}
    unready = {"live": {"conditions": [{"type": "Ready", "status": "False", "for": "4d"}]}}
    assert verdict(having("Running", [RUNNING], **status), policy(unready)).again == since + 4 * DAY


@pytest.mark.parametrize("rule", [{"after": "0s"}, {"after": "1d", "keepAtMost": 0}])
@pytest.mark.parametrize(
    ("phase", "status", "due"),
    [
        ("Failed", {"main": [exited(at=NOW - 60)]}, NOW + 840),
        ("Failed", {}, NOW + 900),
        ("Succeeded", {"main": [exited(0, "Completed", NOW)]}, NOW),
    ],
)
def test_a_daemon_sets_failed_pod_stays_for_its_backoff(rule, phase, status, due):
    manifest = having(phase, **status, owner=owner("apps/v1", "DaemonSet"))
    assert verdict(manifest, policy({"finished": rule})).due == due


SIDECAR = {"initContainers": [{"name": "init", "restartPolicy": "Always"}]}
STOPPED = exited(143)


@pytest.mark.parametrize("conditions", [{"reasons": ["Error"]}, {"states": ["Error"]}, {"exitCodes": [143]}])
@pytest.mark.parametrize(
    ("phase", "main", "spec", "claimed"),
    [
        ("Succeeded", exited(0, "Completed"), SIDECAR, False),
        ("Failed", exited(137, "OOMKilled"), SIDECAR, False),
        ("Running", exited(0, "Completed"), SIDECAR | {"restartPolicy": "Never"}, False),
        ("Running", RUNNING, SIDECAR, True),
        ("Failed", PULLING, {}, True),
    ],
)
def test_a_sidecars_exit_at_shutdown_matches_nothing(conditions, phase, main, spec, claimed):
    rule = {"live": conditions} if phase == "Running" else {"finished": conditions | {"after": "0s"}}
    found = verdict(having(phase, [main], [STOPPED], spec=spec), policy(rule))
    assert (found.action is not Action.KEEP) == claimed


OOM = exited(137, "OOMKilled")


@pytest.mark.parametrize(
    ("conditions", "status", "restart_policy", "claimed"),
    [
        ({"reasons": ["OOMKilled"]}, container(BACKING_OFF, OOM, 9), "Always", True),
        ({"exitCodes": [137]}, container(BACKING_OFF, OOM, 9), "Always", True),
        ({"reasons": ["OOMKilled"]}, container(BACKING_OFF, exited(), 9), "Always", False),
        ({"reasons": ["OOMKilled"]}, container(RUNNING, OOM, 9), "Always", False),
        ({"reasons": ["OOMKilled"]}, container(PULLING, OOM, 9), "Always", False),
        ({"states": ["CrashLoopBackOff"]}, container(exited(), exited(), 9), "Always", True),
        ({"states": ["CrashLoopBackOff"]}, container(exited(), exited(), 9), "OnFailure", True),
        ({"states": ["CrashLoopBackOff"]}, container(exited(0, "Completed"), exited(), 9), "Always", True),
        (
            {"states": ["CrashLoopBackOff"]},
            container(exited(0, "Completed"), exited(), 9),
            "OnFailure",
            False,
        ),
        ({"states": ["CrashLoopBackOff"]}, container(exited()), "Always", False),
        ({"states": ["CrashLoopBackOff"]}, container(exited(ran=HOUR), exited(), 9), "Always", False),
        ({"states": ["CrashLoopBackOff"]}, container(exited(), exited(), 9), "Never", False),
    ],
)
def test_a_crash_loop_matches_the_same_all_through_its_backoff(conditions, status, restart_policy, claimed):
    manifest = having("Running", [status], spec={"restartPolicy": restart_policy})
    assert (verdict(manifest, policy({"live": conditions})).action is Action.EVICT) == claimed


@pytest.mark.parametrize(
    ("own", "code", "claimed"),
    [
        ({"restartPolicy": "OnFailure"}, 0, False),
        ({"restartPolicy": "OnFailure"}, 1, True),
        ({"restartPolicy": "Never"}, 1, False),
        ({"restartPolicy": "Always", "restartPolicyRules": [{"action": "Restart"}]}, 1, False),
    ],
)
def test_a_containers_own_restart_policy_says_whether_it_loops(own, code, claimed):
    spec = {"containers": [{"name": "main"} | own]}
    manifest = having("Running", [container(exited(code), exited(), 1)], spec=spec)
    assert (
        verdict(manifest, policy({"live": {"states": ["CrashLoopBackOff"]}})).action is Action.EVICT
    ) == claimed


def test_a_crash_that_ends_a_steady_run_ends_the_clock_before_the_container_restarts():
    statuses = [
        container(exited(at=NOW - 1, ran=HOUR), exited(), 9),
        container(BACKING_OFF, exited(), 9, "b"),
    ]
    rules = policy({"live": {"states": ["CrashLoopBackOff"], "after": "1h"}})
    assert verdict(marked(having("Running", statuses), NOW - DAY), rules).due == NOW + HOUR
