"""Label, then delete, and the invariants that hold under every rule."""

import pytest

from policies.base.causes import Cause
from policies.records.core import NAMESPACES
from policies.records.marks import Mark
from policies.spec.verdict import Action
from policies.spec.writes import DELETE, MARK, UNMARK
from policies.store.mark_memory import REAL
from tests.decisions.world import DAY, HOUR, NOW, World, marked, owner, pod, policy, stored, verdict
from tests.support import objects

EAGER = {"finished": {"after": 0}}


def failed(**keys):
    return pod(phase="Failed", **keys)


def test_an_overdue_pod_is_labelled_and_then_deleted():
    first = verdict(failed(), policy(EAGER))
    assert (first.write, first.mark) == (MARK, Mark("podsweep", "rule-0", NOW, NOW - HOUR))
    assert verdict(marked(failed(), NOW), policy(EAGER)).write is DELETE


@pytest.mark.parametrize(
    ("rule", "write"),
    [
        (EAGER, DELETE),
        (EAGER | {"notice": "1s"}, MARK),
        ({"finished": {"after": "2h"}}, MARK),
    ],
)
def test_only_a_pod_that_is_due_without_notice_can_skip_its_label(rule, write):
    assert verdict(failed(), policy(rule, labelOverdue=False)).write is write


@pytest.mark.parametrize(
    ("after", "notice", "since", "due"),
    [
        ("2h", "0s", NOW - 60, NOW + HOUR),
        ("2h", "10m", NOW - 60, NOW + HOUR),
        ("0s", "10m", NOW - 60, NOW + 540),
        ("0s", "10m", NOW - 600, NOW),
    ],
)
def test_a_pod_is_due_after_both_its_wait_and_its_notice(after, notice, since, due):
    found = verdict(
        marked(failed(), since, delete_after=due), policy({"notice": notice, "finished": {"after": after}})
    )
    assert (found.due, found.write, found.again) == ((due, None, due) if due > NOW else (due, DELETE, None))


def test_a_longer_wait_moves_the_announced_time_and_keeps_the_clock():
    found = verdict(marked(failed(), NOW - 60, delete_after=NOW + 5), policy({"finished": {"after": "3h"}}))
    assert (found.write, found.mark.since, found.mark.delete_after) == (MARK, NOW - 60, NOW + 2 * HOUR)


@pytest.mark.parametrize(
    "forged",
    [
        marked(failed(), NOW - 2 * HOUR, "another-rule"),
        marked(failed(created=NOW - HOUR), NOW - 2 * HOUR),
        marked(failed(), NOW + 5),
        marked(failed(), "yesterday"),
        marked(failed(), "2026-01-01T00:00:00"),
    ],
    ids=["other rule", "before creation", "future", "malformed", "no zone"],
)
def test_a_label_that_cannot_be_true_starts_the_notice_afresh(forged):
    found = verdict(forged, policy(EAGER | {"notice": "1h"}))
    assert (found.write, found.mark.since, found.due) == (MARK, NOW, NOW + HOUR)


def test_a_label_alone_removes_nothing():
    found = verdict(marked(pod(), NOW - DAY, delete_after=NOW - DAY), policy(EAGER))
    assert (found.action, found.write) == (Action.KEEP, UNMARK)


@pytest.mark.parametrize("rule", [EAGER, {"keep": {}}, {"finished": {"after": 0, "reasons": ["Other"]}}])
def test_another_names_label_is_left_alone(rule):
    found = verdict(marked(failed(), NOW - DAY, by="other"), policy(rule, labelOverdue=False))
    assert (found.action, found.write) == (Action.KEEP, None)


def test_a_pod_from_a_clock_that_is_ahead_is_labelled_once_its_time_has_come():
    found = verdict(failed(created=NOW + 30), policy(EAGER))
    assert (found.write, found.again) == (None, NOW + 30)


