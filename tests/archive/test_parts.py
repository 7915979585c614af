"""The parts of the archive that need no server."""

import orjson
import pytest

from controller.archive.lanes import Lanes
from controller.archive.manifest import Manifest
from policies.base.causes import Cause
from policies.decision.needs import needs
from policies.formats.errors import PolicyError
from policies.spec.writes import DELETE
from policies.store.receipts import Receipt
from tests.decisions.world import REPLICA_SET, World, pod, policy

EAGER = {"finished": {"after": 0}}


@pytest.mark.parametrize(
    ("of_policy", "of_rule", "receipt", "goes"),
    [
        (False, {}, None, True),
        (True, {}, None, False),
        (True, {"archive": False}, None, True),
        (False, {"archive": True}, None, False),
        (True, {}, Receipt(finished=True, at=0), True),
        (True, {}, Receipt(finished=False, at=0), False),
    ],
)
def test_a_due_pod_goes_only_with_a_receipt_from_after_its_end(of_policy, of_rule, receipt, goes):
    world, failed = World(REPLICA_SET), pod(phase="Failed")
    if receipt:
        world.cluster.receipts.given[failed["metadata"]["uid"]] = receipt
    verdict = world.decide(failed, policy(EAGER | of_rule, archive=of_policy, labelOverdue=False))
    assert (verdict.write, verdict.cause) == ((DELETE, None) if goes else (None, Cause.ARCHIVE))


def test_a_receipt_goes_with_its_pod():
    world = World(failed := pod(phase="Failed"))
    world.cluster.receipts.given[failed["metadata"]["uid"]] = Receipt(finished=True, at=0)
    world.put(pod(phase="Failed"))
    assert not world.cluster.receipts.given


@pytest.mark.parametrize(
    ("rule", "writes", "needed"),
    [
        ({}, True, True),
        ({}, False, False),
        ({"dryRun": True}, True, False),
        ({"archive": False}, True, False),
    ],
)
def test_logs_and_events_are_read_only_by_a_rule_that_archives_and_acts(rule, writes, needed):
    found = list(needs(policy(EAGER | rule, archive=True), writes=writes))
    assert any(need.subresource == "log" and need.verbs for need in found) == needed
    assert any(need.kind.name == "Event" and "list" in need.verbs for need in found) == needed


def test_a_keep_rule_cannot_ask_for_the_archive():
    with pytest.raises(PolicyError, match="removes nothing"):
        policy({"keep": {}, "archive": True})


def test_a_pod_too_large_to_search_for_its_env_values_has_its_texts_redacted_whole():
    env = [{"name": f"V{n}", "value": f"hunter-{n}"} for n in range(10_000)]
    main = {"name": "main", "env": env, "args": ["plain"] * 50_000}
    args = Manifest(orjson.dumps(pod(spec={"containers": [main]}))).redacted()["spec"]["containers"][0][
        "args"
    ]
    assert (args[0], args[-1]) == ("plain", "[redacted]")


def test_a_full_lane_hands_its_seat_to_each_group_in_turn_and_stops_no_other_lane():
    woken = []
    lanes = Lanes(woken.append)
    assert [lanes.enter(key, "node", 1, key[0]) for key in ("a1", "a2", "a3", "a4", "b1")] == [
        True,
        *[False] * 4,
    ]
    assert lanes.enter("a5", "other", 1, "a")
    lanes.leave("a1")
    for key in woken:
        lanes.leave(key)
    assert woken == ["a2", "b1", "a3", "a4"]
    assert lanes.enter("c1", "node", 1, "c")
