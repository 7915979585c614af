"""What converted policies do to pods."""

import pytest

from policies.spec.limits import Allowance
from policies.spec.verdict import Action
from tests.decisions.world import HOUR, NOW, owner, pod, stored, verdict
from tests.descheduler.samples import converted, noted, written
from tests.support import objects

NODES = [
    stored(objects.node("node-1", labels={"zone": "a"})),
    stored(objects.node("node-2", labels={"zone": "b"})),
    stored(objects.node("down", ready=False)),
]
JOB, DEPLOYMENT = owner("batch/v1", "Job"), owner("apps/v1", "Deployment")
EVICT = "descheduler.alpha.kubernetes.io/evict"
CRITICAL = {"priority": 2_000_000_000}
FAILED = {"phase": "Failed"}
OLD = {"maxPodLifeTimeSeconds": 60}

TYPICAL = """\
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: default
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections: {defaultDisabled: [PodsWithLocalStorage], extraEnabled: null}
      - name: RemoveFailedPods
        args:
          reasons: [Evicted, Shutdown, NodeLost, NodeAffinity, UnexpectedAdmissionError, Preempting]
          excludeOwnerKinds: [Job]
          minPodLifetimeSeconds: 120
      - {name: RemovePodsHavingTooManyRestarts, args: {podRestartThreshold: 20}}
      - {name: RemoveDuplicates}
      - {name: RemovePodsViolatingNodeTaints}
      - {name: RemovePodsViolatingInterPodAntiAffinity}
      - {name: LowNodeUtilization, args: {thresholds: {cpu: 20}, targetThresholds: {cpu: 50}}}
    plugins:
      balance: {enabled: [RemoveDuplicates, LowNodeUtilization]}
      deschedule:
        enabled:
          - RemoveFailedPods
          - RemovePodsHavingTooManyRestarts
          - RemovePodsViolatingNodeTaints
          - RemovePodsViolatingInterPodAntiAffinity
"""


def decided(conversion, **traits):
    return verdict(pod(**traits), conversion.policy, JOB, DEPLOYMENT, *NODES)


def goes(conversion, **traits):
    answer = decided(conversion, **traits)
    return answer.action in (Action.DELETE, Action.EVICT) and answer.due <= NOW


def old_pods(evictor=None, plugin=None, **keys):
    return converted(
        written({"PodLifeTime": OLD | (plugin or {}), "DefaultEvictor": evictor}, **keys), annotated=True
    )


def test_an_evicted_critical_pod_goes_and_a_crash_looping_one_stays():
    conversion = converted(TYPICAL)
    evicted, looping = (
        {"phase": "Failed", "reason": "Evicted"},
        {"waiting": "CrashLoopBackOff", "restarts": 20},
    )
    assert goes(conversion, spec=CRITICAL, **evicted)
    assert noted(conversion, "Removes more", "priority no longer protects a finished pod")
    assert not goes(conversion, spec=CRITICAL, **looping)
    assert goes(conversion, **looping)
    assert not goes(conversion, owner=JOB, **evicted)
    assert not goes(conversion, created=NOW - 119, **evicted)
    assert goes(conversion, created=NOW - 120, **evicted)
    skipped = [note.split("'")[1] for note in conversion.notes if note.startswith("Skipped")]
    assert skipped == [
        "RemovePodsViolatingNodeTaints",
        "RemovePodsViolatingInterPodAntiAffinity",
        "RemoveDuplicates",
        "LowNodeUtilization",
    ]


@pytest.mark.parametrize(
    ("evictor", "traits", "removed"),
    [
        ({}, {}, True),
        ({}, {"created": NOW - 60.0}, False),
        ({}, {"created": NOW - 61.0}, True),
        ({}, {"phase": "Succeeded"}, True),
        ({}, {"owner": JOB}, True),
        ({}, {"node": "down"}, False),
        ({}, {"node": None, "phase": "Pending"}, False),
        ({}, {"owner": None, **FAILED}, False),
        ({}, {"owner": None, "labels": {"airflow-worker": "1"}}, False),
        ({"evictFailedBarePods": True}, {"owner": None, **FAILED}, True),
        ({"evictFailedBarePods": True}, {"owner": None, "phase": "Succeeded"}, False),
        ({"evictFailedBarePods": True}, {"owner": None}, False),
        ({}, {"spec": {"volumes": [{"emptyDir": {}}]}, **FAILED}, False),
        ({"evictLocalStoragePods": True}, {"spec": {"volumes": [{"emptyDir": {}}]}}, True),
        ({"ignorePvcPods": True}, {"spec": {"volumes": [{"persistentVolumeClaim": {}}]}}, False),
        ({"priorityThreshold": {"value": 0}}, {"spec": {"priority": 0}}, False),
        ({"priorityThreshold": {"value": 0}}, {"spec": {"priority": 0}, **FAILED}, True),
        ({"priorityThreshold": {"value": 0}, "evictSystemCriticalPods": True}, {"spec": CRITICAL}, True),
        ({"priorityThreshold": {"name": "missing"}}, {}, False),
        ({"priorityThreshold": {"name": "noSuchName"}}, {}, False),
        ({"minReplicas": 2}, {}, False),
        ({"minPodAge": "2h"}, {"ended": NOW - HOUR}, False),
        ({"minPodAge": "30m"}, {"ended": NOW - HOUR}, True),
        ({"nodeFit": True}, {}, False),
        ({"nodeFit": True}, {"annotations": {EVICT: "true"}}, False),
        ({"nodeFit": True}, FAILED, True),
        ({"noEvictionPolicy": "Mandatory"}, {"annotations": {EVICT[:-5] + "prefer-no-eviction": ""}}, False),
        ({}, {"spec": CRITICAL, "annotations": {EVICT: "true"}}, True),
        ({}, {"spec": CRITICAL, "annotations": {EVICT: "false"}}, False),
        ({"labelSelector": {"matchLabels": {"a": "b"}}}, {"annotations": {EVICT: ""}}, True),
    ],
)
def test_the_evictor_spares_the_same_pods(evictor, traits, removed):
    assert goes(old_pods(evictor), **traits) is removed