def test_a_refused_label_counts_from_memory():
    world, rules, manifest = World(), policy(EAGER | {"notice": "1h"}), failed()
    world.put(manifest)
    world.cluster.marks.set_unwritten(manifest["metadata"]["uid"], REAL, world.decide(manifest, rules).mark)
    assert world.decide(manifest, rules, NOW + HOUR - 1).write is None
    assert world.decide(manifest, rules, NOW + HOUR).write is DELETE
    assert world.decide(failed(), rules, NOW + HOUR).write is MARK, "a new pod of the same name"


def test_the_label_changes_no_selectors_answer():
    absent = {"matchExpressions": [{"key": "podsweep.io/marked", "operator": "DoesNotExist"}]}
    assert verdict(marked(failed(), NOW), policy(EAGER | {"selector": absent})).write is DELETE


@pytest.mark.parametrize(
    "keys",
    [
        {"labels": {"podsweep.io/keep": "true"}},
        {"labels": {"podsweep.io/keep": ""}},
        {"annotations": {"podsweep.io/keep": "False"}},
        {"labels": {"podsweep.io/keep": "false"}, "annotations": {"podsweep.io/keep": "x" * 999}},
        {"annotations": {"kubernetes.io/config.mirror": ""}},
        {"annotations": {"kubernetes.io/config.source": "file"}},
    ],
)
def test_kept_and_static_pods_are_never_touched(keys):
    found = verdict(failed(**keys), policy(EAGER))
    assert (found.cause, found.write) == (Cause.UNTOUCHABLE, None)


def test_keep_false_is_no_protection():
    assert verdict(failed(labels={"podsweep.io/keep": "false"}), policy(EAGER)).action is Action.DELETE


def test_podsweep_spares_its_own_pods_only_while_they_run():
    own, rules = {"app.kubernetes.io/name": "podsweep"}, policy(EAGER, {"live": {"age": "1s"}})
    assert verdict(pod(labels=own), rules).cause is Cause.UNTOUCHABLE
    assert verdict(failed(labels=own), rules).action is Action.DELETE


def test_a_terminating_pod_is_not_written_to():
    going = stored(marked(failed(), NOW - HOUR), deletionTimestamp=objects.timestamp(NOW))
    assert verdict(going, policy(EAGER)).write is None


def test_the_first_rule_that_claims_decides_even_to_hold():
    assert verdict(failed(), policy({"keep": {}}, EAGER)).cause is Cause.KEEP_RULE
    slow_first = verdict(failed(), policy({"finished": {"after": "1d"}}, EAGER))
    assert (slow_first.rule, slow_first.due) == ("rule-0", NOW - HOUR + DAY)


def test_a_protected_pod_falls_to_the_next_rule():
    assert verdict(failed(owner=None), policy(EAGER)).cause is Cause.PROTECTED
    assert verdict(failed(owner=None), policy(EAGER, EAGER | {"unprotect": ["bare"]})).rule == "rule-1"


def test_a_dry_run_rule_reports_and_shadows_nothing():
    found = verdict(failed(), policy(EAGER | {"dryRun": True}, {"finished": {"after": "1d"}}))
    assert (found.rule, [(r.rule, r.due) for r in found.dry_runs]) == ("rule-1", [("rule-0", NOW - HOUR)])
    alone = verdict(marked(failed(), NOW - DAY), policy(EAGER | {"dryRun": True}))
    assert (alone.action, alone.write) == (Action.KEEP, UNMARK)


def test_doubt_about_an_earlier_rule_holds_the_pod_and_its_label():
    world = World()
    world.cluster.open(NAMESPACES)
    rules = policy({"namespaceSelector": {"matchLabels": {"audit": "yes"}}, "keep": {}}, EAGER)
    found = world.decide(marked(failed(), NOW - HOUR, "rule-1"), rules)
    assert (found.action, found.cause, found.write) == (Action.KEEP, Cause.SYNCING, None)


