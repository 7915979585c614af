"""`terminating`, `failJob` and `jobs` together with `when`, `schedule`, `overrides` and the brakes."""

import math

import pytest

from policies.base.causes import Cause
from policies.decision.changes import Foresight
from policies.decision.decide import decide
from policies.decision.standing import grounds_of
from policies.records.leases import Heartbeat
from policies.spec.verdict import Verdict
from policies.spec.writes import DELETE, FAIL_JOB, FORCE_DELETE, FORCED, MARK, SET_FAILED
from policies.store.cluster import Outage
from tests.decisions.test_jobs import ENDED, KEEP, OLD, STUCK, job, judge, stuck, training, workflow
from tests.decisions.test_terminating import LOST, RULE, labelled
from tests.decisions.world import DAY, HOUR, NOW, World, key_of, marked, owner, pod, policy, stored
from tests.support import objects

# NOW is 08:00 UTC.
OPEN = {"schedule": {"cron": "0 7 * * *", "for": "61m"}}
CLOSED = {"schedule": {"cron": "0 10 * * *", "for": "2h"}}
CLOSES = NOW + 60
EVERYWHERE = {"from": ["pod", "owner", "namespace"]}


def namespace(**keys):
    return stored(objects.manifest("v1", "Namespace", "default", None, **keys))


class Due:
    """An object that is due for one of the four writes. It comes first in `manifests`."""

    def __init__(self, write, on_namespace=None, on_parent=None):
        parent = owner(*("batch/v1", "CronJob") if write in (DELETE, FAIL_JOB) else ("apps/v1", "Deployment"))
        parent["metadata"] |= on_parent or {}
        if write is DELETE:
            self.rule, self.owner = {"jobs": {"after": "1h"}}, marked(job(owner=parent), NOW - 60)
            self.manifests = [self.owner, pod(phase="Succeeded", owner=self.owner, ended=ENDED)]
        elif write is FAIL_JOB:
            self.rule, self.owner = STUCK, job(outcome=None, owner=parent)
            self.manifests = [stuck("a", self.owner), stuck("b", self.owner), self.owner]
        else:
            self.rule, self.owner = RULE, owner("apps/v1", "ReplicaSet", owner=parent)
            keys = {"phase": "Failed", "reason": FORCED} if write is FORCE_DELETE else {}
            self.manifests = [labelled(owner=self.owner, **keys), self.owner, LOST]
        self.world = World(*self.manifests, parent, namespace(**on_namespace or {}))

    def decide(self, *rules, **keys):
        """Rules are named so that the last is the one on the label."""
        *before, last = rules
        named = [{"name": f"before-{n}"} | rule for n, rule in enumerate(before)]
        self.policy = policy(*named, last | {"name": "rule-0"}, **keys)
        self.world.answer_for(self.policy)
        self.record = self.world.record(self.manifests[0])
        self.verdict = self.world.ask(lambda view: decide(self.record, view, self.policy, NOW))
        return self.verdict

    def grounds(self):
        return grounds_of(self.record, self.verdict, self.world.cluster, self.policy)


each_write = pytest.mark.parametrize("write", [SET_FAILED, FORCE_DELETE, FAIL_JOB, DELETE], ids=repr)


@each_write
@pytest.mark.parametrize("keeps", [False, True])
@pytest.mark.parametrize(
    ("when", "answer"),
    [
        ("object.metadata.namespace == 'default'", True),
        ("object.metadata.namespace == 'other'", False),
        ("object.spec.missing == 1", None),
    ],
)
def test_only_a_clear_answer_to_when_lets_it_go(write, keeps, when, answer):
    due = Due(write)
    rules = [{"keep": {}, "when": when}, due.rule] if keeps else [due.rule | {"when": when}]
    assert (due.decide(*rules).write is write) == (answer is (not keeps))


@pytest.mark.parametrize("kind", ["Job", "Pod"])
def test_a_keep_rule_that_picks_a_job_or_its_pod_holds_the_job(kind):
    due = Due(DELETE)
    found = due.decide({"keep": {}, "when": f"object.kind == '{kind}'"}, due.rule)
    assert found.cause is (Cause.KEEP_RULE if kind == "Job" else Cause.ITS_PODS)


@each_write
def test_each_write_is_made_only_inside_a_window(write):
    due = Due(write)
    found = due.decide(due.rule | CLOSED)
    assert (found.cause, found.write in (None, MARK)) == (Cause.SCHEDULE, True)
    assert due.decide(due.rule | OPEN).write is write
    assert (due.grounds()(CLOSES - 1), due.grounds()(CLOSES)) == (True, False)


def test_a_job_goes_only_inside_the_window_of_its_pods_own_rule():
    due, own = Due(DELETE), {"finished": {"after": 0}}
    assert due.decide(own | CLOSED, due.rule).write is MARK
    assert due.decide(own | OPEN, due.rule).write is DELETE
    assert (due.grounds()(CLOSES - 1), due.grounds()(CLOSES)) == (True, False)


@each_write
@pytest.mark.parametrize("place", ["on_namespace", "on_parent"])
def test_an_inherited_keep_holds_each_write(write, place):
    due = Due(write, **{place: {"labels": KEEP}})
    assert due.decide(due.rule).write is write
    assert due.decide(due.rule, overrides=EVERYWHERE).cause is Cause.UNTOUCHABLE


