import pytest

from policies.base.causes import Cause
from policies.decision.pacing import after_eviction, workload_of
from policies.spec.verdict import Action
from policies.spec.writes import EVICT, MARK, UNMARK
from policies.store.view import View
from tests.decisions.world import (
    DAY,
    HOUR,
    NOW,
    REPLICA_SET,
    World,
    key_of,
    marked,
    owner,
    pod,
    policy,
    stored,
    verdict,
)
from tests.support import objects

LOOP = {"states": ["CrashLoopBackOff"], "restarts": 20}
OLD = {"live": {"age": "1d"}}


def looping(name="pod", **keys):
    return pod(name, waiting="CrashLoopBackOff", restarts=20, **keys)


def with_status(manifest, **status):
    return manifest | {"status": manifest["status"] | status}


def init(state, restarts=0):
    return with_status(
        pod(phase="Pending"), initContainerStatuses=[{"state": state, "restartCount": restarts}]
    )


INIT_LOOP = init({"waiting": {"reason": "CrashLoopBackOff"}}, 20)
INIT_DONE = init({"terminated": {"reason": "Completed", "exitCode": 0}})
DEBUGGED = with_status(
    pod(), ephemeralContainerStatuses=[{"state": {"terminated": {"reason": "Error", "exitCode": 1}}}]
)
UNSCHEDULABLE = with_status(
    pod(phase="Pending", node=None),
    conditions=[
        {
            "type": "PodScheduled",
            "status": "False",
            "reason": "Unschedulable",
            "lastTransitionTime": objects.timestamp(NOW - HOUR),
        }
    ],
)
NODES = stored(objects.node("node-1")), stored(objects.node("down", ready=False))


@pytest.mark.parametrize(
    ("conditions", "manifest", "claims"),
    [
        (LOOP, looping(), True),
        (LOOP, pod(restarts=20), False),
        (LOOP, pod(waiting="CrashLoopBackOff", restarts=19), False),
        (LOOP, INIT_LOOP, True),
        (LOOP | {"initContainers": False}, INIT_LOOP, False),
        ({"restarts": 20}, pod(restarts=20), True),
        ({"restarts": 20}, pod(phase="Failed", restarts=20), False),
        ({"states": ["Completed"]}, INIT_DONE, False),
        ({"exitCodes": [0]}, INIT_DONE, False),
        ({"exitCodes": [2]}, init({"terminated": {"exitCode": 2}}), True),
        ({"states": ["Error"]}, DEBUGGED, False),
        ({"states": ["Error"], "ephemeralContainers": True}, DEBUGGED, True),
        ({"states": ["Pending", "ErrImagePull"]}, pod(phase="Pending"), True),
        ({"phases": ["Pending"]}, pod(), False),
        ({"reasons": ["Anything"]}, pod(waiting="Anything"), True),
        ({"reasons": ["Anything"]}, pod(reason="Anything"), True),
        ({"age": "30d"}, pod(), True),
        ({"age": "31d"}, pod(), False),
        ({"scheduled": False}, UNSCHEDULABLE, True),
        ({"scheduled": False}, pod(), False),
        (
            {"scheduled": False},
            pod(phase="Pending", node=None, spec={"schedulingGates": [{"name": "queue"}]}),
            False,
        ),
        (
            {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "for": "1h"}]},
            UNSCHEDULABLE,
            True,
        ),
        (
            {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "for": "61m"}]},
            UNSCHEDULABLE,
            False,
        ),
        ({"conditions": [{"type": "PodScheduled", "status": "False"}]}, looping(), False),
        ({"nodeReady": False}, pod(node="down"), True),
        ({"nodeReady": False}, pod(), False),
        ({"nodeReady": False}, pod(node="unheard-of"), False),
        ({"nodeReady": False}, UNSCHEDULABLE, False),
    ],
)
def test_conditions(conditions, manifest, claims):
    assert (verdict(manifest, policy({"live": conditions}), *NODES).action is Action.EVICT) == claims