def test_an_unreadable_pod_is_held():
    odd = failed()
    odd["status"]["conditions"] = "none"
    assert verdict(odd, policy(EAGER)).cause is Cause.MALFORMED


def test_priority_does_not_protect_a_finished_pod():
    assert verdict(failed(spec={"priority": 2_000_001_000}), policy(EAGER)).action is Action.DELETE


@pytest.mark.parametrize("ended", [None, "1970-01-01T00:00:00Z", "0001-01-01T00:00:00Z"])
def test_a_pod_without_a_real_end_time_waits_from_its_label(ended):
    manifest = failed()
    manifest["status"] = {
        "phase": "Failed",
        "containerStatuses": [{"state": {"terminated": {"finishedAt": ended}}}],
    }
    assert verdict(manifest, policy({"finished": {"after": "1h"}})).due == NOW + HOUR


@pytest.mark.parametrize(
    ("ttl", "due"),
    [
        ("2h", NOW + HOUR),
        ("0", NOW - HOUR),
        ("7d", NOW - HOUR + 7 * DAY),
        ("soon", None),
        ("-1", None),
        ("", None),
    ],
)
def test_a_ttl_annotation_replaces_the_wait_and_a_malformed_one_holds(ttl, due):
    assert (
        verdict(failed(annotations={"podsweep.io/ttl": ttl}), policy({"finished": {"after": "1d"}})).due
        == due
    )


SURROUNDINGS = (
    stored(objects.namespace("default", labels={"tier": "dev"})),
    stored(objects.node("node-1", labels={"pool": "spot"})),
)


@pytest.mark.parametrize(
    ("scope", "claims"),
    [
        ({"namespaces": {"include": ["def*"]}}, True),
        ({"namespaces": {"include": ["def"]}}, False),
        ({"namespaces": {"include": ["*"], "exclude": ["*ault"]}}, False),
        ({"ownerKinds": {"include": ["ReplicaSet"]}}, True),
        ({"ownerKinds": {"include": ["Job"]}}, False),
        ({"ownerKinds": {"exclude": ["ReplicaSet"]}}, False),
        ({"selector": {"matchLabels": {"app": "web"}}}, True),
        ({"selector": {"matchLabels": {"app": "web", "tier": "x"}}}, False),
        ({"selector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["x"]}]}}, True),
        ({"annotationSelector": {"matchLabels": {"note": "any text"}}}, True),
        ({"annotationSelector": {"matchLabels": {"long": "x" * 253}}}, False),
        ({"annotationSelector": {"matchExpressions": [{"key": "long", "operator": "Exists"}]}}, True),
        ({"namespaceSelector": {"matchLabels": {"tier": "dev"}}}, True),
        ({"namespaceSelector": {"matchLabels": {"tier": "prod"}}}, False),
        ({"nodeSelector": {"matchLabels": {"pool": "spot"}}}, True),
        ({"nodeSelector": {"matchLabels": {"pool": "gpu"}}}, False),
    ],
)
def test_scope(scope, claims):
    manifest = failed(labels={"app": "web"}, annotations={"note": "any text", "long": "x" * 254})
    assert (verdict(manifest, policy(EAGER | scope), *SURROUNDINGS).action is Action.DELETE) == claims


def test_the_policys_namespaces_bound_every_rule_and_unlabel_what_they_leave_out():
    found = verdict(marked(failed(), NOW), policy(EAGER, namespaces={"exclude": ["default"]}))
    assert (found.action, found.write) == (Action.KEEP, UNMARK)


def test_an_excluded_kind_counts_among_any_of_the_owners():
    manifest = failed()
    manifest["metadata"]["ownerReferences"].append(
        objects.owner_ref(owner("batch/v1", "Job"), controller=False)
    )
    assert verdict(manifest, policy(EAGER | {"ownerKinds": {"exclude": ["Job"]}})).action is Action.KEEP
