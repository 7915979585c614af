"""The state machine, on Grove's gangs."""

import pytest

from policies.decision.termination import CONFIRMED_FOR
from policies.spec.writes import DELETE
from tests.gangs.simulation import AFTER, GRACE, RESET_AFTER, STABLE_FOR, Simulation, gang_rule
from tests.gangs.workloads import (
    CRASHING,
    READY,
    STARTING,
    UNSCHEDULED,
    WORKLOAD_1,
    WORKLOAD_2,
    Grove,
    clique,
    is_marked,
    ten_pods,
    uids,
)
from tests.support import objects

LONG = 100_000
ALL_CLIQUES = ("a", "x-0-b", "x-0-c", "x-1-b", "x-1-c")
KEEP = {"metadata": {"labels": {"podsweep.io/keep": "true"}}}


def healthy(*rules, template=None):
    sim = Simulation(*rules)
    grove = Grove(sim, "default", template or ten_pods(WORKLOAD_1))
    assert sim.run(10).state() == "Armed"
    return sim, grove


def broken(*rules, template=None):
    sim, grove = healthy(*rules, template=template)
    grove.replace(grove.pods("a")[:1])
    assert sim.run().state() == "Breached"
    return sim, grove


def half_terminated():
    sim, grove = broken()
    sim.deletions_left = 4
    assert sim.run(AFTER).state() == "Terminating"
    sim.crash()
    sim.deletions_left = LONG
    return sim, grove


def test_a_gang_that_was_never_healthy_is_only_reported():
    sim = Simulation()
    grove = Grove(sim, "default", ten_pods(WORKLOAD_1), UNSCHEDULED)
    sim.become(grove.pods("x"), READY)
    assert sim.run(AFTER - 1).report().stuck is None
    assert sim.run(LONG).report().stuck == "never-healthy"
    assert sim.deleted == []
    assert not any(map(is_marked, grove.pods()))


def test_a_gang_that_cannot_be_scheduled_again_is_terminated_once_and_on_time():
    sim, grove = broken()
    members = uids(grove.pods())
    assert all(map(is_marked, grove.pods()))
    assert sim.run(AFTER - 1).deleted == []
    assert uids(sim.run(1).deleted) == members
    grove.fill(UNSCHEDULED)
    sim.become(grove.pods("x"), READY)
    assert sim.run(LONG).terminations == ["set-0"]
    assert (sim.state(), sim.report().stuck) == ("Spent", "spent")


def test_plan_tells_state_counts_and_due_time():
    sim, _ = broken()
    whole, *parts = sim.plan()
    assert whole[:8] == ("default", "set-0", "grove", "gangs", "Breached", 9, 10, sim.now + AFTER)
    assert whole.reason == "clique set-0-a has 1 of the 2 available pods it needs"
    assert [part[1:2] + part[4:8] for part in parts] == [
        (f"set-0-x-{i}", "Armed", 4, 4, None) for i in (0, 1)
    ]


def test_plan_agrees_with_the_controller_after_members_were_replaced():
    sim, grove = broken()
    sim.run(50)
    grove.replace(grove.pods("a"))
    assert sim.run().plan()[0] == sim.report()


def test_spare_pods_of_one_clique_do_not_make_up_for_another():
    sim, grove = healthy(template=ten_pods(WORKLOAD_2))
    grove.replace(grove.pods("a"))
    assert sim.run().report()[4:7] == ("Breached", 2, 3)


def test_the_default_delay_lets_grove_act_first():
    sim, _ = broken(gang_rule({"after": None}), template=ten_pods(WORKLOAD_1) | {"terminationDelay": "10m"})
    assert sim.report().due == sim.now + 660


def test_recovery_takes_the_labels_off_and_the_next_breach_has_its_own_clock():
    sim, grove = broken()
    sim.run(AFTER - 1).become(grove.pods("a"), READY)
    assert all(map(is_marked, sim.run(STABLE_FOR - 1).pods()))
    assert not any(map(is_marked, sim.run(1).pods()))
    grove.replace(grove.pods("a")[:1])
    assert sim.run(AFTER - 1).deleted == []
    assert sim.run(1).terminations == ["set-0"]