@pytest.mark.parametrize(
    ("conditions", "again"),
    [({"age": "31d"}, NOW + DAY), ({"conditions": [{"type": "PodScheduled", "for": "3h"}]}, NOW + 2 * HOUR)],
)
def test_a_condition_that_time_will_meet_says_when(conditions, again):
    assert verdict(UNSCHEDULABLE, policy({"live": conditions})).again == again


def volume(**source):
    return {"spec": {"volumes": [{"name": "data", **source}]}}


CLAIM = volume(persistentVolumeClaim={"claimName": "owner"})
FAST = owner("v1", "PersistentVolumeClaim", spec={"storageClassName": "fast"})
EPHEMERAL = volume(ephemeral={"volumeClaimTemplate": {}})
GENERATED = owner("v1", "PersistentVolumeClaim", "pod-data", spec={"storageClassName": "fast"})
PVC_ALONE = {"protect": ["pvc"], "unprotect": ["localStorage"]}
CLASS = stored(objects.manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000))
JOB = owner("batch/v1", "Job")


def budget(selector):
    return owner("policy/v1", "PodDisruptionBudget", spec={"selector": selector})


@pytest.mark.parametrize(
    ("rule", "keys", "others", "protected"),
    [
        ({}, {"spec": {"priority": 2_000_000_000}}, [], True),
        ({}, {"spec": {"priority": 1_999_999_999}}, [], False),
        ({"unprotect": ["critical"]}, {"spec": {"priority": 2_000_000_000}}, [], False),
        ({}, {"owner": owner("apps/v1", "DaemonSet")}, [], True),
        ({}, {"owner": owner("apps/v1", "StatefulSet")}, [], False),
        ({"protect": ["statefulSet"]}, {"owner": owner("apps/v1", "StatefulSet")}, [], True),
        ({}, volume(emptyDir={}), [], True),
        ({}, volume(hostPath={"path": "/"}), [], True),
        ({}, EPHEMERAL, [], True),
        ({"unprotect": ["localStorage"]}, EPHEMERAL, [], False),
        (PVC_ALONE, EPHEMERAL, [], True),
        (PVC_ALONE | {"storageClasses": ["fast"]}, EPHEMERAL, [GENERATED], True),
        (PVC_ALONE | {"storageClasses": ["slow"]}, EPHEMERAL, [GENERATED], False),
        ({}, volume(configMap={"name": "x"}), [], False),
        ({}, {"owner": None}, [], True),
        ({}, {"owner": None, "labels": {"airflow-worker": "1"}}, [], True),
        ({}, {"owner": JOB}, [JOB], True),
        ({"unprotect": ["activeOwner"]}, {"owner": JOB}, [JOB], False),
        ({}, {"owner": owner("example.com/v1", "Build")}, [], True),
        ({}, CLAIM, [], False),
        ({"protect": ["pvc"]}, CLAIM, [], True),
        ({"protect": ["pvc"], "storageClasses": ["fast"]}, CLAIM, [FAST], True),
        ({"protect": ["pvc"], "storageClasses": ["slow"]}, CLAIM, [FAST], False),
        ({"protect": ["pvc"], "storageClasses": ["slow"]}, CLAIM, [], True),
        ({"protect": ["withoutPDB"]}, {}, [], True),
        ({"protect": ["withoutPDB"]}, {}, [budget({})], False),
        ({"protect": ["withoutPDB"]}, {}, [budget(None)], True),
        ({"protect": ["withoutPDB"]}, {}, [budget({"matchLabels": {"app": "other"}})], True),
        ({"protect": ["resourceClaims"]}, {"spec": {"resourceClaims": [{"name": "gpu"}]}}, [], True),
        ({"priorityThreshold": 1000}, {"spec": {"priority": 1000}}, [], True),
        ({"priorityThreshold": "high"}, {"spec": {"priority": 1000}}, [CLASS], True),
        ({"priorityThreshold": "high"}, {"spec": {"priority": 999}}, [CLASS], False),
        ({"priorityThreshold": "missing"}, {}, [], True),
        ({"minPodAge": "2h"}, {}, [], True),
        ({"minPodAge": "1h"}, {}, [], False),
        ({"minReplicas": 2}, {}, [], True),
        ({"minReplicas": 2}, {}, [pod("sibling")], False),
        ({"minReplicas": 2}, {}, [pod("sibling", phase="Failed")], True),
        ({"minReplicas": 2}, {}, [pod("sibling", namespace="other")], True),
        (
            {"minReplicas": 2},
            {},
            [pod("sibling", owner=objects.owner_ref(REPLICA_SET, controller=False))],
            True,
        ),
    ],
)
def test_protections(rule, keys, others, protected):
    assert (
        verdict(looping(**keys), policy({"live": LOOP} | rule), *others).action is Action.KEEP
    ) == protected