@pytest.mark.parametrize(
    ("storage_class", "removed"), [("fast", False), ("slow", True), ("", False), (None, False)]
)
def test_a_claim_protects_unless_it_is_of_another_class(storage_class, removed):
    config = {"PodsWithPVC": {"protectedStorageClasses": [{"name": "fast"}]}}
    conversion = old_pods({"podProtections": {"extraEnabled": ["PodsWithPVC"], "config": config}})
    claim = owner("v1", "PersistentVolumeClaim", "data", spec={"storageClassName": storage_class})
    mounting = pod(spec={"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]})
    assert (verdict(mounting, conversion.policy, claim, *NODES).action is Action.EVICT) is removed


def test_failed_pods_get_an_hour_by_default():
    conversion = converted(written({"RemoveFailedPods": None}))
    assert [goes(conversion, created=NOW - age, **FAILED) for age in (3599, 3600)] == [False, True]


def test_a_pod_that_one_profile_protects_goes_under_another():
    profiles = [
        {"PodLifeTime": OLD, "DefaultEvictor": {"evictSystemCriticalPods": on}} for on in (False, True)
    ]
    assert goes(converted(written(*profiles)), spec=CRITICAL)


def test_both_selectors_must_match():
    conversion = old_pods(*({"labelSelector": {"matchLabels": {key: "1"}}} for key in "ab"))
    assert [goes(conversion, labels=dict.fromkeys(keys, "1")) for keys in ("a", "b", "ab")] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    "plugin",
    [
        {"namespaces": {"include": ["def*"]}},
        {"ownerKinds": {"include": ["Deployment"]}},
        {"conditions": [{"status": "true"}]},
    ],
)
def test_a_filter_that_matched_nothing_is_not_just_dropped(plugin):
    conversion = old_pods(plugin=plugin)
    assert conversion.policy.rules == ()
    assert noted(conversion, "Skipped", f"`{next(iter(plugin))}`")


@pytest.mark.parametrize("phase", ["Running", "Failed"])
def test_an_excluded_deployment_spares_only_the_pods_that_it_owns_directly(phase):
    conversion = old_pods(plugin={"ownerKinds": {"exclude": ["Deployment"]}})
    assert goes(conversion, phase=phase)
    assert not goes(conversion, phase=phase, owner=DEPLOYMENT)
    assert noted(conversion, "'Deployment' is left out")


@pytest.mark.parametrize(
    ("key", "name"),
    [("ownerKinds", "job"), ("ownerKinds", "Job "), ("namespaces", "Default"), ("namespaces", "default,b")],
)
def test_a_misspelt_exclusion_makes_a_dry_run(key, name):
    conversion = old_pods(plugin={key: {"exclude": [name]}})
    assert {rule.dry_run for rule in conversion.policy.rules} == {True}
    assert noted(conversion, "Dry run", repr(name))


def test_the_node_selector_limits_victims_or_makes_a_dry_run():
    assert [goes(old_pods(nodeSelector="zone=a"), node=node) for node in ("node-1", "node-2")] == [
        True,
        False,
    ]
    assert {rule.dry_run for rule in old_pods(nodeSelector="cores>4").policy.rules} == {True}


@pytest.mark.parametrize(
    ("args", "wait"),
    [
        ({"states": ["Pending"]}, 300),
        ({"conditions": [{"type": "Ready", "status": "False"}]}, 300),
        ({"states": ["Pending"], **OLD}, 0),
        ({"states": ["ImagePullBackOff"]}, 0),
    ],
)
def test_a_pod_that_may_just_be_starting_gets_a_cycle(args, wait):
    conversion = converted(written({"PodLifeTime": args}))
    assert decided(conversion, phase="Pending", waiting="ImagePullBackOff").due == NOW + wait


def test_limits_and_the_grace_period_carry_over():
    conversion = old_pods(maxNoOfPodsToEvictPerNode=0, maxNoOfPodsToEvictPerNamespace=4, gracePeriodSeconds=7)
    limits = conversion.policy.limits
    assert limits.window == 300
    assert limits.deletions == Allowance(per_namespace=4, per_node=0)
    assert limits.evictions == Allowance(total=150, per_namespace=4, per_node=0)
    assert noted(conversion, "each get the whole allowance")
    assert decided(conversion).grace == 7
    assert old_pods(maxNoOfPodsToEvictTotal=0).policy.limits.evictions.total == 0
