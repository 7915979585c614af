"""podsweep and a real descheduler, on the same pods under the same policies. Use -s to see the counts."""

import os
import time
from collections import Counter
from contextlib import contextmanager

import pytest
import yaml

from policies.formats.descheduler.convert import convert
from policies.formats.errors import PolicyError
from tests.descheduler.generator import generated, policy
from tests.operators.descheduler import differences
from tests.operators.descheduler.pods import population
from tests.operators.descheduler.rig import Rig
from tests.support.plane import ControlPlane

PODS = population(seed=1, size=400)
SEEDS = range(40)
# descheduler reads the real clock, so it has this long before the young pods reach the old ones' age.
GAP = 30


@contextmanager
def rig_on_a_new_plane():
    program = os.environ.get("PODSWEEP_DESCHEDULER", "")
    if not os.access(program, os.X_OK):
        pytest.fail("set PODSWEEP_DESCHEDULER to the path of a descheduler 0.36 binary", pytrace=False)
    with ControlPlane(audit=True) as plane:
        yield Rig(plane, program, PODS)


def siblings(pod):
    return [other for other in PODS if pod.owner and other.owner == pod.owner and other is not pod]


class Comparison:
    """descheduler's victims under one policy, and from them those that podsweep must have."""

    def __init__(self, rig, profiles, keys):
        self.profiles, self.keys = profiles, keys
        self.policy = policy(*profiles, **keys)
        self.theirs = rig.descheduler(self.policy)
        references = {True: differences.for_finished_pods, False: differences.for_live_pods}
        self.reference = {}
        for finished, change in references.items():
            changed_profiles, changed_keys = change(profiles, keys)
            changed = policy(*changed_profiles, **changed_keys)
            self.reference[finished] = self.theirs if changed == self.policy else rig.descheduler(changed)

    def outcome(self, pod, removed, excuse=None):
        reference = self.reference[pod.finished]
        expected = (pod.twin or pod.name) in reference and not differences.always_stays(pod)
        theirs = pod.name in self.theirs
        if removed and not expected:
            return "WRONGLY REMOVED"
        if expected and not removed:
            why = differences.may_stay(pod, siblings(pod), self.profiles) or excuse
            return ("fewer: " + why if theirs else "same: kept") if why else "WRONGLY KEPT"
        if removed == theirs:
            return "same: removed" if removed else "same: kept"
        if removed:
            why = differences.gain(pod, self.profiles, self.keys)
            return f"more: {why}" if why else "WRONGLY REMOVED"
        why = differences.loss(pod, pod.name in reference)
        return f"fewer: {why}" if why else "WRONGLY KEPT"


def faults(outcomes):
    return [
        (outcome, pod) for pod, outcome in zip(PODS, outcomes, strict=True) if outcome.startswith("WRONG")
    ]


def assert_no_faults(outcomes, seed, policy):
    if found := faults(outcomes):
        shown = "\n".join(f"{outcome}: {pod}" for outcome, pod in found[:5])
        pytest.fail(f"{len(found)} pods under policy {seed}, {policy}:\n{shown}")


def report(title, counts):
    print(f"\n{title}", *(f"{count:7} {outcome}" for outcome, count in sorted(counts.items())), sep="\n")