PATIENT = policy({"live": LOOP | {"after": "30m"}})


def test_the_clock_survives_a_flicker_but_evicts_only_during_a_match():
    since = NOW - HOUR
    lapse = verdict(marked(pod(restarts=21), since), PATIENT)
    assert (lapse.action, lapse.write, lapse.mark.since, lapse.mark.lapsed) == (
        Action.KEEP,
        MARK,
        since,
        NOW,
    )
    waiting = verdict(marked(pod(restarts=21), since, lapsed=NOW - 599), PATIENT)
    assert (waiting.write, waiting.again) == (None, NOW + 1)
    assert verdict(marked(looping(), since, lapsed=NOW - 599), PATIENT).write is EVICT


def test_a_match_before_the_due_time_clears_the_lapse():
    found = verdict(marked(looping(), NOW - 60, lapsed=NOW - 5, delete_after=NOW + 1740), PATIENT)
    assert (found.write, found.mark.since, found.mark.lapsed) == (MARK, NOW - 60, None)


def test_ten_minutes_without_a_match_end_the_clock():
    assert verdict(marked(pod(restarts=21), NOW - HOUR, lapsed=NOW - 600), PATIENT).write is UNMARK
    assert verdict(marked(looping(), NOW - HOUR, lapsed=NOW - 600), PATIENT).due == NOW + 1800


def test_a_steady_run_that_nobody_watched_ends_the_clock():
    manifest = marked(looping(), NOW - DAY)
    run = {"startedAt": objects.timestamp(NOW - 20 * HOUR), "finishedAt": objects.timestamp(NOW - 60)}
    manifest["status"]["containerStatuses"][0]["lastState"] = {"terminated": run}
    assert verdict(manifest, PATIENT).due == NOW + 1800


def test_a_later_rule_does_not_take_the_label_during_a_flicker():
    rules = policy({"live": LOOP | {"after": "30m"}}, {"live": {"age": "1d", "after": "1h"}})
    assert verdict(marked(pod(restarts=21), NOW - 60), rules).mark.since == NOW - 60


class Replicas:
    def __init__(self, parent, build, rule):
        self.parent, self.rules = parent, policy(rule, labelOverdue=False, owners=[CLONE_SETS])
        self.pods = [build(f"pod-{n}", owner=parent) for n in range(3)]
        self.world = World(parent, *self.pods)

    def decide(self, manifest, now=NOW):
        return self.world.decide(manifest, self.rules, now)

    def evict(self, manifest, now=NOW):
        assert self.decide(manifest, now).write is EVICT
        cluster = self.world.cluster
        record = cluster.pods.records[key_of(manifest)]
        cluster.evictions[workload_of(record)] = after_eviction(
            record, workload_of(record), View(cluster), now
        )


CLONE_SETS = {"group": "apps.kruise.io", "kind": "CloneSet", "doneWhen": "always"}


