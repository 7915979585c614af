"""`terminating`, and why a pod is stuck."""

import math

import orjson
import pytest

from policies.base.causes import Cause
from policies.decision.decide import decide
from policies.decision.stuck import StuckOn, stuck_terminating
from policies.records.core import NODES
from policies.records.leases import Heartbeat
from policies.records.pod import PODS
from policies.spec.verdict import Action
from policies.spec.writes import FORCE_DELETE, FORCED, MARK, SET_FAILED, UNMARK
from policies.store.cluster import Outage
from policies.store.view import View
from tests.decisions.world import HOUR, NOW, REPLICA_SET, World, marked, owner, pod, policy, stored, verdict
from tests.support import jobs, objects

RULE = {"terminating": {}}
AFTER = 900
LOST = stored(jobs.lost_node("node-1", NOW - HOUR))
RUNNING_JOB = stored(jobs.job("job", outcome=None))
TRACKED = ["batch.kubernetes.io/job-tracking"]
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def leaving(overdue=NOW - HOUR, grace=30, **keys):
    return stored(pod(**keys), deletionTimestamp=objects.timestamp(overdue), deletionGracePeriodSeconds=grace)


def labelled(**keys):
    return marked(leaving(**keys), NOW - 60)


def lease(renewed, **metadata):
    return stored(jobs.lease("node-1", renewed), **metadata)


def test_it_is_labelled_then_set_to_failed_then_deleted_and_counts_once():
    steps = leaving(), labelled(), labelled(phase="Failed", reason=FORCED)
    found = [verdict(each, policy(RULE), LOST) for each in steps]
    assert [(each.write, each.limited) for each in found] == [
        (MARK, True),
        (SET_FAILED, True),
        (FORCE_DELETE, False),
    ]
    assert {each.action for each in found} == {Action.FORCE_DELETE}
    draws = policy(RULE).limits.drawn_on(Action.FORCE_DELETE, "default", ["node-1"])
    assert [(draw.bucket[0], draw.allowed) for draw in draws] == [("evict", 30)]


@pytest.mark.parametrize(
    ("overdue", "silent", "renewed"),
    [(10, HOUR, HOUR + 50), (HOUR, 10, 60), (HOUR, 20, 20), (-30, HOUR, HOUR)],
)
def test_the_wait_runs_from_the_last_sign_of_life(overdue, silent, renewed):
    node = stored(jobs.lost_node("node-1", NOW - silent))
    found = verdict(leaving(NOW - overdue), policy(RULE), node, lease(NOW - renewed))
    assert found.due == NOW - min(overdue, silent, renewed) + AFTER


BEHIND = {"managedFields": [{"manager": "kubelet", "time": objects.timestamp(NOW - 5)}]}


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([stored(objects.node("node-1"))], id="ready"),
        pytest.param([stored(jobs.lost_node("node-1", NOW - HOUR, "False"))], id="not ready"),
        pytest.param([LOST, lease(NOW - 5)], id="renews its lease"),
        pytest.param([LOST, lease(NOW - 5 * HOUR, **BEHIND)], id="renews it by a clock that is behind"),
        pytest.param([], id="deleted"),
    ],
)
def test_nothing_is_forced_on_a_node_that_is_not_lost_and_the_label_comes_off(others):
    found = verdict(labelled(), policy(RULE), *others)
    assert (found.action, found.cause, found.write) == (Action.KEEP, Cause.TERMINATING, UNMARK)


@pytest.mark.parametrize(
    ("protection", "keys"),
    [
        ("statefulSet", {"owner": owner("apps/v1", "StatefulSet")}),
        ("daemonSet", {"owner": owner("apps/v1", "DaemonSet")}),
        ("pvc", {"spec": CLAIM}),
        ("resourceClaims", {"spec": {"resourceClaims": [{"name": "gpu"}]}}),
        ("activeOwner", {"owner": RUNNING_JOB}),
    ],
)
def test_a_pod_that_must_have_no_twin_is_protected_by_default(protection, keys):
    assert verdict(leaving(**keys), policy(RULE), LOST, RUNNING_JOB).cause is Cause.PROTECTED
    lifted = policy(RULE | {"unprotect": [protection]})
    assert verdict(labelled(**keys), lifted, LOST, RUNNING_JOB).write is SET_FAILED


