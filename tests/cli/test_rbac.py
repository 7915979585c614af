"""What `podsweep rbac` prints. tests/deploy runs the controller under it."""

import pytest
import yaml

from tests.run.scene import EAGER, policy
from tests.support.roles import READ, WATCH, verbs_of

OF_REPLICA_SETS = {"ownerKinds": {"include": ["ReplicaSet"]}}
STATE_RECORD = {"get", "create", "update"}
GANG = {"gang": {"kinds": ["grove"]}}
PATCHES = {"/pods": WATCH | {"patch"}}
DELETES = {"/pods": WATCH | {"patch", "delete"}, "/events": {"create"}}
ASKED = {"field": "status.phase", "values": ["Done"]}


def printed(offline, rules, *flags):
    return list(yaml.safe_load_all(offline.call("rbac", "--policy", offline.file(rules), *flags).stdout))


def granted(offline, rules, *flags):
    """By namespace; None for the cluster."""
    roles = (each for each in printed(offline, rules, *flags) if "rules" in each)
    return {role["metadata"].get("namespace"): verbs_of(role) for role in roles}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"keep": {}}, PATCHES),
        (EAGER | OF_REPLICA_SETS | {"dryRun": True}, PATCHES),
        (EAGER | OF_REPLICA_SETS | {"live": None, "priorityThreshold": 1000}, DELETES),
        (EAGER | OF_REPLICA_SETS | {"nodeSelector": {}}, DELETES | {"/nodes": WATCH}),
        ({"argo": {}}, DELETES | {"argoproj.io/workflows": READ}),
        (
            {"live": {"nodeReady": False}} | OF_REPLICA_SETS,
            {
                "/pods": READ | {"patch"},
                "/events": {"create"},
                "/pods/eviction": {"create"},
                "/nodes": WATCH,
                "apps/replicasets": READ,
            },
        ),
    ],
)
def test_only_what_the_rules_need_is_granted(offline, rule, expected):
    assert granted(offline, policy(rule))[None] == expected


@pytest.mark.parametrize(
    ("rule", "flags", "expected"),
    [
        (GANG, [], READ | {"create", "update", "delete"}),
        (GANG, ["--dry-run"], READ),
        (GANG | {"dryRun": True}, [], STATE_RECORD),
        (EAGER, [], STATE_RECORD),
    ],
)
def test_gang_records_are_granted_only_where_they_are_used(offline, rule, flags, expected):
    assert granted(offline, policy(rule), *flags)["podsweep-state"].get("/configmaps") == expected


def test_a_dry_run_may_write_nothing_where_the_pods_are(offline):
    rules = policy(EAGER, GANG, {"kubeflow": {}}, {"live": {"age": "1d"}})
    assert set().union(*granted(offline, rules, "--dry-run")[None].values()) == READ


def test_kinds_under_owners_are_readable_unless_they_are_always_done(offline):
    kinds = dict.fromkeys(("Build", "Batch", "Query", "Relay"), ASKED) | {"Clone": "always"}
    owners = [{"group": "example.com", "kind": kind, "doneWhen": when} for kind, when in kinds.items()]
    verbs = granted(offline, policy(EAGER, owners=owners))[None]
    assert {key: verbs[key] for key in verbs if key.startswith("example.com")} == {
        f"example.com/{name}": READ for name in ("builds", "batches", "queries", "relays")
    }


@pytest.mark.parametrize(("entry", "scope"), [("Build", "build"), ("build", "Build")])
def test_the_case_of_a_kind_changes_no_grant(offline, entry, scope):
    owners = [{"group": "example.com", "kind": entry, "doneWhen": ASKED}]
    for key, expected in (("include", READ), ("exclude", None)):
        rules = policy(EAGER | {"ownerKinds": {key: [scope]}}, owners=owners)
        assert granted(offline, rules)[None].get("example.com/builds") == expected


def test_with_namespaces_there_is_a_cluster_role_only_for_kinds_without_one(offline):
    flags = ("-n", "a", "-n", "2024", "--release-namespace", "ops", "--state-namespace", "state")
    assert granted(offline, policy(EAGER), *flags).keys() == {"ops", "state", "a", "2024"}
    assert granted(offline, policy(EAGER | {"nodeSelector": {}}), *flags)[None] == {"/nodes": WATCH}


def test_it_prints_no_role_that_could_write_the_policy(offline):
    beside_policy = ("--state-namespace", "podsweep")
    result = offline.call("rbac", "--policy", offline.file(policy(GANG)), *beside_policy, status=2)
    assert "its own policy" in result.stderr
    assert result.stdout == ""
    assert granted(offline, policy(EAGER), *beside_policy)["podsweep"]["/configmaps"] == READ
    assert granted(offline, policy(GANG), "--dry-run", *beside_policy)["podsweep"]["/configmaps"] == READ


def test_a_wildcard_under_owners_is_refused(offline):
    rules = policy(EAGER, owners=[{"group": "*", "kind": "A", "doneWhen": ASKED}])
    assert offline.call("rbac", "--policy", offline.file(rules), status=2).stdout == ""
