"""The state record: a restart, a new leader or the next `--once` gets no fresh allowance."""

import time

import orjson
import pytest

from tests.run.scene import EAGER, policy
from tests.run.test_failover import leads, pair
from tests.run.test_live import LOOP, LOOPING, evictions
from tests.run.test_widening import NARROW, WIDE
from tests.support import objects
from tests.support.waiting import consistently, eventually

RECORD = "/api/v1/namespaces/default/configmaps/podsweep-state"
FIVE_A_DAY = policy({"live": LOOP}, limits={"window": "1d", "evictions": {"total": 5}})


def looping(scene, count):
    scene.admin.create_all(scene.manifest(f"pod-{n}", **LOOPING) for n in range(count))


def state_writes(scene):
    return scene.audit.writes(resource="configmaps", namespace="default")


def test_four_single_runs_share_one_allowance(scene):
    looping(scene, 20)
    for _ in range(4):
        scene.once(FIVE_A_DAY)
    assert len(evictions(scene)) == 5
    file = scene.podsweep.policy_file(FIVE_A_DAY)
    assert "over at least 3d" in scene.podsweep.call("plan", "--policy", file, "-n", scene.ns).stdout


def test_deletions_are_counted_across_runs_too(scene):
    scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(60))
    for _ in range(2):
        scene.once(policy(EAGER, limits={"window": "1h", "deletions": {"perNamespace": 40}}))
    assert len(scene.names()) == 20


@pytest.mark.parametrize(
    ("hold", "request_"),
    [
        ("stall", ("PUT", "/configmaps/")),
        ("stall_reply", ("PUT", "/configmaps/")),
        ("stall", ("POST", "/eviction")),
        ("stall_reply", ("POST", "/eviction")),
    ],
)
def test_the_limit_holds_across_a_kill_at_each_step(scene, proxy, hold, request_):
    scene.once(FIVE_A_DAY)
    looping(scene, 12)
    with getattr(proxy, hold)(*request_):
        run = scene.start(FIVE_A_DAY, kubeconfig=proxy.kubeconfig())
        eventually(lambda: proxy.seen(*request_))
        run.kill()
    scene.once(FIVE_A_DAY)
    assert len(evictions(scene)) <= 5


def test_a_new_leader_goes_on_with_the_old_ones_count(scene):
    leader, standby = pair(scene, FIVE_A_DAY)
    looping(scene, 12)
    eventually(lambda: len(evictions(scene)) == 5)
    leader.stop()
    eventually(lambda: leads(standby) and standby.metric("podsweep_pods_held", reason="limit") == 7)
    assert len(evictions(scene)) == 5


def test_single_runs_take_one_ready_pod_of_an_owner_until_it_is_replaced(scene):
    clone_set = scene.replica_set | {"apiVersion": "apps.kruise.io/v1alpha1", "kind": "CloneSet"}
    owners = [{"group": "apps.kruise.io", "kind": "CloneSet", "doneWhen": "always"}]
    for number in range(4):
        scene.pod(f"web-{number}", phase="Running", owner=clone_set)
    for _ in range(3):
        scene.once(policy({"live": {"phases": ["Running"]}}, owners=owners))
    assert len(evictions(scene)) == 1


def test_plan_and_the_next_run_know_that_evicting_does_not_help(scene):
    rules = policy({"live": LOOP})
    scene.pod("first", **LOOPING)
    scene.once(rules)
    scene.pod("replacement", **LOOPING)
    scene.once(rules)
    assert scene.writes("replacement") == ["mark"]
    dump = orjson.dumps([scene.admin.get(RECORD), scene.admin.get(scene.manifest("replacement"))]).decode()
    for source in (("-n", scene.ns), ("-f", "-")):
        plan = scene.podsweep.call(
            "plan", "--policy", scene.podsweep.policy_file(rules), "-o", "json", *source, stdin=dump
        )
        causes = {pod["name"]: pod["cause"] for pod in orjson.loads(plan.stdout)["pods"]}
        assert causes["replacement"] == "evicting-does-not-help"


def test_steady_state_writes_nothing_to_it(scene, proxy):
    rules = policy({"live": LOOP}, EAGER)
    scene.once(rules)
    scene.pod("stubborn", **LOOPING)
    proxy.answer(403, "POST", "/eviction")
    run = scene.start(rules, kubeconfig=proxy.kubeconfig())
    eventually(lambda: len(proxy.seen("POST", "/eviction")) > 7)
    before, tries = len(state_writes(scene)), len(proxy.seen("POST", "/eviction"))
    scene.pod("dead")
    scene.wait_for("stubborn")
    eventually(lambda: len(proxy.seen("POST", "/eviction")) > tries)
    run.stop()
    scene.once(policy({"live": LOOP}, EAGER) | {"approve": "0" * 12}, "--dry-run")
    assert len(state_writes(scene)) == before