@each_write
def test_an_unreadable_namespace_holds_each_write(write):
    due = Due(write)
    assert due.decide(due.rule, overrides=EVERYWHERE).write is write
    due.world.drop(namespace())
    found = due.decide(due.rule, overrides=EVERYWHERE)
    assert (found.cause, found.write) == (Cause.UNREADABLE, None)


@pytest.mark.parametrize("place", ["on_namespace", "on_parent"])
@pytest.mark.parametrize(("cap", "wait"), [({}, 7 * DAY), ({"maxTTL": "2d"}, 2 * DAY)])
def test_a_job_waits_for_an_inherited_ttl_up_to_max_ttl(place, cap, wait):
    due = Due(DELETE, **{place: {"annotations": {"podsweep.io/ttl": "7d"}}})
    assert due.decide(due.rule, overrides=EVERYWHERE | cap).due == ENDED + wait


@pytest.mark.parametrize(
    ("places", "wait"), [(["pod"], 7 * DAY), (["owner"], 7 * DAY), (["namespace"], HOUR)]
)
def test_a_jobs_ttl_counts_as_its_own_and_as_that_of_its_pods_owner(places, wait):
    whole = job(annotations={"podsweep.io/ttl": "7d"})
    assert judge(whole, namespace(), overrides={"from": places}).due == ENDED + wait


def outage(due):
    due.world.cluster.outage = Outage(math.inf)


def renewed_lease(due):
    due.world.cluster.heartbeats["node-1"] = Heartbeat(NOW, NOW)


def new_pod(due):
    due.world.put(pod("new", owner=due.owner))


def pods_out_of_sight(due):
    due.world.cluster.pods.doubt = Cause.SYNCING, "stale"


@pytest.mark.parametrize(
    ("write", "change"),
    [
        (SET_FAILED, outage),
        (FORCE_DELETE, outage),
        (FAIL_JOB, outage),
        (SET_FAILED, renewed_lease),
        (FORCE_DELETE, renewed_lease),
        (FAIL_JOB, new_pod),
        (DELETE, new_pod),
        (DELETE, pods_out_of_sight),
    ],
)
def test_what_changes_while_a_request_waits_to_go_out_stops_it(write, change):
    due = Due(write)
    assert due.decide(due.rule).write is write
    stand_at = due.grounds()
    assert stand_at(NOW)
    change(due)
    assert not stand_at(NOW)


def test_the_widening_brake_waits_to_count_a_pod_whose_lease_cannot_be_read():
    due = Due(SET_FAILED)
    due.decide(due.rule)
    assert isinstance(Foresight(due.world.cluster, due.policy, NOW).fate(due.record), Verdict)
    due.world.cluster.heartbeats["node-1"] = Heartbeat(NOW, problem="forbidden")
    assert not isinstance(Foresight(due.world.cluster, due.policy, NOW).fate(due.record), Verdict)


@each_write
def test_the_widening_brake_holds_each_write(write):
    due = Due(write)
    due.world.cluster.widening = "too many"
    assert due.decide(due.rule).cause is Cause.WIDENING


def child_workflow(parent, **keys):
    return stored(objects.workflow("child", owner=parent, **{"phase": "Succeeded", "ended": ENDED} | keys))


def child_job(parent, **keys):
    return job("child", owner=parent, **keys)


@pytest.mark.parametrize(
    ("parent", "child", "via_pod"),
    [
        (job(), child_job, False),
        (job(), child_job, True),
        (workflow(), child_job, True),
        (workflow(), child_workflow, False),
        (training("Succeeded", kind="MPIJob"), child_job, False),
    ],
)
@pytest.mark.parametrize("keeps", [None, "its label", "a rule", "its pod"])
def test_a_job_that_would_be_collected_with_another_has_its_say(parent, child, via_pod, keeps):
    done = {"phase": "Succeeded", "ended": ENDED, "labels": {"workflows.argoproj.io/completed": "true"}}
    driver = pod("driver", owner=parent, **done)
    below = child(driver if via_pod else parent, annotations=KEEP if keeps == "its label" else {})
    worker = pod("worker", owner=below, annotations=KEEP if keeps == "its pod" else {}, **done)
    rules = [{"keep": {}, "when": "object.metadata.name == 'child'"}] * (keeps == "a rule")
    found = judge(parent, driver, below, worker, rules=[*rules, OLD])
    assert found.cause is (keeps and Cause.ITS_PODS), found.reason


@pytest.mark.parametrize("manifest", [job(), workflow(), training("Succeeded")], ids=key_of)
def test_a_job_that_is_being_deleted_is_passed_over_by_the_rules_for_pods(manifest):
    going = stored(
        manifest, deletionTimestamp=objects.timestamp(NOW), finalizers=["workflows.argoproj.io/status"]
    )
    found = judge(going, rules=[{"argo": {}}, RULE, OLD])
    assert (found.cause, found.write) == (Cause.TERMINATING, None)


def test_jobs_whose_references_run_in_a_circle_are_judged():
    def naming(other):
        return objects.owner_ref(other) | {"kind": "CronJob"}

    first = job("first")
    second = job("second", owner=naming(first))
    first["metadata"]["ownerReferences"] = [naming(second)]
    assert judge(first, second).write is MARK
