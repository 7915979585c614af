"""The stored format, which every later release must open."""

from pathlib import Path

import orjson
import pytest

from policies.base.causes import Cause
from policies.decision.gang_reports import gangs, in_order
from policies.gangs.record import RECORDS, GangRecord, Life, State, config_map, config_map_name
from policies.store.view import View
from tests.gangs.simulation import Simulation
from tests.gangs.workloads import WORKLOAD_1, Grove, ten_pods

SAMPLE = Path(__file__).with_name("record-v1.json").read_bytes()


def test_a_record_of_version_1_opens():
    stored = RECORDS.decode(SAMPLE)
    units = {
        "": Life(State.BREACHED, 1800000000.5, 1800000600.5, 0, frozenset({"a-uid", "b-uid"}), True),
        "set-0-x-0": Life(
            State.TERMINATING,
            1799999000,
            1799999600,
            2,
            victims=frozenset({"pod-1", "pod-2"}),
            confirmed_until=1799999720,
        ),
        "set-0-x-1": Life(State.ARMED, 1799990000),
        "set-0-x-2": Life(State.SPENT, strikes=1),
        "set-0-x-3": Life(strikes=1),
    }
    identity = "grove", "default", "set", "0", "gangs", "set-uid"
    assert stored.record == GangRecord(*identity, frozenset({"5c1f"}), units, 1800000001)
    assert stored.name == config_map_name("podsweep", stored.record.gang)


def test_this_release_writes_version_1():
    assert config_map("podsweep", RECORDS.decode(SAMPLE).record, "")["data"] == orjson.loads(SAMPLE)["data"]


def breached():
    sim = Simulation()
    grove = Grove(sim, "default", ten_pods(WORKLOAD_1))
    sim.run(10)
    grove.replace(grove.pods("a")[:1])
    return sim.run()


def rewrite(sim, **data):
    sim.patch(sim.all("ConfigMap")[0], {"metadata": {"resourceVersion": "99"}, "data": data})


def test_a_newer_version_is_held_and_reported():
    sim = breached()
    rewrite(sim, version="2")
    writes = sim.record_writes
    assert (sim.run(100_000).deleted, sim.record_writes) == ([], writes)
    assert sim.report()[4:7] == ("Unknown", 9, 10)
    assert "only a newer podsweep" in sim.report().reason


@pytest.mark.parametrize("text", ["", "{", "[]", '{"kind": "grove"}'])
def test_a_damaged_record_is_no_memory_of_health(text):
    sim = breached()
    rewrite(sim, gang=text)
    assert (sim.run(100_000).deleted, sim.state()) == ([], "Waiting")


def test_plan_finds_the_record_in_a_dump_of_any_namespace():
    sim = breached()
    sim.cluster.state_namespace = None
    assert sim.plan()[0].state == "Breached"


def test_plan_still_counts_members_when_the_records_cannot_be_read():
    sim = breached()
    sim.cluster.tables[RECORDS].doubt = Cause.UNREADABLE, "the dump has no ConfigMaps"
    (report,) = in_order(gangs(View(sim.cluster), sim.policy, sim.now))
    assert report[4:9] == ("Unknown", 9, 10, None, "the dump has no ConfigMaps")