def test_no_limited_removal_is_sent_while_it_cannot_be_stored(scene, proxy):
    scene.once(FIVE_A_DAY)
    looping(scene, 1), scene.pod("dead")
    with proxy.answer(503, "PUT", "/configmaps/"):
        run = scene.start(FIVE_A_DAY | policy({"live": LOOP}, EAGER), kubeconfig=proxy.kubeconfig())
        scene.wait_for("pod-0")
        eventually(lambda: "could not be written first" in run.output())
    scene.wait_for()


def state(**fields):
    return {"version": "1", "state": orjson.dumps(fields).decode()}


FORGED = state(
    policy="apiVersion: podsweep.io/v1\nkind: CleanupPolicy\nrules: [{name: rule-0, finished: {after: 0}}]",
    windows=[{"bucket": ["evict", "total", ""], "removals": {"1": 1000}}],
)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (None, "it has been deleted"),
        ({"version": "1", "state": "{"}, "it is damaged"),
        (state(policy="rules: ["), "it is damaged"),
        ({"version": "2", "state": "{}"}, "only a newer podsweep"),
        (FORGED, "someone else has changed it"),
    ],
)
def test_a_spoilt_record_frees_nothing_and_is_reported(scene, data, said):
    looping(scene, 7), scene.admin.create_all(scene.manifest(f"dead-{n}") for n in range(6))

    def with_evictions(rules):
        return FIVE_A_DAY | rules | {"rules": [*rules["rules"], {"name": "loops", "live": LOOP}]}

    run = scene.start(with_evictions(NARROW))
    eventually(lambda: run.metric("podsweep_pods_held", reason="limit") == 2)
    spoilt = scene.admin.patch(RECORD, {"data": data}) if data else scene.admin.delete(RECORD)
    run.set_policy(with_evictions(WIDE))
    eventually(lambda: run.metric("podsweep_brake", brake="widening") == 1)
    run.set_policy(with_evictions(NARROW))
    eventually(lambda: run.metric("podsweep_mode", mode="enforcing") == 1)
    consistently(lambda: len(scene.names()) == 8, 1)
    assert said in run.output()
    if said == "only a newer podsweep":
        assert scene.admin.get(RECORD) == spoilt
    else:
        eventually(lambda: "junk" in scene.admin.get(RECORD)["data"]["state"])


def store(scene, **fields):
    scene.admin.create(objects.manifest("v1", "ConfigMap", "podsweep-state", "default", data=state(**fields)))


def total(removals):
    return [{"bucket": ["evict", "total", ""], "removals": {str(at): n for at, n in removals.items()}}]


@pytest.mark.parametrize("removals", [{-(10**400): 1}, {10**400: 1}, {2**32: 10**15}])
def test_absurd_numbers_in_it_crash_nothing(scene, removals):
    store(scene, windows=total(removals))
    looping(scene, 1)
    plan = scene.podsweep.call("plan", "--policy", scene.podsweep.policy_file(FIVE_A_DAY), "-n", scene.ns)
    assert "it is damaged" in plan.stdout, plan.stderr
    assert "it is damaged" in scene.once(FIVE_A_DAY).stderr


def test_times_in_the_far_future_do_not_hold_every_single_run(scene):
    future, rules = 2**32, policy({"live": LOOP}, limits={"window": "1s", "evictions": {"total": 1}})
    scene.once(rules)
    fields = orjson.loads(scene.admin.get(RECORD)["data"]["state"])
    scene.admin.patch(RECORD, {"data": state(**fields | {"outage": future, "windows": total({future: 1})})})
    assert "in the future" in scene.once(rules).stderr
    assert str(future) not in scene.admin.get(RECORD)["data"]["state"]


def test_a_stored_policy_that_cannot_be_read_leaves_the_counts_standing(scene):
    store(scene, policy="aKeyOfALaterRelease: true", windows=total({int(time.time()): 4}))
    looping(scene, 3)
    assert "it is damaged" in scene.once(FIVE_A_DAY).stderr
    assert len(evictions(scene)) == 1


