import pytest

from policies.records.workflow import COMPLETED
from policies.spec.verdict import Action
from policies.store.ranking import Ranking
from tests.decisions.world import DAY, NOW, REPLICA_SET, World, owner, pod, policy, stored
from tests.support import objects


def aged(count, **keys):
    """Oldest first."""
    return [pod(f"pod-{n}", phase="Failed", created=NOW - DAY + n, **keys) for n in range(count)]


def fates(pods, retention, *others):
    world, rules = World(*pods, *others), policy({"unprotect": ["bare"], "finished": retention})
    found = [world.decide(manifest, rules) for manifest in pods]
    return "".join("k" if v.action is Action.KEEP else "x" if v.due <= NOW else "w" for v in found)


@pytest.mark.parametrize(
    ("retention", "expected"),
    [
        ({"after": 0, "keepLast": 2}, "xxxkk"),
        ({"after": 0, "keepLast": 9}, "kkkkk"),
        ({"after": 0, "keepLast": 0}, "xxxxx"),
        ({"after": "1w", "keepAtMost": 2}, "xxxww"),
        ({"after": "1w", "keepAtMost": 0}, "xxxxx"),
        ({"after": "1w", "keepLast": 1, "keepAtMost": 3}, "xxwwk"),
        ({"after": 0, "keepAtMost": 2}, "xxxxx"),
    ],
)
def test_the_newest_stay(retention, expected):
    assert fates(aged(5), retention) == expected


def test_pods_with_a_copied_reference_in_another_namespace_take_no_place():
    copies = [pod(f"copy-{n}", namespace="other", phase="Failed", created=NOW) for n in range(2)]
    assert fates(aged(3), {"after": 0, "keepLast": 2}, *copies) == "xkk"


def test_bare_pods_are_never_counted_together():
    assert fates(aged(3, owner=None), {"after": "1w", "keepAtMost": 1}) == "www"


def test_each_owner_counts_apart_but_a_cron_jobs_pods_count_together():
    def runs(parent):
        jobs = [owner("batch/v1", "Job", f"run-{n}", owner=parent) for n in range(3)]
        pods = [aged(3, owner=job)[n] for n, job in enumerate(jobs)]
        return fates(pods, {"after": 0, "keepLast": 1}, *jobs)

    assert runs(None) == "kkk"
    assert runs(owner("batch/v1", "CronJob")) == "xxk"


@pytest.mark.parametrize(
    "newest",
    [
        pod("new", created=NOW),
        pod("new", created=NOW, phase="Succeeded"),
        pod("new", created=NOW, phase="Failed", labels={"podsweep.io/keep": "true"}),
        stored(pod("new", created=NOW, phase="Failed"), deletionTimestamp=objects.timestamp(NOW)),
    ],
    ids=["running", "unmatched", "kept", "terminating"],
)
def test_only_pods_that_the_rule_could_claim_take_a_place(newest):
    assert fates(aged(2), {"phases": ["Failed"], "after": 0, "keepLast": 1}, newest) == "xk"


def test_a_drain_ranks_once(monkeypatch):
    refills, refill = [], Ranking.refill
    monkeypatch.setattr(Ranking, "refill", lambda self: refills.append(1) or refill(self))
    pods, rules = aged(300), policy({"finished": {"after": "1w", "keepAtMost": 10}})
    world = World(REPLICA_SET, *pods)
    for manifest in reversed(pods):
        if world.decide(manifest, rules).due <= NOW:
            world.drop(manifest)
    assert (len(world.cluster.pods.records), len(refills)) == (10, 1)


@pytest.mark.parametrize(
    ("earlier", "holder"),
    [
        ({}, "pod-1"),
        ({"namespaceSelector": {"matchLabels": {"tier": "dev"}}}, "pod-1"),
        ({"namespaceSelector": {"matchLabels": {"tier": "prod"}}}, "new"),
        ({"dryRun": True}, "new"),
    ],
)
def test_a_pod_that_an_earlier_rule_deletes_takes_no_place(earlier, holder):
    pods = [*aged(2), pod("new", created=NOW, phase="Failed", reason="Evicted")]
    world = World(stored(objects.namespace("default", labels={"tier": "dev"})), *pods)
    rules = policy(
        earlier | {"finished": {"reasons": ["Evicted"], "after": 0}},
        {"finished": {"after": 0, "keepLast": 1}},
    )
    assert [p["metadata"]["name"] for p in pods if world.decide(p, rules).action is Action.KEEP] == [holder]


def test_a_pod_that_pod_gc_deletes_takes_no_place():
    flow = stored(objects.workflow("flow", phase="Failed", strategy="OnPodSuccess", ended=NOW - DAY))
    failed = stored(
        objects.workflow_pod(flow, "failed", phase="Failed", labels={COMPLETED: "true"}), NOW - DAY
    )
    world = World(flow, stored(objects.workflow_pod(flow, "newer"), NOW))
    found = world.decide(failed, policy({"argo": {}}, {"finished": {"after": 0, "keepLast": 1}}))
    assert (found.rule, found.action) == ("rule-1", Action.KEEP)


def runs(*labels, **keys):
    """Oldest first, each with an owner of its own."""
    keys |= {"phase": "Failed"}
    return [
        pod(
            f"run-{n}",
            created=NOW - DAY + n,
            labels=each,
            **{"owner": owner("apps/v1", "ReplicaSet", f"o{n}")} | keys,
        )
        for n, each in enumerate(labels)
    ]


A, B = {"pipeline": "a"}, {"pipeline": "b"}
LAST_OF_EACH = {"after": 0, "keepLast": 1, "groupBy": ["pipeline"]}


@pytest.mark.parametrize(
    ("pods", "retention", "expected"),
    [
        (runs(A, B, A, B), LAST_OF_EACH, "xxkk"),
        (runs(A, A, A, owner=None), LAST_OF_EACH, "xxk"),
        (runs(A, A, A), {"after": "1w", "keepAtMost": 2, "groupBy": ["pipeline"]}, "xww"),
        (runs({}, {}, A), LAST_OF_EACH, "kkk"),
        (runs({}, {}, A, owner=REPLICA_SET), LAST_OF_EACH, "xkk"),
        (
            runs(A, A, A | {"os": "x"}, A | {"os": "x"}),
            LAST_OF_EACH | {"groupBy": ["pipeline", "os"]},
            "kkxk",
        ),
    ],
    ids=["across owners", "bare", "at most", "unlabelled", "in one group only", "every key"],
)
def test_pods_with_the_same_values_count_together_and_others_by_owner(pods, retention, expected):
    assert fates(pods, retention) == expected


def test_a_group_ends_at_its_namespace():
    assert (
        fates(runs(A, A), LAST_OF_EACH, pod("new", namespace="x", phase="Failed", labels=A, created=NOW))
        == "xk"
    )


def test_a_pod_that_leaves_its_group_gives_its_place_back():
    old, new = runs(A, A)
    world, rules = World(old, new), policy({"finished": LAST_OF_EACH})
    assert world.decide(old, rules).action is Action.DELETE
    reads = set(world.view.reads)
    assert not reads.isdisjoint(world.put(new | {"metadata": new["metadata"] | {"labels": B}}))
    assert world.decide(old, rules).action is Action.KEEP


def test_a_bare_pod_that_an_earlier_rule_spares_takes_its_place():
    pods = runs(A, A, owner=None)
    world = World(*pods)
    rules = policy({"finished": {"after": 0}}, {"finished": LAST_OF_EACH, "unprotect": ["bare"]})
    assert [world.decide(each, rules).action for each in pods] == [Action.DELETE, Action.KEEP]