@pytest.mark.parametrize(
    ("rules", "keys", "forced"),
    [
        ([{"live": {"nodeReady": False}}, RULE], {}, True),
        ([{"finished": {"after": 0}}, RULE], {"phase": "Failed"}, True),
        ([{"keep": {}}, RULE], {}, False),
        ([RULE | {"dryRun": True}], {}, False),
        ([RULE], {"labels": {"podsweep.io/keep": "true"}}, False),
        ([RULE], {"annotations": {"kubernetes.io/config.mirror": "x"}}, False),
        ([RULE], {"phase": "Failed", "grace": 0, "finalizers": ["example.com/x"]}, False),
    ],
)
def test_only_what_keeps_a_pod_comes_before_the_rule(rules, keys, forced):
    assert (verdict(leaving(**keys), policy(*rules), LOST).action is Action.FORCE_DELETE) == forced


def test_a_pod_that_is_not_being_deleted_is_never_claimed():
    assert verdict(pod(), policy(RULE), LOST).cause is Cause.UNCLAIMED


def test_an_outcome_of_its_own_waits_for_its_owner_and_one_that_podsweep_gave_does_not():
    rule, keys = policy(RULE | {"unprotect": ["activeOwner"]}), {"owner": RUNNING_JOB, "finalizers": TRACKED}
    assert verdict(labelled(phase="Succeeded", **keys), rule, LOST, RUNNING_JOB).cause is Cause.OWNER_NOT_DONE
    assert (
        verdict(labelled(phase="Failed", reason=FORCED, **keys), rule, LOST, RUNNING_JOB).write
        is FORCE_DELETE
    )


def test_it_takes_no_finalizer_off():
    found = verdict(labelled(phase="Failed", finalizers=["workflows.argoproj.io/status"]), policy(RULE), LOST)
    assert found.write is FORCE_DELETE


@pytest.mark.parametrize(
    ("until", "cause"), [(math.inf, Cause.OUTAGE), (NOW - 899, Cause.OUTAGE), (NOW - 901, None)]
)
def test_an_outage_holds_it_and_its_wait_then_starts_afresh(until, cause):
    world = World(REPLICA_SET, LOST)
    world.cluster.outage = Outage(until)
    found = world.decide(labelled(), policy(RULE))
    assert (found.cause, found.write is SET_FAILED) == (cause, cause is None)


@pytest.mark.parametrize(
    ("heartbeat", "cause"),
    [(Heartbeat(NOW - HOUR + 60), Cause.SYNCING), (Heartbeat(NOW, problem="forbidden"), Cause.UNREADABLE)],
)
def test_a_lease_that_was_read_too_early_or_not_at_all_frees_nothing(heartbeat, cause):
    world = World(REPLICA_SET, LOST)
    assert world.decide(labelled(), policy(RULE)).write is SET_FAILED
    world.cluster.heartbeats["node-1"] = heartbeat
    found = decide(world.cluster.pods.records["default/pod"], View(world.cluster), policy(RULE), NOW)
    assert (found.cause, found.write) == (cause, None)


@pytest.mark.parametrize(
    ("keys", "lost", "on"),
    [
        ({}, True, StuckOn.LOST_NODE),
        ({"finalizers": TRACKED, "grace": 0}, True, StuckOn.LOST_NODE),
        ({"finalizers": TRACKED, "grace": 0, "phase": "Failed"}, True, StuckOn.FINALIZER),
        ({"finalizers": TRACKED, "grace": 0, "phase": "Failed"}, False, StuckOn.FINALIZER),
        ({"finalizers": TRACKED}, False, StuckOn.KUBELET),
        ({"overdue": NOW - 5}, False, None),
        ({"overdue": NOW + 5}, True, None),
    ],
)
def test_why_a_pod_is_stuck(keys, lost, on):
    node = NODES.decode(orjson.dumps(LOST if lost else stored(objects.node("node-1"))))
    stuck = stuck_terminating(PODS.decode(orjson.dumps(leaving(**keys))), node, NOW)
    assert (stuck and stuck.on) == on