@pytest.mark.parametrize("limits", [{"window": "1d", "evictions": {"total": 0}}, {"window": "1s"}])
def test_a_braked_edit_of_the_limits_gives_no_fresh_allowance(scene, limits):
    rules = FIVE_A_DAY | {"brakes": {"widening": 0}}
    looping(scene, 10)
    scene.once(rules)
    scene.pod("dead")
    fields = orjson.loads(scene.admin.get(RECORD)["data"]["state"])
    scene.admin.patch(RECORD, {"data": state(**fields | {"windows": total({int(time.time()) - 60: 5})})})
    scene.once(rules | policy({"live": LOOP}, EAGER, limits=limits), status=1)
    scene.once(rules)
    assert len(evictions(scene)) == 5


def test_runs_that_overlap_share_one_allowance(scene, proxy):
    scene.once(FIVE_A_DAY)
    looping(scene, 12)
    with proxy.stall("PUT", "/configmaps/"):
        slow = scene.start(FIVE_A_DAY, kubeconfig=proxy.kubeconfig())
        eventually(lambda: slow.metric("podsweep_pods_held", reason="limit") >= 7)
        scene.once(FIVE_A_DAY)
    eventually(lambda: "someone else" in slow.output() or len(proxy.seen("GET", "/podsweep-state")) > 1)
    consistently(lambda: len(scene.names()) == 7, 2)


def test_a_forged_record_does_not_undo_the_pacing_that_the_process_knows(scene):
    rules = policy({"live": LOOP})
    scene.pod("first", **LOOPING)
    run = scene.start(rules)
    scene.wait_for()
    scene.pod("replacement", **LOOPING)
    eventually(lambda: run.metric("podsweep_pods_held", reason="evicting-does-not-help") == 1)
    fields = orjson.loads(scene.admin.get(RECORD)["data"]["state"])
    for history in fields["evictions"].values():
        history |= {"at": time.time(), "newest": None}
    scene.admin.patch(RECORD, {"data": state(**fields)})
    run.set_policy(rules | {"labelOverdue": False})  # has the record read
    eventually(lambda: "someone else has changed it" in run.output())
    consistently(lambda: scene.names() == {"replacement"}, 1)


def test_an_annotation_that_another_tool_puts_on_it_is_no_tampering(scene):
    run = scene.start(NARROW)
    eventually(lambda: scene.admin.find(RECORD))
    scene.admin.patch(RECORD, {"metadata": {"annotations": {"backup": "done"}}})
    run.set_policy(NARROW | {"labelOverdue": False})  # has the record read
    eventually(lambda: "labelOverdue" in scene.admin.get(RECORD)["data"]["state"])
    assert "state record" not in run.output()


def test_a_record_of_version_1_holds_podsweep_back(scene):
    """As this release writes it. Every later one must read it."""
    stored = {
        "policy": "apiVersion: podsweep.io/v1\nkind: CleanupPolicy\nrules: []\n",
        "outage": 1700000000.5,
        "braked": {"hash": "0123456789ab", "count": 300},
        "windows": [{"bucket": ["evict", "total", ""], "removals": {str(int(time.time())): 4}}],
        "evictions": {
            "shop/uid": {
                "podKey": "shop/web",
                "podUid": "u",
                "at": 1.5,
                "active": 3,
                "newest": 1.0,
                "originals": ["u"],
                "strikes": 2,
            }
        },
    }
    store(scene, **stored)
    looping(scene, 3)
    assert "state record" not in scene.once(FIVE_A_DAY).stderr
    assert len(evictions(scene)) == 1


def test_without_permission_to_keep_it_podsweep_says_so_and_works_from_memory(scene, plane):
    scene.grant(("", "pods", "get list watch patch delete"))
    scene.admin.create_all(scene.manifest(f"pod-{n}") for n in range(3))
    rules, limited = policy(EAGER, limits={"deletions": {"total": 2}}), plane.kubeconfig("limited")
    assert "it is not kept" in scene.once(rules, kubeconfig=limited).stderr
    assert len(scene.names()) == 1
    check = scene.podsweep.call(
        "check", "--policy", scene.podsweep.policy_file(rules), "-n", scene.ns, kubeconfig=limited
    )
    assert "a restart forgets `limits`" in check.stdout


def test_unmark_deletes_it_unless_it_clears_only_some_namespaces(scene):
    scene.once(FIVE_A_DAY)
    scene.podsweep.call("unmark", "-n", scene.ns).check_returncode()
    assert scene.admin.find(RECORD)
    assert "Deleted the state record" in scene.podsweep.call("unmark").stdout
    assert not scene.admin.find(RECORD)
