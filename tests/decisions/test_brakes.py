"""The outage brake, the renewed notice, and the keys of the brakes."""

import math
import random

import orjson
import pytest

from policies.base.causes import Cause
from policies.decision.outage import SETTLING, assess
from policies.formats.errors import PolicyError
from policies.formats.policy.dump import dump_policy, policy_hash
from policies.formats.policy.load import load_policy
from policies.records.core import NODES
from policies.spec.writes import DELETE, EVICT, MARK
from policies.store.cluster import Outage
from tests.decisions.world import DAY, HOUR, NOW, World, marked, pod, policy, stored
from tests.support import objects


def node(status="True", changed=NOW - DAY, created=NOW - DAY, reason=None, name="node-1"):
    ready = {
        "type": "Ready",
        "status": status,
        "reason": reason,
        "lastTransitionTime": objects.timestamp(changed),
    }
    return stored(
        objects.manifest("v1", "Node", name, status={"conditions": [ready] if status else []}), created
    )


UP, LOST = node(), node("Unknown", NOW - HOUR)
JOINING = [
    node(None),
    node("False", reason="KubeletNotReady"),
    node("Unknown", reason="NodeStatusNeverUpdated"),
]


def until(nodes, last=0.0, share=55):
    return assess([NODES.decode(orjson.dumps(each)) for each in nodes], share, Outage(last), NOW)[0].until


@pytest.mark.parametrize(
    ("nodes", "share", "outage"),
    [
        ([], 55, False),
        ([LOST], 55, True),
        ([LOST] * 2, 55, True),
        ([LOST] * 2 + [UP], 55, False),
        ([LOST] * 3 + [UP] * 2, 55, True),
        ([LOST] * 3 + [UP] * 6, 55, False),
        ([LOST] * 3 + [UP] * 6, 30, True),
        ([LOST] * 11 + [UP] * 9, 55, True),
        ([LOST] * 10 + [UP] * 10, 55, False),
        ([node("False", NOW - HOUR, reason="KubeletNotReady")] * 3, 55, True),
        ([UP, *JOINING * 5], 55, False),
        ([LOST, *JOINING * 5], 55, True),
        (JOINING, 55, False),
    ],
)
def test_what_is_an_outage(nodes, share, outage):
    assert (until(nodes, share=share) == math.inf) == outage


def test_an_outage_lasts_a_minute_past_the_return_of_enough_nodes():
    assert until([UP] * 3, last=math.inf) == NOW + SETTLING
    assert until([UP] * 3, last=NOW + 5) == NOW + 5


@pytest.mark.parametrize(
    ("nodes", "ended"),
    [
        ([node(changed=NOW - ago) for ago in (10, 20, 30, 40, 50)], NOW - 30),
        ([LOST, LOST, node(changed=NOW - 10), UP, UP], NOW - 10),
        ([node("Unknown", NOW - 5)] * 2 + [node(changed=NOW - 10), UP, UP], None),
        ([node(changed=NOW - 10), UP, UP], None),
        ([node(changed=NOW - 10, created=NOW - 60)] * 9 + [UP], None),
        ([node(changed=NOW + DAY)] * 3, None),
    ],
)
def test_the_nodes_own_times_show_an_outage_that_nobody_watched(nodes, ended):
    assert until(nodes) == (ended + SETTLING if ended else 0)


@pytest.mark.parametrize("seed", range(30))
def test_losing_one_more_node_never_ends_an_outage(seed):
    pick = random.Random(seed)
    nodes, share = pick.choices([UP, LOST, *JOINING], k=pick.randint(1, 12)), pick.randint(1, 100)
    worse = [LOST if each is UP and pick.random() < 0.5 else each for each in nodes]
    assert until(worse, share=share) >= until(nodes, share=share)


UNREADY = {"live": {"conditions": [{"type": "Ready", "status": "False"}], "after": "5m"}}


def decided(manifest, rule, outage, now=NOW, others=(), **keys):
    world = World(*others)
    world.cluster.outage = outage
    if others:
        world.ask(lambda view: view.cluster.tables.get(NODES) or view.missing_sources.append(NODES))
    return world.decide(manifest, policy(rule, **keys), now)


