"""What `explain` and `plan --against` say of `when`, `schedule` and `overrides`."""

from tests.cli.offline import squeezed
from tests.cli.scenes import as_list
from tests.decisions.test_overrides import ALL, FINISHED, KEEP, TTL, family
from tests.decisions.world import NOW, owner, pod
from tests.run.scene import policy
from tests.support.objects import timestamp


def about(offline, items, rules):
    return ["-f", offline.file(as_list(items)), "--policy", offline.file(rules), "--at", timestamp(NOW)]


def explained(offline, items, *rules, **keys):
    flags = about(offline, items, policy(*rules, **keys))
    return " ".join(squeezed(offline.call("explain", "pod", *flags, env={"COLUMNS": "200"}).stdout))


def test_it_says_what_each_expression_answered(offline):
    expressions = "1 > 2", "2 > 1", "object.metadata.labels.team == 'a'"
    bodies = FINISHED, {"live": {"age": "1h"}}, FINISHED
    text = explained(
        offline, family(), *({"when": e} | body for e, body in zip(expressions, bodies, strict=True))
    )
    assert "rule-0 skips `when` is false" in text
    assert "rule-1 skips `when` is true; it has finished" in text
    assert 'rule-2 holds `when` has no answer for it: Key not found in map : "labels"' in text
    assert "Mend `when` in rule rule-2" in text


def test_it_says_when_the_next_window_opens(offline):
    schedule = {"cron": "0 22 * * *", "for": "2h", "timeZone": "Europe/Berlin"}
    text = explained(offline, family(), {"finished": {"after": 0}, "schedule": schedule})
    assert "will be deleted in 13h" in text
    assert 'Window "0 22 * * *" in Europe/Berlin, for 2h; the next opens 2027-01-15T21:00:00Z' in text


def test_it_says_where_a_setting_came_from_and_which_is_not_looked_for(offline):
    members = family(deployment={TTL: "3d"}, namespace={KEEP: "true"})
    text = explained(offline, members, FINISHED, overrides={"from": ["owner"], "maxTTL": "2d"})
    assert f"with a {TTL} label on its owner Deployment/web, cut to 2d (`maxTTL`)" in text
    assert f"Ignored its namespace default has {KEEP}, but `overrides.from` lacks `namespace`" in text
    assert f"Ignored its owner Deployment/web has {TTL}, but" in explained(offline, members, FINISHED)
    assert f"Why its namespace default has {KEEP}" in explained(
        offline, members, FINISHED, overrides={"from": ALL}
    )


def test_it_names_an_owner_that_is_not_read(offline):
    replica_set = owner("apps/v1", "ReplicaSet", owner=owner("argoproj.io/v1alpha1", "Rollout", "web"))
    members = [pod(phase="Failed", owner=replica_set), replica_set]
    text = explained(offline, members, FINISHED, overrides={"from": ["owner"]})
    assert "Ignored its owner Rollout/web is not read, as its kind is not in `owners`" in text


def test_a_comparison_asks_each_policys_own_expression(offline):
    old, new = (
        policy(FINISHED | {"when": f"object.metadata.name in {names}"}) for names in (["a", "b"], ["b", "c"])
    )
    pods = [pod(name, phase="Failed") for name in "abc"]
    found = offline.plan(*about(offline, pods, new), "--against", offline.file(old))
    assert [each["change"] for each in found["pods"]] == ["newly-spared", None, "newly-removed"]
