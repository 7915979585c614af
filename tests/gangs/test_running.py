"""The controller on a real API server."""

import time

import orjson
import pytest

from tests.gangs.live import A_WHILE, gang_policy
from tests.gangs.workloads import (
    READY,
    STARTING,
    UNSCHEDULED,
    WORKLOAD_1,
    Grove,
    Trio,
    clique,
    is_marked,
    ten_pods,
    uids,
)
from tests.support import objects
from tests.support.waiting import consistently, eventually

SLOW = gang_policy({"after": "1h"})
TERMINATIONS = "podsweep_gang_terminations_total"


def healthy(live, policy=None, *args, **keys):
    grove = Grove(live.admin, live.namespace, ten_pods(WORKLOAD_1))
    running = live.start(policy, *args, **keys)
    eventually(lambda: running.metric("podsweep_gangs") + running.metric("podsweep_dry_run_gangs") == 3)
    return grove, running


def armed(live, policy=None, *args, **keys):
    grove, running = healthy(live, policy, *args, **keys)
    live.reaches("Armed")
    return grove, running


def breached(live, *args, **keys):
    """With an hour to go, until the policy is changed."""
    grove, running = armed(live, SLOW, *args, **keys)
    grove.replace(grove.pods("a")[:1])
    eventually(lambda: all(map(is_marked, grove.pods())))
    return grove, running


def nothing_goes(live):
    pods = live.pods()
    consistently(lambda: live.pods() == pods, A_WHILE)


def make_ready(admin, pods):
    for pod in pods:
        admin.patch_status(pod, objects.pod_status())


@pytest.mark.parametrize("kind", Trio.KINDS)
def test_a_gang_that_cannot_be_scheduled_again_is_terminated_once(live, admin, other_gang_kinds, kind):
    gang = Trio(admin, live.namespace, kind)
    running = live.start(gang_policy(gang.rule | {"stableFor": 5}))
    live.reaches("Armed")
    members = uids([*gang.first[:2], gang.lose_one()])
    live.reaches("Spent")
    for index, state in enumerate((READY, READY, UNSCHEDULED)):
        gang.add(index, state)
    nothing_goes(live)
    assert live.deleted() == members
    assert running.metric(TERMINATIONS, rule="gangs", namespace=live.namespace) == 1
    (event,) = live.events("GangTerminated")
    assert event["involvedObject"]["kind"] == (gang.definition or gang.first[0])["kind"]

    admin.clear_pods(live.namespace)
    if gang.definition:
        admin.delete(gang.definition)
    eventually(lambda: not live.config_maps() and running.metric("podsweep_gangs") == 0)


def test_a_gang_that_never_scheduled_is_reported_once_and_left_alone(live, admin):
    grove = Grove(admin, live.namespace, {"cliques": [clique("a", 3, 3)]}, UNSCHEDULED)
    grove.replace(grove.pods()[:2], READY)
    running = live.start()
    eventually(lambda: live.events("GangBroken"))
    grove.replace([pod for pod in grove.pods() if not pod["spec"].get("nodeName")])
    nothing_goes(live)
    (event,) = live.events("GangBroken")
    assert "has not been seen healthy" in event["message"]
    assert [write.resource for write in live.writes()] == ["events"]
    assert running.metric("podsweep_gangs", rule="gangs", state="Waiting") == 1
    assert running.metric("podsweep_gangs_stuck", reason="never-healthy") == 1


def test_recovery_within_the_delay_takes_the_labels_off(live, admin):
    grove, running = breached(live)
    make_ready(admin, grove.pods("a"))
    eventually(lambda: not any(map(is_marked, grove.pods())))
    running.set_policy(gang_policy())
    nothing_goes(live)
    assert live.state() == "Armed"


def test_a_slow_start_a_rolling_update_and_a_scale_in_terminate_nothing(live, admin):
    grove, _ = armed(live, gang_policy({"after": 2}))
    grove.replace(grove.pods("a")[:1], STARTING)
    live.reaches("Breached")
    nothing_goes(live)
    make_ready(admin, grove.pods("a"))
    live.reaches("Armed")

    grove.update(ended=False)
    grove.replace(grove.pods("a"))
    nothing_goes(live)
    grove.replace(grove.pods("a"), READY)
    grove.update(ended=True)
    live.reaches("Armed")

    admin.patch(grove.object("PodCliqueScalingGroup", "x"), {"spec": {"replicas": 1}})
    grove.replace(grove.pods("x-1"))
    nothing_goes(live)
    assert live.deleted() == set()


def test_health_survives_recreation_and_kill_9(live):
    grove, running = armed(live, SLOW)
    grove.recreate_cliques("a")
    live.reaches("Breached")
    running.kill()
    grove.replace(grove.pods("x"), READY)
    grove.replace(grove.pods("a"))
    members = live.pods()
    live.start()
    live.reaches("Spent")
    assert live.deleted() == members