@pytest.mark.parametrize(("state", "wait"), [(STARTING, GRACE), (CRASHING, AFTER)])
def test_only_a_member_that_is_starting_earns_more_time(state, wait):
    sim, grove = healthy()
    grove.replace(grove.pods("a")[:1], state)
    assert sim.run(wait - 1).terminations == []
    assert sim.run(1).terminations == ["set-0"]


def test_members_that_keep_starting_earn_one_grace_in_all():
    sim, grove = healthy()
    for _ in range((AFTER + GRACE) // 50):
        assert sim.terminations == []
        grove.replace(grove.pods("a"), STARTING)
        sim.run(50)
    assert sim.terminations == ["set-0"]


def test_an_update_spends_the_health_of_the_pods_before_it():
    sim, grove = healthy()
    sim.patch_status(grove.set, {"currentGenerationHash": "new"})
    assert sim.run(10).state() == "Armed"  # on the old pods, while other replicas have their turn
    grove.update(ended=False)
    grove.replace(grove.pods("a"))
    assert sim.run(LONG).report().stuck == "paused"
    grove.update(ended=True)
    assert (sim.run(LONG).state(), sim.deleted) == ("Waiting", [])


def test_the_gap_between_an_old_pod_and_its_successor_is_not_reported():
    sim, grove = healthy()
    sim.run(LONG)
    grove.update(ended=False)
    sim.delete(grove.pods("a")[0])
    assert sim.run().report().stuck is None


def test_victims_on_their_way_out_are_not_reported_as_a_gang_that_stays_broken():
    sim, _ = broken()
    sim.deletions_left = 0
    for pod in sim.run(AFTER).pods():
        sim.patch(pod, {"metadata": {"deletionTimestamp": "2027-01-15T08:00:00Z"}})
    assert {(each.state, each.stuck) for each in sim.run().plan()} == {("Spent", None)}


def test_a_new_pod_template_ends_a_breach_before_grove_has_seen_it():
    sim, grove = broken()
    sim.patch(grove.set, {"spec": {"template": ten_pods(WORKLOAD_1, priorityClassName="high")}})
    assert (sim.run(LONG).state(), sim.deleted) == ("Waiting", [])


@pytest.mark.parametrize(
    ("kind", "name", "clique_name", "lost", "minimums"),
    [
        ("PodClique", "a", "a", 1, WORKLOAD_1),
        ("PodCliqueScalingGroup", "x", "x-1", 4, WORKLOAD_1),
        ("PodCliqueScalingGroup", "x", "x-1", 4, WORKLOAD_2),
    ],
)
def test_a_scale_in_terminates_nothing(kind, name, clique_name, lost, minimums):
    sim, grove = healthy(template=ten_pods(minimums))
    sim.patch(grove.object(kind, name), {"spec": {"replicas": 1}})
    for pod in grove.pods(clique_name)[:lost]:
        sim.delete(pod)
    assert (sim.run(LONG).deleted, sim.report().stuck) == ([], None)


@pytest.mark.parametrize("how", ["deleted", "scaled away", "out of scope"])
def test_the_record_goes_with_its_gang(how):
    sim, grove = broken()
    if how == "deleted":
        sim.delete(grove.set)
    elif how == "scaled away":
        sim.patch(grove.set, {"spec": {"replicas": 0}})
    else:
        sim.reload(gang_rule(namespaces={"exclude": ["default"]}))
    assert (sim.run(LONG).all("ConfigMap"), sim.deleted) == ([], [])
    assert not any(map(is_marked, grove.pods()))


def test_another_set_under_the_same_name_inherits_no_health():
    sim, _ = healthy()
    sim.crash()
    grove = Grove(sim, "default", ten_pods(WORKLOAD_1))  # the old cliques and pods are still there
    sim.restart()
    assert (sim.run(LONG).state(), sim.deleted) == ("Waiting", [])
    assert len(grove.pods()) == 10


@pytest.mark.parametrize(
    "template", [ten_pods(WORKLOAD_1), {"cliques": [clique("a", 2, 2)]}], ids=["five", "one"]
)
def test_health_and_clock_survive_recreation_of_a_clique_and_of_all_pods(template):
    sim, grove = broken(template=template)
    sim.run(40)
    grove.recreate_cliques("a")
    sim.run(20)
    grove.replace(grove.pods())
    sim.run(20).become(grove.pods()[:1], READY)
    assert sim.run(AFTER - 80).terminations == ["set-0"]


def test_podsweep_stands_down_when_grove_has_recycled_the_gang():
    sim, grove = broken()
    grove.recreate_cliques(*ALL_CLIQUES)
    sim.become(grove.pods("x"), READY)
    assert (sim.run(LONG).state(), sim.deleted) == ("Spent", [])


def test_a_lone_clique_that_is_recreated_after_groves_delay_was_recycled():
    template = {"cliques": [clique("a", 2, 2)], "terminationDelay": "30s"}
    sim, grove = broken(template=template)
    sim.run(30)
    grove.recreate_cliques("a")
    sim.become(grove.pods()[:1], READY)
    assert (sim.run(LONG).state(), sim.deleted) == ("Spent", [])


def test_a_gang_that_holds_no_node_keeps_its_health_and_gets_a_new_clock():
    sim, grove = healthy()
    grove.replace(grove.pods())
    assert (sim.run(LONG).report().stuck, sim.deleted) == ("idle", [])
    sim.become(grove.pods("a"), READY)
    assert sim.run(AFTER - 1).deleted == []
    assert sim.run(1).terminations == ["set-0"]


def test_a_clique_that_comes_back_late_does_not_find_its_gang_overdue():
    sim, grove = healthy()
    for manifest in (grove.object("PodClique", "a"), *grove.pods("a")):
        sim.delete(manifest)
    assert "PodClique set-0-a is missing" in sim.run(LONG).report().reason
    grove.fill(UNSCHEDULED)
    assert sim.run(AFTER - 1).deleted == []


def test_brief_health_after_a_termination_earns_no_other():
    sim, grove = broken()
    sim.run(AFTER)
    grove.fill(READY)
    sim.run(STABLE_FOR - 1).become(grove.pods("a"), CRASHING)
    assert sim.run(LONG).terminations == ["set-0"]


def test_a_flapping_gang_has_three_terminations_until_a_long_healthy_run():
    sim, grove = healthy()

    def flap(healthy_for):
        grove.replace(grove.pods(), READY)
        sim.run(healthy_for).become(grove.pods("a"), CRASHING)
        return len(sim.run(AFTER).terminations)

    assert [flap(STABLE_FOR) for _ in range(5)] == [1, 2, 3, 3, 3]
    assert sim.report().stuck == "strikes"
    assert not any(map(is_marked, grove.pods()))
    assert flap(RESET_AFTER) == 4


def test_a_replica_of_a_scaling_group_goes_alone_while_its_group_has_enough():
    sim, grove = healthy(template=ten_pods(WORKLOAD_2))
    grove.replace(grove.pods("x-0-c"))
    members = uids(grove.pods("x-0"))
    assert uids(filter(is_marked, sim.run().pods())) == members
    assert (uids(sim.run(LONG).deleted), sim.state()) == (members, "Armed")


def test_a_restart_keeps_the_clock_of_a_lasting_breach():
    sim, _ = broken()
    sim.run(40).crash()
    sim.run(40).restart()
    assert sim.run(AFTER - 80).terminations == ["set-0"]


@pytest.mark.parametrize("replaced", [True, False])
def test_a_gang_that_healed_and_broke_again_unseen_gets_a_new_clock(replaced):
    sim, grove = broken()
    sim.crash()
    sim.run(10).become(grove.pods("a"), READY)
    sim.run(LONG).delete(grove.pods("x")[0])
    if replaced:
        grove.fill(UNSCHEDULED)
    sim.restart()
    assert sim.run(AFTER - 1).deleted == []
    assert sim.run(1).terminations == ["set-0"]


@pytest.mark.parametrize(("outage", "state"), [(10, READY), (10, UNSCHEDULED), (LONG, UNSCHEDULED)])
def test_a_termination_that_was_cut_off_is_finished_and_spares_replacements(outage, state):
    sim, grove = half_terminated()
    left = uids(grove.pods())
    grove.fill(state)
    replacements = uids(grove.pods()) - left
    sim.run(outage).restart()
    assert uids(sim.run(1).pods()) == replacements
    assert sim.terminations == ["set-0"]


def test_a_termination_is_not_resumed_on_a_gang_that_has_long_been_at_work_again():
    sim, grove = half_terminated()
    grove.fill(UNSCHEDULED)
    sim.become(grove.pods(), READY)
    sim.run(CONFIRMED_FOR).restart()
    assert (len(sim.run(LONG).deleted), sim.state()) == (4, "Armed")


def test_a_keep_label_stops_the_other_victims_before_any_step():
    sim, grove = half_terminated()
    kept, other = grove.pods()[:2]
    assert sim.decide(other, sim.policy, sim.now).write is DELETE
    sim.patch(kept, KEEP)
    assert sim.decide(other, sim.policy, sim.now).write is None


@pytest.mark.parametrize("how", ["keep label", "keep rule", "rule gone", "dry run"])
def test_a_termination_is_called_off_for_good(how):
    sim, grove = half_terminated()
    last = grove.pods()[-1]
    sim.patch(last, {"metadata": {"labels": {"precious": "yes"}}})
    if how == "keep label":
        sim.patch(last, KEEP)
    elif how == "keep rule":
        sim.reload({"selector": {"matchLabels": {"precious": "yes"}}, "keep": {}}, gang_rule())
    else:
        sim.reload({"finished": {"after": "60s"}} if how == "rule gone" else gang_rule(dryRun=True))
    sim.restart()
    sim.run(1).patch(last, {"metadata": {"labels": {"podsweep.io/keep": None}}})
    sim.reload(gang_rule())
    assert len(sim.run(LONG).deleted) == 4


def test_renaming_the_rule_keeps_health_and_clock():
    sim, _ = broken()
    sim.run(50).reload(gang_rule(name="renamed"))
    assert len(sim.run(AFTER - 50).deleted) == 10


@pytest.mark.parametrize(
    ("rules", "change", "why"),
    [
        ([gang_rule()], KEEP, "it has podsweep.io/keep"),
        ([gang_rule()], {"spec": {"priority": 2_000_000_000}}, "protected by `critical`"),
        ([gang_rule()], {"metadata": {"labels": {"podsweep.io/marked": "other"}}}, "named 'other'"),
        (
            [gang_rule(selector={"matchExpressions": [{"key": "odd", "operator": "DoesNotExist"}]})],
            {"metadata": {"labels": {"odd": "yes"}}},
            "no rule claims it",
        ),
        (
            [{"name": "first", "selector": {"matchLabels": {"odd": "yes"}}, "keep": {}}, gang_rule()],
            {"metadata": {"labels": {"odd": "yes"}}},
            "rule first claims it",
        ),
    ],
)
def test_one_member_holds_the_whole_gang(rules, change, why):
    sim, grove = broken(*rules)
    odd = grove.pods("x")[0]
    sim.patch(odd, change)
    assert (sim.run(LONG).report().stuck, sim.deleted) == ("held", [])
    assert why in sim.report().reason
    grove.replace([odd], READY)
    assert len(sim.run().deleted) == 10


def test_every_member_has_its_notice():
    sim, grove = broken(gang_rule(notice="80s"))
    sim.run(50)
    grove.replace(grove.pods("x")[:1])
    assert sim.run(79).deleted == []
    assert len(sim.run(1).deleted) == 10


def test_failed_pods_of_a_clique_go_with_their_gang():
    sim, grove = healthy()
    sim.become(grove.pods(), {"phase": "Failed"})
    assert len(sim.run(AFTER).deleted) == 10


def test_a_pod_that_its_nodes_shutdown_left_succeeded_goes_too_as_grove_would_not_replace_it():
    sim, grove = healthy()
    sim.become(grove.pods("a")[:1], {"phase": "Succeeded"})
    assert len(sim.run(AFTER).deleted) == 10


def test_under_a_node_selector_strikes_outlast_the_time_that_no_pod_has_a_node():
    sim = Simulation(gang_rule(nodeSelector={"matchLabels": {"pool": "gpu"}}))
    node = sim.create(objects.manifest("v1", "Node", "node-1", None, labels={"pool": "gpu"}))
    grove = Grove(sim, "default", ten_pods(WORKLOAD_1))
    for _ in range(5):
        grove.fill(UNSCHEDULED)
        sim.run(1).become(grove.pods(), READY)
        sim.run(STABLE_FOR).become(grove.pods("a"), CRASHING)
        sim.run(AFTER)
    assert len(sim.terminations) == 3
    sim.patch(node, {"metadata": {"labels": {"pool": "other"}}})
    assert sim.run().all("ConfigMap") == []
