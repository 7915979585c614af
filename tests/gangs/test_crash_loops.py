"""A member without a readiness probe is Ready for an instant at each attempt of its crash loop."""

import pytest

from tests.gangs.simulation import AFTER, STABLE_FOR, Simulation, gang_rule
from tests.gangs.test_kinds import LONG, SUCCEEDED, of_job, report, trio
from tests.gangs.test_machine import healthy
from tests.gangs.workloads import CRASHING, READY, WORKLOAD_1, Grove, Trio, ten_pods

BACKOFF = 29
ATTEMPT = {"restarts": 4}
UNREADY = {"ready": False}


def loop(sim, pods, attempts, down=CRASHING, up=ATTEMPT):
    """Ends one second into an attempt."""
    for _ in range(attempts):
        sim.become(filter(sim.find, pods), down)
        sim.run(BACKOFF).become(filter(sim.find, pods), up)
        sim.run(1)
    return sim


@pytest.mark.parametrize("kind", Trio.KINDS)
def test_a_crash_loop_is_one_breach(kind):
    sim, gang = trio(kind)
    loop(sim.run(LONG), gang.first[2:], 3).become(gang.first[2:], CRASHING)
    assert sim.run(AFTER - 91).deleted == []
    assert len(sim.run(1).deleted) == 3


def test_a_crash_loop_does_not_restart_the_notice():
    sim, grove = healthy(gang_rule(notice=f"{AFTER}s"))
    assert len(loop(sim.run(LONG), grove.pods("a")[:1], 4).deleted) == 10


@pytest.mark.parametrize(("healthy_for", "deleted"), [(STABLE_FOR - 1, 10), (STABLE_FOR, 0)])
def test_an_overdue_gang_stays_while_it_is_at_its_minimum(healthy_for, deleted):
    sim, grove = healthy()
    member = grove.pods("a")[:1]
    assert loop(sim.run(LONG), member, 3).run(healthy_for - 1).deleted == []
    sim.become(member, CRASHING)
    assert len(sim.run().deleted) == deleted


@pytest.mark.parametrize("state", [CRASHING, ATTEMPT])
def test_an_attempt_that_nobody_watched_restarts_the_clock(state):
    sim, grove = healthy()
    member = grove.pods("a")[:1]
    loop(sim.run(LONG), member, 3).crash()
    sim.run(LONG).become(member, state)
    sim.restart()
    assert loop(sim.run(), member, 3).deleted == []
    assert len(loop(sim, member, 1).deleted) == 10


def test_the_last_member_of_a_job_that_is_winding_down_may_be_the_one_that_loops():
    sim, gang = of_job("label", "batch/v1", "Job")
    sim.run(LONG).become(gang.first[:2], SUCCEEDED)
    sim.run(1).delete(gang.first[0])
    assert len(loop(sim.run(), gang.first[2:], 4).terminations) == 1


@pytest.mark.parametrize(("first_seen", "writes"), [(READY, 2), (ATTEMPT, 0), (CRASHING, 0)])
def test_a_gang_that_has_only_ever_flickered_is_reported_and_never_armed(first_seen, writes):
    sim = Simulation()
    grove = Grove(sim, "default", {"cliques": ten_pods(WORKLOAD_1)["cliques"]}, first_seen)
    loop(sim.run(1), grove.pods(), 20).become(grove.pods(), CRASHING)
    assert (sim.run().deleted, sim.record_writes, sim.report().stuck) == ([], writes, "never-healthy")


def test_a_gang_with_a_restarted_member_is_armed_once_its_health_has_lasted():
    sim, _ = trio("label", ATTEMPT)
    assert report(sim.run(STABLE_FOR - 11)).state == "Waiting"
    assert (sim.run(1).record_writes, report(sim).state) == (1, "Armed")


@pytest.mark.parametrize(("down", "up"), [(CRASHING, ATTEMPT), (UNREADY, READY)])
def test_a_gang_that_flickers_after_its_termination_is_reported(down, up):
    sim, grove = healthy(gang_rule({"startupGrace": 0}))
    grove.replace(grove.pods("a")[:1])
    sim.run(AFTER)
    grove.fill(READY)
    loop(sim.run(1), grove.pods("a"), 20, down, up).become(grove.pods("a"), down)
    assert (sim.run().terminations, sim.report().stuck) == (["set-0"], "spent")