def test_health_and_clock_survive_a_change_of_leader(live):
    _, first = breached(live, "--leader-elect")
    broken_by, members = time.time(), live.pods()
    second = live.start(gang_policy(), "--leader-elect")
    nothing_goes(live)
    first.stop()
    live.reaches("Spent")
    assert live.deleted() == members
    records = (write.body["data"]["gang"] for write in live.writes() if write.resource == "configmaps")
    terminating = orjson.loads(next(record for record in records if "Terminating" in record))
    assert terminating["units"][""]["since"] <= broken_by
    assert second.metric(TERMINATIONS) == 1


def cut_off(live, proxy):
    """A termination whose process was killed after it had deleted the scaling group's pods."""
    grove, running = armed(live, kubeconfig=proxy.kubeconfig())
    proxy.drop("DELETE", "/pods/set-0-a-[0-9]+$")
    grove.replace(grove.pods("a")[:1])
    eventually(lambda: not grove.pods("x"))
    running.kill()
    assert (live.state(), len(grove.pods())) == ("Terminating", 2)
    return grove


def test_a_termination_cut_off_halfway_is_finished_and_reaches_no_replacement(live, admin, proxy):
    grove = cut_off(live, proxy)
    victim, other = grove.pods("a")
    admin.delete(other)
    metadata = {key: other["metadata"][key] for key in ("name", "namespace", "labels", "ownerReferences")}
    admin.create(other | {"metadata": metadata})  # a replacement under a victim's name, with its label
    grove.fill(READY)
    replacements = live.pods() - uids([victim])
    running = live.start()
    live.reaches("Spent")
    nothing_goes(live)
    assert live.pods() == replacements
    assert running.metric(TERMINATIONS) == 0


def test_a_keep_label_calls_a_termination_off(live, admin, proxy):
    grove = cut_off(live, proxy)
    admin.patch(grove.pods()[0], {"metadata": {"labels": {"podsweep.io/keep": "true"}}})
    live.start()
    live.reaches("Spent")
    eventually(lambda: not any(map(is_marked, grove.pods())))
    assert len(grove.pods()) == 2
    assert "called off" in eventually(lambda: live.events("GangBroken"))[0]["message"]


@pytest.mark.parametrize("unseen", ["recovery", "update"])
def test_a_cache_that_is_behind_terminates_nothing(live, admin, proxy, unseen):
    grove, running = breached(live, kubeconfig=proxy.kubeconfig())
    with proxy.hold_events("/pods$|/pods\\?" if unseen == "recovery" else "/podcliquesets"):
        make_ready(admin, grove.pods("a")) if unseen == "recovery" else grove.update(ended=False)
        running.set_policy(gang_policy())
        eventually(lambda: len(proxy.seen("GET", "/podcliquesets/set$")) > 1)
        assert live.state() == "Breached"
    live.reaches("Armed" if unseen == "recovery" else "Waiting")
    assert live.deleted() == set()


def test_nothing_is_deleted_until_the_record_is_stored(live, proxy):
    _, running = breached(live, kubeconfig=proxy.kubeconfig())

    def terminating():
        return [request for request in proxy.seen("PUT", "/configmaps/") if b"Terminating" in request.body]

    with proxy.stall("GET", "/podcliquesets/set$") as confirmation:
        running.set_policy(gang_policy(limits={"evictions": {"total": 1}, "window": "1h"}))
        eventually(lambda: confirmation.hits)
        refusal = proxy.answer(403, "PUT", "/configmaps/podsweep-gang")
    eventually(lambda: len(terminating()) > 2)
    assert live.deleted() == set()
    refusal.release()
    eventually(lambda: not live.pods())


def test_a_termination_whose_reply_is_lost_is_still_told_once(live, proxy):
    _, running = breached(live, kubeconfig=proxy.kubeconfig())
    lost = proxy.drop_reply("PUT", "/configmaps/podsweep-gang")
    running.set_policy(gang_policy())
    live.reaches("Spent")
    assert lost.hits > 1
    assert (live.pods(), running.metric(TERMINATIONS)) == (set(), 1)
    assert len(eventually(lambda: live.events("GangTerminated"))) == 1


def test_a_record_that_changed_unseen_is_not_overwritten(live, admin, proxy):
    _, running = breached(live, kubeconfig=proxy.kubeconfig())
    with proxy.hold_events("/configmaps"):
        changed = admin.patch(live.config_maps()[0], {"data": {"gang": "{}"}})
        running.set_policy(gang_policy())
        eventually(lambda: any(request.code == 409 for request in proxy.seen("PUT", "/configmaps/")))
        assert live.config_maps() == [changed]
    eventually(lambda: running.metric("podsweep_gangs", state="Waiting") == 1)
    assert live.deleted() == set()


def test_a_gang_counts_once_against_the_limit(live, admin):
    template = {"cliques": [clique("a", 3, 3)]}
    sets = [Grove(admin, live.namespace, template, name=name) for name in ("one", "two")]
    running = live.start(gang_policy(limits={"evictions": {"total": 1}, "window": "1h"}))
    eventually(lambda: len(live.config_maps()) == 2)
    for grove in sets:
        grove.replace(grove.pods()[:1])
    eventually(lambda: running.metric("podsweep_gangs_stuck", reason="limit") == 1 and len(live.pods()) == 3)
    nothing_goes(live)
    assert sorted(len(grove.pods()) for grove in sets) == [0, 3]
    running.set_policy(gang_policy(limits={"evictions": {"total": 2}, "window": "1h"}))
    eventually(lambda: not live.pods())


