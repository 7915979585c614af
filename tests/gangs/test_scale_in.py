"""Whether missing pods were lost or scaled away, for each kind of owner."""

import pytest

from tests.gangs.live import gang_policy
from tests.gangs.simulation import AFTER, Simulation, gang_rule
from tests.gangs.test_kinds import LONG, job_spec, report, trio
from tests.gangs.test_running import nothing_goes
from tests.gangs.workloads import GROVE, UNSCHEDULED, Trio, replica_set
from tests.run.scene import Scene
from tests.support import objects
from tests.support.waiting import eventually

CLONE_SET = "apps.kruise.io/v1alpha1", "CloneSet"
DECLARED = [{"group": "apps.kruise.io", "kind": "CloneSet", "doneWhen": "always"}]
UNPROTECTED = {"unprotect": ["activeOwner", "bare"]}


def tasks(*replicas):
    return {"tasks": [{"replicas": count} for count in replicas]}


OWNERS = [
    (CLONE_SET, {"replicas": 3}, {"replicas": 2}),
    ((GROVE, "PodClique"), {"replicas": 3}, {"replicas": 2}),
    (("batch/v1", "Job"), {"parallelism": 3}, {"parallelism": 2}),
    (("batch/v1", "Job"), {"parallelism": 3, "completions": 3}, {"completions": 2}),
    (("batch/v1", "Job"), {"parallelism": 3}, {"suspend": True}),
    (("batch.volcano.sh/v1alpha1", "Job"), tasks(1, 2), tasks(1, 1)),
    (("kubeflow.org/v1", "PyTorchJob"), job_spec("PyTorchJob", 3), job_spec("PyTorchJob", 2)),
    (("kubeflow.org/v1", "PyTorchJob"), job_spec("PyTorchJob", 3), {"runPolicy": {"suspend": True}}),
]
SILENT = [(CLONE_SET, {}), (CLONE_SET, {"replicas": "3"}), (("v1", "Pod"), {}), (None, None)]


def owned_trio(store, namespace, kind, spec):
    gang = Trio(store, namespace, "label")
    gang.owner = kind and store.create(objects.manifest(*kind, "owner", namespace, spec=spec))
    for pod in gang.first:
        store.delete(pod)
    gang.first = [gang.add(index) for index in range(3)]
    return gang


def simulated(kind, spec):
    sim = Simulation()
    gang = owned_trio(sim, "default", kind, spec)
    sim.reload(gang_rule(gang.rule, **UNPROTECTED))
    return sim.run(LONG), gang


@pytest.mark.parametrize(("kind", "spec", "smaller"), OWNERS)
@pytest.mark.parametrize("scaled", [True, False])
def test_a_missing_pod_is_a_breach_only_while_its_owner_wants_it(kind, spec, smaller, scaled):
    sim, gang = simulated(kind, spec)
    sim.patch(gang.owner, {"spec": smaller if scaled else {}})
    sim.delete(gang.first[0])
    assert len(sim.run(AFTER).deleted) == (0 if scaled else 2)
    assert not scaled or report(sim).reason == "it is scaled below its minimum"


def test_a_gang_that_is_scaled_below_its_minimum_may_lose_a_further_pod():
    sim, gang = trio("label")
    sim.patch(gang.owner, {"spec": {"replicas": 2}})
    for pod in gang.first[:2]:
        sim.delete(pod)
    assert sim.run(LONG).deleted == []


@pytest.mark.parametrize(("kind", "spec"), SILENT)
def test_a_missing_pod_of_an_owner_that_states_no_replicas_is_only_reported(kind, spec):
    sim, gang = simulated(kind, spec)
    sim.delete(gang.first[0])
    assert report(sim.run(AFTER - 1)).stuck is None
    assert (report(sim.run(1)).stuck, sim.run(LONG).deleted) == ("maybe-scaled", [])
    gang.add(0, UNSCHEDULED)
    assert (sim.run(LONG).deleted, report(sim).state) == ([], "Waiting")


@pytest.mark.parametrize(("kind", "spec"), SILENT)
def test_a_replacement_that_cannot_be_scheduled_is_a_breach_under_any_owner(kind, spec):
    sim, gang = simulated(kind, spec)
    sim.delete(gang.first[0])
    sim.run(AFTER - 1)
    gang.add(0, UNSCHEDULED)
    assert sim.run(AFTER - 1).deleted == []
    assert len(sim.run(1).deleted) == 3


def test_a_gang_of_which_one_workload_has_no_pod_left_is_reported():
    sim, gang = trio("label")
    sim.patch(gang.owner, {"spec": {"replicas": 2}})
    sim.delete(gang.first[0])
    leader = gang.add(0, owner=replica_set(sim, "default", 1, "leader"))
    sim.run(10).delete(leader)
    assert (sim.run(LONG).deleted, report(sim).stuck) == ([], "maybe-scaled")


@pytest.fixture
def clones(admin, live, other_gang_kinds):
    return owned_trio(admin, live.namespace, CLONE_SET, {"replicas": 3})


def test_a_scale_in_that_the_cache_has_missed_terminates_nothing(live, admin, proxy, clones):
    policy = gang_policy(clones.rule | {"after": "1h"}, owners=DECLARED)
    running = live.start(policy, kubeconfig=proxy.kubeconfig())
    live.reaches("Armed")
    admin.delete(clones.first[0])
    live.reaches("Breached")
    with proxy.hold_events("/clonesets"):
        admin.patch(clones.owner, {"spec": {"replicas": 2}})
        running.set_policy(gang_policy(clones.rule, owners=DECLARED))
        eventually(lambda: len(proxy.seen("GET", "/clonesets/owner$")) > 1)
    live.reaches("Waiting")
    assert (len(live.pods()), live.deleted()) == (2, set())


def test_a_gang_whose_owner_may_not_be_read_is_only_reported(live, admin, plane, clones):
    for namespace in (live.namespace, live.state_namespace):
        Scene(admin, live.audit, namespace, None).grant(("", "*", "*"))
    policy = gang_policy(clones.rule, owners=DECLARED, brakes={"outage": False})
    running = live.start(policy, kubeconfig=plane.kubeconfig("limited"))
    live.reaches("Armed")
    admin.delete(clones.first[0])
    assert "scaled in: no permission" in eventually(lambda: live.events("GangBroken"))[0]["message"]
    nothing_goes(live)
    assert running.metric("podsweep_gangs_stuck", reason="maybe-scaled") == 1


@pytest.mark.parametrize(("kind", "spec"), [(None, None), (CLONE_SET, {})])
def test_a_failed_member_that_is_still_there_was_not_scaled_away(kind, spec):
    sim, gang = simulated(kind, spec)
    sim.become(gang.first[:1], {"phase": "Failed"})
    assert len(sim.run(LONG).deleted) >= 2