@pytest.mark.parametrize("manifest", [pod(ready=False), marked(pod(ready=False), NOW - HOUR)])
@pytest.mark.parametrize(
    ("outage", "cause"),
    [
        (Outage(math.inf), Cause.OUTAGE),
        (Outage(NOW + 1), Cause.OUTAGE),
        ((Cause.UNREADABLE, "no permission to list nodes"), Cause.UNREADABLE),
    ],
)
def test_no_live_pod_is_labelled_or_evicted_in_an_outage_or_without_sight_of_nodes(manifest, outage, cause):
    found = decided(manifest, UNREADY, outage)
    assert (found.write, found.cause) == (None, cause)
    assert decided(manifest, UNREADY, outage, brakes={"outage": False}).write


def test_finished_pods_go_in_an_outage():
    assert (
        decided(marked(pod(phase="Failed"), NOW), {"finished": {"after": 0}}, Outage(math.inf)).write
        is DELETE
    )


def test_waits_start_afresh_when_it_ends():
    ended, before = Outage(NOW - 10), marked(pod(ready=False), NOW - HOUR)
    found = decided(before, UNREADY, ended)
    assert (found.write, found.due) == (MARK, NOW + 300)
    assert decided(marked(pod(ready=False), NOW), UNREADY, ended, NOW + 300).write is EVICT


def test_a_conditions_own_time_starts_afresh_too():
    rule = {"live": {"conditions": [{"type": "Ready", "status": "False", "for": "10m"}]}}
    found = decided(marked(pod(ready=False), NOW), rule, Outage(NOW - 10))
    assert (found.write is EVICT, found.cause, found.again) == (False, Cause.OUTAGE, NOW + 590)


@pytest.mark.parametrize(
    ("own", "latest", "goes"), [(5, 5, False), (16, 16, True), (300, 5, False), (601, 5, True)]
)
def test_a_lost_nodes_pods_wait_while_more_nodes_are_failing(own, latest, goes):
    manifest, lost = marked(pod(ready=False), NOW), node("Unknown", NOW - own)
    found = decided(manifest, {"live": {"nodeReady": False}}, Outage(0.0, NOW - latest), others=[lost])
    assert (found.write is EVICT) == goes


def promised(since, until, rule, now=NOW):
    return World().decide(marked(pod(phase="Failed"), since, delete_after=until), policy(rule), now)


@pytest.mark.parametrize(
    ("after", "notice", "promise", "due"),
    [
        ("7s", "1h", NOW + 6 * DAY, NOW + HOUR),
        ("7s", "1h", NOW + 60, NOW + 60),
        ("2d", "1h", NOW + 6 * DAY, NOW - HOUR + 2 * DAY),
        ("7s", "0s", NOW + 6 * DAY, NOW - HOUR + 7),
        ("7s", "1h", NOW - DAY, NOW - HOUR + 7),
    ],
)
def test_a_due_time_that_comes_forward_starts_the_notice_again(after, notice, promise, due):
    assert promised(NOW - DAY, promise, {"notice": notice, "finished": {"after": after}}).due == due


def test_a_renewed_notice_is_written_once_and_then_runs_out():
    rule = {"notice": "1h", "finished": {"after": "7s"}}
    first = promised(NOW - DAY, NOW + 6 * DAY, rule, NOW + 0.3)
    assert (first.write, first.mark.since) == (MARK, NOW - DAY)
    writes = [
        promised(NOW - DAY, first.mark.delete_after, rule, NOW + at).write for at in (0.5, 9, HOUR, HOUR + 1)
    ]
    assert writes == [None, None, None, DELETE]


@pytest.mark.parametrize(
    ("brakes", "meant"),
    [
        ({}, (55, 100)),
        ({"outage": "33.5 %", "widening": 0}, (33.5, 0)),
        ({"outage": False, "widening": "off"}, (None, None)),
        ({"outage": None}, (55, 100)),
    ],
)
def test_the_keys(brakes, meant):
    loaded = policy(brakes=brakes)
    assert (loaded.brakes.outage, loaded.brakes.widening) == meant
    assert load_policy(dump_policy(loaded).encode(), "again") == loaded


@pytest.mark.parametrize(
    "keys",
    [
        *({"brakes": {"outage": value}} for value in (55, 0.55, "0%", "101%", True, "")),
        *({"brakes": {"widening": value}} for value in (-1, "10%", True, "010")),
        {"brakes": False},
        {"approve": "yes"},
    ],
)
def test_a_value_that_could_be_misread_is_refused(keys):
    with pytest.raises(PolicyError):
        policy(**keys)


def test_an_approval_is_left_out_of_the_hash_that_it_names():
    assert (
        policy_hash(policy(approve="0123456789ab"))
        == policy_hash(policy())
        != policy_hash(policy(paused=True))
    )