@pytest.mark.parametrize("kind", [("apps/v1", "ReplicaSet"), ("apps.kruise.io/v1alpha1", "CloneSet")])
def test_ready_pods_go_one_at_a_time(kind):
    replicas = Replicas(owner(*kind, spec={"replicas": 3}), pod, OLD)
    first, second, _ = replicas.pods
    replicas.evict(first)
    assert replicas.decide(second).cause is Cause.PACING, "the eviction has not shown yet"
    replicas.world.drop(first)
    assert replicas.decide(second, NOW + HOUR).cause is Cause.PACING, "no replacement"
    replicas.world.put(pod("new", owner=replicas.parent, phase="Pending", created=NOW))
    assert replicas.decide(second).cause is Cause.PACING, "the replacement is not Ready"
    replicas.world.put(pod("new", owner=replicas.parent, created=NOW))
    assert replicas.decide(second).write is EVICT


@pytest.mark.parametrize(
    ("kind", "label"),
    [
        (("apps/v1", "StatefulSet"), "leaderworkerset.sigs.k8s.io/name"),
        (("grove.io/v1alpha1", "PodClique"), "app.kubernetes.io/part-of"),
    ],
)
def test_the_groups_of_one_set_take_turns(kind, label):
    groups = [owner(*kind, f"group-{n}", spec={"replicas": 1}) for n in range(3)]
    first, second = (pod(f"pod-{n}", owner=groups[n], labels={label: "llm"}) for n in range(2))
    stranger = pod("stranger", owner=groups[2], labels={label: "other"})
    replicas = Replicas(owner("apps/v1", "ReplicaSet"), pod, OLD)
    world = replicas.world = World(*groups, first, second, stranger)
    replicas.evict(first)
    assert (replicas.decide(second).cause, replicas.decide(stranger).write) == (Cause.PACING, EVICT)
    leaving = stored(first, deletionTimestamp=objects.timestamp(NOW))
    assert World(*groups, leaving).decide(second, replicas.rules).cause is Cause.PACING, "after a restart"
    world.drop(first)
    assert replicas.decide(second, NOW + HOUR).cause is Cause.PACING, "no replacement"
    world.put(pod("pod-0", owner=groups[0], labels={label: "llm"}, ready=False, created=NOW))
    assert replicas.decide(second).cause is Cause.PACING, "the replacement is not Ready"
    world.put(pod("pod-0", owner=groups[0], labels={label: "llm"}, created=NOW))
    assert replicas.decide(second).write is EVICT


def test_a_replicas_turn_is_decided_without_reading_each_sibling():
    class Counting(dict):
        reads = 0

        def __getitem__(self, key):
            self.reads += 1
            return super().__getitem__(key)

    replicas = Replicas(owner("apps/v1", "ReplicaSet", spec={"replicas": 3}), pod, OLD)
    for number in range(100):
        replicas.world.put(pod(f"more-{number}", owner=replicas.parent))
    first, second, _ = replicas.pods
    replicas.evict(first)
    records = replicas.world.cluster.pods.records = Counting(replicas.world.cluster.pods.records)
    assert replicas.decide(second).cause is Cause.PACING
    assert records.reads < 5


def test_pacing_needs_no_memory_for_an_owner_that_counts_its_pods():
    short = Replicas(owner("apps/v1", "ReplicaSet", spec={"replicas": 4}), pod, OLD)
    assert short.decide(short.pods[0]).cause is Cause.PACING


def test_evicting_that_does_not_help_backs_off_from_a_minute_to_six_hours():
    replicas = Replicas(owner("apps/v1", "ReplicaSet", spec={"replicas": 3}), looping, {"live": LOOP})
    for original in replicas.pods:
        replicas.evict(original)
        replicas.world.drop(original)
    now, waits = NOW, []
    for number in range(11):
        replacement = marked(looping(f"new-{number}", owner=replicas.parent), now)
        held = replicas.decide(replacement, now)
        assert held.cause is Cause.EVICTING_DOES_NOT_HELP
        waits.append(held.again - now)
        now = held.again
        replicas.evict(replacement, now)
        replicas.world.drop(replacement)
    assert waits == [60 * 2**n for n in range(9)] + [6 * HOUR] * 2