class TestPlans:
    @pytest.fixture(scope="class")
    @classmethod
    def rig(cls):
        with rig_on_a_new_plane() as rig:
            rig.fill(GAP)
            yield rig

    @pytest.mark.timeout(1800)
    def test_victims_are_the_same_but_for_the_listed_differences(self, rig):
        counts, with_victims = Counter(), 0
        for seed in SEEDS:
            now = int(time.time())
            comparison = Comparison(rig, *generated(seed, middle_age=now - int(rig.between) - 2))
            assert time.time() < now + GAP - 4, "descheduler was too slow for the ages to be compared"
            due = rig.plan(comparison.policy, at=now)
            outcomes = [comparison.outcome(pod, pod.name in due) for pod in PODS]
            text = yaml.safe_dump(comparison.policy)
            assert_no_faults(outcomes, seed, comparison.policy)

            later = [pod for pod in PODS if due.get(pod.name) is False]
            assert all(differences.may_wait(pod, comparison.profiles) for pod in later), f"seed {seed}"
            notes = " ".join(convert(text.encode(), "policy").notes)
            for gain, words in differences.GAINS.items():
                assert f"more: {gain}" not in outcomes or words in notes, (
                    f"seed {seed}: {gain} is unannounced"
                )
            counts.update(outcomes, **{"(removed only after 5m)": len(later)})
            with_victims += bool(comparison.theirs)

        report(f"{len(PODS)} pods, {len(SEEDS)} policies, {with_victims} with victims in descheduler", counts)
        assert with_victims >= 30
        assert {f"more: {gain}" for gain in differences.GAINS} <= counts.keys()

    @pytest.mark.parametrize(
        ("right", "wrong", "fault"),
        [
            (", ownerless", "", "WRONGLY REMOVED"),
            ("nodeReady: true", "scheduled: true", "WRONGLY REMOVED"),
            ("initContainers: false", "initContainers: true", "WRONGLY REMOVED"),
            ("restarts: 3", "restarts: 4", "WRONGLY KEPT"),
            ("['true', '']", "['true', '', 'false']", "WRONGLY REMOVED"),
        ],
    )
    def test_a_slightly_wrong_conversion_is_caught(self, rig, right, wrong, fault):
        comparison = Comparison(rig, [{"RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 3}}], {})
        text = rig.convert(comparison.policy)

        def found(text):
            due = rig.plan(text, at=int(time.time()))
            return {
                outcome for outcome, _ in faults([comparison.outcome(pod, pod.name in due) for pod in PODS])
            }

        assert found(text) == set()
        assert found(text.replace(right, wrong)) == {fault}

    @pytest.mark.parametrize(
        "profile",
        [
            {"RemoveFailedPods": {"reason": ["Evicted"]}},
            {"RemoveFailedPods": {"minPodLifetimeSeconds": -1}},
            {"RemoveFailedPods": {"namespaces": {"include": ["a"], "exclude": ["b"]}}},
            {"RemoveFailedPods": {"labelSelector": {"app": "web"}}},
            {"RemovePodsHavingTooManyRestarts": {}},
            {"RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 1, "states": ["Pending"]}},
            {"PodLifeTime": {"ownerKinds": {"include": ["Job"]}}},
            {"PodLifeTime": {"states": ["Terminating"]}},
            {"PodLifeTime": {"conditions": [{}]}},
            {"DefaultEvictor": {"minPodAge": "1d"}},
            {"DefaultEvictor": {"priorityThreshold": {"value": 1, "name": "low"}}},
            {"DefaultEvictor": {"priorityThreshold": {"value": 2_000_000_001}}},
            {"DefaultEvictor": {"podProtections": {"extraEnabled": ["DaemonSetPods"]}}},
            {
                "DefaultEvictor": {
                    "ignorePvcPods": True,
                    "podProtections": {"defaultDisabled": ["DaemonSetPods"]},
                }
            },
        ],
        ids=str,
    )
    def test_both_refuse_bad_arguments(self, rig, profile):
        status, output = rig.cycle(policy(profile))
        assert status != 0, output
        with pytest.raises(PolicyError):
            convert(yaml.safe_dump(policy(profile)).encode(), "policy")


class TestRemovals:
    @pytest.fixture(scope="class")
    @classmethod
    def rig(cls):
        with rig_on_a_new_plane() as rig:
            yield rig

    @pytest.mark.timeout(1800)
    def test_run_removes_the_same_pods(self, rig):
        counts = Counter()
        for seed in SEEDS[:6]:
            rig.fill()
            profiles, keys = generated(seed, middle_age=0)
            comparison = Comparison(rig, profiles, keys | {"maxNoOfPodsToEvictTotal": len(PODS)})
            removed = rig.run_once(comparison.policy)

            def excuse(pod, profiles=profiles, removed=removed):
                if pod.ready and any(not other.finished for other in siblings(pod)):
                    return "waits its turn"
                counted = any(each.get("DefaultEvictor", {}).get("minReplicas", 0) > 1 for each in profiles)
                if counted and any(other.name in removed for other in siblings(pod)):
                    return "minReplicas counted otherwise"
                return "must match for 5m" if differences.may_wait(pod, profiles) else None

            outcomes = [comparison.outcome(pod, pod.name in removed, excuse(pod)) for pod in PODS]
            assert_no_faults(outcomes, seed, comparison.policy)
            counts.update(outcomes)
        report("Really removed, under 6 of the policies", counts)
        assert counts["same: removed"] > 100

    @pytest.mark.parametrize(
        ("limit", "allowed", "removed"),
        [("Total", 0, 0), ("Total", 7, 7), ("PerNamespace", 2, 6), ("PerNode", 1, 3)],
    )
    def test_a_limit_allows_as_many_removals(self, rig, limit, allowed, removed):
        limited = policy(
            {"RemoveFailedPods": {"minPodLifetimeSeconds": 0}},
            nodeSelector="zone in (a, c)",
            **{f"maxNoOfPodsToEvict{limit}": allowed},
        )
        rig.fill()
        assert len(rig.descheduler(limited, user="peer")) == removed
        assert len(rig.run_once(limited)) == removed
