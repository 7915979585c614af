"""What is particular to Volcano, coscheduling, LeaderWorkerSet and plain labels."""

import pytest

from tests.gangs.simulation import AFTER, STABLE_FOR, Simulation, gang_rule
from tests.gangs.workloads import (
    CRASHING,
    READY,
    STARTING,
    UNSCHEDULED,
    WORKLOAD_1,
    Grove,
    Trio,
    replica_set,
    ten_pods,
    uids,
)
from tests.support import objects

LONG = 100_000
LOOSE = ("volcano", "coscheduling", "label")
SUCCEEDED = {"phase": "Succeeded"}
GOING = {"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}}


def trio(kind, state=READY, rule=None, **spec):
    sim = Simulation()
    gang = Trio(sim, "default", kind, state, **spec)
    sim.reload(gang_rule(gang.rule, **rule or {}))
    return sim.run(10), gang


def report(sim):
    (only,) = sim.plan()
    return only


def job_spec(kind, pods):
    roles = {"Master": {}, "Worker": {"replicas": pods - 1}}
    return {"parallelism": pods} if kind == "Job" else {"pytorchReplicaSpecs": roles}


def of_job(kind, api_version, owner_kind):
    """A healthy gang of a job that is still running."""
    sim, gang = trio(kind, rule={"unprotect": ["activeOwner"]})
    gang.owner = sim.create(
        objects.manifest(api_version, owner_kind, "job", "default", spec=job_spec(owner_kind, 3))
    )
    gang.restart_policy = "Never"
    for pod in gang.first:
        sim.delete(pod)
    gang.first = [gang.add(index) for index in range(3)]
    return sim.run(10), gang


@pytest.mark.parametrize("kind", Trio.KINDS)
def test_a_broken_gang_is_terminated_once(kind):
    sim, gang = trio(kind)
    gang.lose_one()
    members = uids(sim.run(AFTER - 1).pods())
    assert report(sim)[4:7] == ("Breached", 2, 3)
    assert uids(sim.run(1).deleted) == members
    for index, state in enumerate((READY, READY, UNSCHEDULED)):
        gang.add(index, state)
    assert (len(sim.run(LONG).terminations), report(sim).state) == (1, "Spent")


@pytest.mark.parametrize("kind", Trio.KINDS)
def test_a_gang_that_never_scheduled_is_reported_and_costs_no_write(kind):
    sim, gang = trio(kind, UNSCHEDULED)
    sim.become(gang.first[:2], READY)
    assert (sim.run(LONG).deleted, sim.record_writes, report(sim).stuck) == ([], 0, "never-healthy")


@pytest.mark.parametrize("kind", Trio.KINDS)
def test_the_record_goes_with_its_gang(kind):
    sim, gang = trio(kind)
    assert len(sim.all("ConfigMap")) == 1
    for manifest in filter(None, (gang.definition, *gang.first)):
        sim.delete(manifest)
    assert sim.run(AFTER).all("ConfigMap") == []


@pytest.mark.parametrize("kind", LOOSE)
def test_health_survives_the_recreation_of_all_pods(kind):
    sim, gang = trio(kind)
    for pod in gang.first:
        sim.delete(pod)
    sim.run(10)
    for index, state in enumerate((READY, READY, UNSCHEDULED)):
        gang.add(index, state)
    assert len(sim.run(AFTER - 10).deleted) == 3


@pytest.mark.parametrize("kind", LOOSE)
def test_scaling_the_owner_below_the_minimum_is_no_breach(kind):
    sim, gang = trio(kind)
    sim.delete(gang.first[0])
    sim.run(1).patch(gang.owner, {"spec": {"replicas": 2}})
    assert (sim.run(LONG).deleted, report(sim).reason) == ([], "it is scaled below its minimum")


@pytest.mark.parametrize("kind", LOOSE)
def test_a_gang_that_is_scaled_out_again_must_show_its_own_health(kind):
    sim, gang = trio(kind)
    sim.patch(gang.owner, {"spec": {"replicas": 2}})
    sim.delete(gang.first[0])
    sim.run(LONG).patch(gang.owner, {"spec": {"replicas": 3}})
    gang.add(0, UNSCHEDULED)
    assert (sim.run(LONG).deleted, report(sim).state) == ([], "Waiting")


@pytest.mark.parametrize("kind", LOOSE)
def test_health_survives_the_gap_in_which_one_of_two_owners_has_no_pod(kind):
    sim, gang = trio(kind)
    leader = replica_set(sim, "default", 1, "leader")
    sim.patch(gang.owner, {"spec": {"replicas": 2}})
    sim.delete(gang.first[0])
    pod = gang.add(0, owner=leader)
    sim.run(10).delete(pod)
    sim.run(1)
    gang.add(0, UNSCHEDULED, owner=leader)
    assert len(sim.run(AFTER).deleted) == 3


@pytest.mark.parametrize("kind", LOOSE)
def test_a_gang_that_was_scaled_to_nothing_starts_afresh(kind):
    sim, gang = trio(kind)
    sim.delete(gang.first[0])
    sim.run(1)
    for pod in gang.first[1:]:
        sim.delete(pod)
    assert [each.stuck for reports in sim.run(AFTER - 1).reports.values() for each in reports] == [None]
    sim.run(1)
    for index, state in enumerate((READY, READY, UNSCHEDULED)):
        gang.add(index, state)
    assert sim.run(LONG).deleted == []


@pytest.mark.parametrize("kind", LOOSE)
def test_a_pod_that_its_owner_cannot_replace_is_a_breach(kind):
    sim, gang = trio(kind)
    sim.delete(gang.first[0])
    assert len(sim.run(AFTER).deleted) == 2


@pytest.mark.parametrize("kind", LOOSE)
def test_a_deployments_rollout_that_sticks_terminates_nothing(kind):
    sim, gang = trio(kind)
    new = {"owner": replica_set(sim, "default", 3, "workers-abc"), "labels": {"pod-template-hash": "abc"}}
    gang.add(3, **new)
    sim.run(10)
    for index, pod in enumerate(gang.first):
        sim.delete(pod)
        gang.add(index, UNSCHEDULED, **new)
        assert sim.run(LONG).deleted == []


@pytest.mark.parametrize("kind", LOOSE)
def test_another_owners_pods_under_the_same_name_inherit_no_health(kind):
    sim, gang = trio(kind)
    for pod in gang.first:
        sim.delete(pod)
    gang.owner = replica_set(sim, "default", 3, "next-run")
    for index, state in enumerate((READY, READY, UNSCHEDULED)):
        gang.add(index, state)
    assert (sim.run(LONG).deleted, report(sim).state) == ([], "Waiting")


@pytest.mark.parametrize("kind", LOOSE)
def test_cleaning_up_succeeded_members_does_not_break_the_gang(kind):
    sim, gang = of_job(kind, "batch/v1", "Job")
    sim.become(gang.first[:2], SUCCEEDED)
    assert report(sim.run(10))[4:7] == ("Armed", 3, 3)
    for pod in gang.first[:2]:
        sim.delete(pod)
    assert sim.run(LONG).deleted == []


@pytest.mark.parametrize("kind", LOOSE)
def test_a_server_that_exits_cleanly_as_it_is_deleted_earns_no_health(kind):
    sim, gang = trio(kind, UNSCHEDULED)
    sim.become(gang.first[:2], READY)
    sim.patch(gang.first[0], GOING)
    gang.add(0)
    sim.become(gang.first[:1], SUCCEEDED)
    sim.run(1).delete(gang.first[0])
    assert (sim.run(LONG).deleted, report(sim).stuck) == ([], "never-healthy")


@pytest.mark.parametrize("kind", LOOSE)
def test_a_server_that_its_nodes_shutdown_left_succeeded_hides_no_breach(kind):
    sim, gang = trio(kind)
    sim.become(gang.first[:1], SUCCEEDED)
    gang.add(0, UNSCHEDULED)
    assert len(sim.run(AFTER).terminations) == 1


@pytest.mark.parametrize("kind", LOOSE)
def test_victims_that_exit_cleanly_earn_no_second_termination(kind):
    sim, gang = of_job(kind, "batch/v1", "Job")
    gang.lose_one()
    sim.deletions_left = 0
    for pod in sim.run(AFTER).pods():
        sim.patch(pod, GOING)
    sim.run(1).become(gang.first[:2], SUCCEEDED)
    for index, state in enumerate((READY, READY, UNSCHEDULED)):
        gang.add(index, state)
    sim.run(STABLE_FOR)
    for pod in gang.first[:2]:
        sim.delete(pod)
    assert (len(sim.run(AFTER).terminations), report(sim).state) == (1, "Spent")


@pytest.mark.parametrize("kind", LOOSE)
@pytest.mark.parametrize(("last", "terminations"), [(UNSCHEDULED, 0), (READY, 1)])
def test_the_succeeded_pods_of_an_earlier_run_earn_the_next_no_health(kind, last, terminations):
    sim, gang = of_job(kind, "batch/v1", "Job")
    sim.become(gang.first, SUCCEEDED)
    gang.owner = sim.run(10).create(
        objects.manifest("batch/v1", "Job", "next", "default", spec=job_spec("Job", 3))
    )
    pods = [gang.add(index, state) for index, state in enumerate((READY, READY, last))]
    sim.run(STABLE_FOR).become(pods[2:], CRASHING)
    for pod in gang.first:
        sim.delete(pod)
    assert len(sim.run(LONG).terminations) == terminations


def test_a_member_that_is_cleaned_up_as_soon_as_it_succeeds_is_no_breach():
    sim, gang = of_job("coscheduling", "batch/v1", "Job")
    sim.become(gang.first[:1], SUCCEEDED)
    sim.patch(gang.first[0], GOING)
    sim.run(1).delete(gang.first[0])
    assert sim.run(LONG).deleted == []


def test_the_pod_group_that_volcano_makes_for_an_ordinary_workload_is_no_gang():
    sim, gang = trio("volcano", minMember=1)
    sim.become(gang.first, CRASHING)
    assert (sim.run(LONG).deleted, sim.record_writes, report(sim).stuck) == ([], 0, None)


def test_a_running_jobs_gang_is_protected_by_default():
    sim, gang = of_job("volcano", "batch/v1", "Job")
    sim.reload(gang_rule(gang.rule))
    gang.lose_one()
    assert sim.run(LONG).deleted == []
    assert "protected by `activeOwner`" in report(sim).reason


def test_a_failed_member_that_its_owner_has_yet_to_read_stays_and_holds_no_other():
    sim, gang = of_job("volcano", "kubeflow.org/v1", "PyTorchJob")
    sim.become(gang.first[:1], {"phase": "Failed"})
    assert uids(sim.run(AFTER).deleted) == uids(gang.first[1:])
    assert report(sim).state == "Spent"


def test_what_a_finished_job_leaves_behind_is_no_gang_to_terminate():
    sim, gang = of_job("volcano", "kubeflow.org/v1", "PyTorchJob")
    sim.become(gang.first[:1], {"phase": "Failed"})
    sim.run(1).patch_status(gang.owner, {"conditions": [{"type": "Failed", "status": "True"}]})
    assert (sim.run(LONG).deleted, report(sim).reason) == ([], "its job has finished")


def test_failed_pods_alone_are_left_to_their_owner():
    sim, gang = trio("coscheduling")
    sim.become(gang.first, {"phase": "Failed"})
    assert sim.run(LONG).deleted == []


def test_a_volcano_task_needs_its_own_minimum():
    sim, gang = trio("volcano", minTaskMember={"server": 1})
    assert report(sim).state == "Waiting"
    sim.patch(gang.owner, {"spec": {"replicas": 4}})
    server = gang.add(3, annotations={"volcano.sh/task-spec": "server"})
    sim.run(10).delete(server)
    assert report(sim.run())[4:7] == ("Breached", 2, 3)
    assert report(sim).reason == "task server has 0 of the 1 available pods it needs"


@pytest.mark.parametrize("kind", ["volcano", "coscheduling"])
def test_raising_the_minimum_is_no_breach(kind):
    sim, gang = trio(kind)
    sim.patch(gang.definition, {"spec": {"minMember": 4}})
    gang.add(3, UNSCHEDULED)
    assert sim.run(LONG).deleted == []


def test_a_group_whose_leader_was_recreated_is_spent():
    sim, gang = trio("leaderWorkerSet")
    sim.delete(gang.first[0])
    sim.run(1)
    gang.add(0, UNSCHEDULED)
    assert (sim.run(LONG).deleted, report(sim).state) == ([], "Spent")


def test_a_leader_worker_set_may_scale_in():
    sim, gang = trio("leaderWorkerSet")
    sim.patch(gang.definition, {"spec": {"replicas": 0}})
    gang.lose_one()
    assert sim.run(LONG).deleted == []


def revision(name):
    return {"leaderworkerset.sigs.k8s.io/template-revision-hash": name}


def in_a_rollout():
    sim, gang = trio("leaderWorkerSet")
    for pod in gang.first:
        sim.patch(pod, {"metadata": {"labels": revision("old")}})
    sim.patch_status(gang.definition, {"conditions": [{"type": "UpdateInProgress", "status": "True"}]})
    return sim.run(10), gang


def test_an_update_that_is_stuck_on_another_group_spares_no_broken_group():
    sim, gang = in_a_rollout()
    sim.become(gang.first[2:], STARTING)
    assert len(sim.run(LONG).deleted) == 3


@pytest.mark.parametrize("leader", [None, READY, UNSCHEDULED])
def test_the_group_that_an_update_has_reached_must_show_its_own_health(leader):
    sim, gang = in_a_rollout()
    sim.delete(gang.first[0])
    if leader is not None:
        gang.add(0, leader, revision("new"))
    assert report(sim.run(LONG)).reason.endswith("it is being updated")
    for index, pod in enumerate(gang.first[1:], 1):
        sim.delete(pod)
        gang.add(index, UNSCHEDULED, revision("new"))
    assert (sim.run(LONG).deleted, report(sim).state) == ([], "Waiting")


@pytest.mark.parametrize(
    ("stated", "state"),
    [("222", "Armed"), ("444", "Waiting"), ("223", "Waiting"), ("xxx", "Waiting"), ("000", "Waiting")],
)
def test_pods_may_state_the_minimum_if_they_agree(stated, state):
    sim, gang = trio("label")
    for pod, minimum in zip(gang.first, stated, strict=True):
        sim.patch(pod, {"metadata": {"annotations": {"podsweep.io/min-available": minimum}}})
    gang.lose_one()
    sim.patch(sim.pods()[-1], {"metadata": {"annotations": {"podsweep.io/min-available": stated[-1]}}})
    assert (sim.run(LONG).deleted, report(sim).state) == ([], state)


def test_groves_pods_on_volcano_are_groves():
    sim = Simulation(gang_rule({"kinds": ["volcano", "grove"]}))
    for pod in Grove(sim, "default", ten_pods(WORKLOAD_1)).pods():
        sim.patch(pod, {"metadata": {"annotations": {"scheduling.k8s.io/group-name": "set-0"}}})
    assert {each.kind for each in sim.plan()} == {"grove"}


@pytest.mark.parametrize(("revision", "deleted"), [("old", 2), ("new", 0)])
def test_a_stateful_sets_update_whose_new_pod_is_refused_terminates_nothing(revision, deleted):
    sim, gang = trio("label")
    body = {"spec": {"replicas": 3}, "status": {"updateRevision": "old"}}
    owner = sim.create(objects.manifest("apps/v1", "StatefulSet", "workers", "default", **body))
    for pod in gang.first:
        sim.delete(pod)
    pods = [gang.add(index, owner=owner, labels={"controller-revision-hash": "old"}) for index in range(3)]
    assert report(sim.run(LONG)).state == "Armed"
    sim.patch(owner, {"status": {"updateRevision": revision}})
    sim.delete(pods[-1])
    assert len(sim.run(AFTER).deleted) == deleted