@pytest.mark.parametrize(
    ("policy", "flags"),
    [
        (gang_policy(), ["--dry-run"]),
        (gang_policy(paused=True), []),
        (gang_policy(rule={"dryRun": True}), []),
    ],
    ids=["flag", "paused", "rule"],
)
def test_a_dry_run_reports_once_and_writes_nothing(live, policy, flags):
    grove, running = healthy(live, policy, *flags)
    grove.replace(grove.pods("a")[:1])
    eventually(lambda: running.metric("podsweep_dry_run_gang_terminations_total"))
    grove.replace(grove.pods("x")[:1], READY)
    nothing_goes(live)
    told = [(line["gang"], line["result"]) for line in running.logs() if line["msg"] == "terminate"]
    assert told == [(f"{live.namespace}/set-0", "dry-run")]
    assert (live.writes(), running.metric(TERMINATIONS)) == ([], 0)


def test_health_seen_during_a_pause_counts_after_it(live):
    grove, running = healthy(live, gang_policy(paused=True))
    grove.replace(grove.pods("a")[:1])
    eventually(lambda: running.metric("podsweep_gangs", state="Breached"))
    running.set_policy(gang_policy())
    eventually(lambda: not live.pods())


def test_single_runs_carry_a_gang_from_health_to_termination(live, admin, podsweep):
    def once(policy):
        result = podsweep.call("run", "--once", "--policy", podsweep.policy_file(policy), *live.scope)
        assert result.returncode == 0, result.stderr
        return live.state()

    grove = Grove(admin, live.namespace, ten_pods(WORKLOAD_1))
    assert once(SLOW) == "Armed"
    grove.replace(grove.pods("a")[:1])
    assert once(SLOW) == "Breached"
    assert all(map(is_marked, grove.pods()))
    once(gang_policy({"after": 0}))
    assert not live.pods()
    assert len(live.events("GangTerminated")) == 1


def test_records_belong_to_one_name_and_outlive_a_narrower_scope(live, admin, podsweep):
    grove, running = armed(live)
    running.kill()
    (record,) = live.config_maps()
    assert record["metadata"]["labels"]["podsweep.io/marked"] == "podsweep"
    admin.delete(grove.set)
    once = [
        "run",
        "--once",
        "--policy",
        podsweep.policy_file(SLOW),
        "--state-namespace",
        live.state_namespace,
    ]
    for flags in (["-n", live.state_namespace], ["-n", live.namespace, "--name", "other"]):
        assert podsweep.call(*once, *flags).returncode == 0
        assert live.config_maps() == [record]
    result = podsweep.call(*once, "-n", live.namespace)
    assert (result.returncode, live.config_maps()) == (0, []), result.stderr


def test_a_record_of_a_newer_release_is_never_overwritten(live, admin):
    grove, running = breached(live)
    newer = admin.patch(live.config_maps()[0], {"data": {"version": "2"}})
    running.set_policy(gang_policy())
    assert "only a newer podsweep" in eventually(lambda: live.events("GangBroken"))[0]["message"]
    nothing_goes(live)
    assert (live.config_maps(), len(grove.pods())) == ([newer], 10)


def test_a_kind_whose_crd_is_absent_holds_only_its_own_gangs(live, admin, proxy):
    proxy.answer(404, "GET", "/apis/scheduling.volcano.sh")
    annotations = {"scheduling.k8s.io/group-name": "absent"}
    stray = admin.create(objects.pod("stray", live.namespace, annotations=annotations))
    gang = Trio(admin, live.namespace, "label")
    running = live.start(
        gang_policy(gang.rule | {"kinds": ["volcano", "label"]}), kubeconfig=proxy.kubeconfig()
    )
    live.reaches("Armed")
    gang.lose_one()
    eventually(lambda: live.pods() == uids([stray]))
    assert running.metric("podsweep_gangs", state="Unknown") == 1


def test_plan_and_explain_keep_every_member_of_a_gang_that_one_holds(live, admin):
    grove, running = breached(live)
    first, second = (pod["metadata"]["name"] for pod in grove.pods()[:2])
    options = ["--policy", running.policy_file, *live.scope]

    def actions():
        plan = orjson.loads(live.podsweep.call("plan", "-o", "json", *options).stdout)
        return {(pod["action"], pod["due"] is None) for pod in plan["pods"]}

    assert actions() == {("delete", False)}
    admin.patch(grove.pods()[0], {"metadata": {"labels": {"podsweep.io/keep": "true"}}})
    assert actions() == {("keep", True)}
    told = " ".join(live.podsweep.call("explain", second, *options).stdout.split())
    assert (f"{second} stays" in told, f"pod {first} holds the whole gang" in told) == (True, True), told
