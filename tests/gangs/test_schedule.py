"""A termination begins only inside a window, and is then seen through."""

import pytest

from policies.decision.gang import decide_gang
from policies.decision.termination import CONFIRMED_FOR
from tests.decisions.world import DAY, HOUR, NOW
from tests.gangs.simulation import gang_rule
from tests.gangs.test_machine import LONG, broken
from tests.gangs.workloads import uids

# NOW is 08:00 UTC.
RULE, OPENS = gang_rule(schedule={"cron": "0 10 * * *", "for": "1m"}), NOW + 2 * HOUR


def test_a_broken_gang_waits_for_the_window():
    sim, grove = broken(RULE)
    members = uids(grove.pods())
    assert sim.run(OPENS - sim.now - 1).report().due == OPENS
    assert (sim.state(), sim.deleted) == ("Breached", [])
    assert uids(sim.run(1).deleted) == members


def test_a_window_that_was_missed_is_not_made_up_for():
    sim, _ = broken(RULE)
    sim.crash()
    sim.run(OPENS - sim.now + 59)
    [key] = sim.reports
    assert sim.ask(lambda view: decide_gang(key, view, sim.policy, sim.now)).termination.closes == OPENS + 60
    sim.run(1).restart()
    assert (sim.run().report().due, sim.deleted) == (OPENS + DAY, [])


@pytest.mark.parametrize("down", [90, 10 * CONFIRMED_FOR])
def test_a_termination_outlasts_its_window(down):
    sim, grove = broken(RULE)
    members, sim.deletions_left = uids(grove.pods()), 4
    assert sim.run(OPENS - sim.now).state() == "Terminating"
    sim.crash()
    sim.deletions_left = LONG
    sim.run(down).restart()
    assert uids(sim.run().deleted) == members
