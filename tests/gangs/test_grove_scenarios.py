"""The six scenarios of Grove's end-to-end tests: ten pods on ten nodes, placed by the real kube-scheduler."""

import pytest

from tests.gangs.live import A_WHILE, cordon, gang_policy, kill, nodes_of_one_pod
from tests.gangs.workloads import (
    UNSCHEDULED,
    WORKLOAD_1,
    WORKLOAD_2,
    WORKLOAD_5,
    Grove,
    is_marked,
    is_ready,
    ten_pods,
    uids,
)
from tests.support.kubelet import Kubelet
from tests.support.waiting import consistently, eventually


@pytest.fixture(scope="module")
def scheduler(plane):
    with plane.scheduler():
        yield


class Scenario:
    def __init__(self, live, pod_spec):
        self.live, self._pod_spec, self._killed = live, pod_spec, []

    def begin(self, minimums):
        self.grove = Grove(
            self.live.admin, self.live.namespace, ten_pods(minimums, **self._pod_spec), UNSCHEDULED
        )
        self.running = self.live.start(gang_policy({"stableFor": "1h"}))
        self._all_ready()
        eventually(lambda: [life["state"] for life in self.live.units().values()] == ["Armed"] * 3)
        return self

    def kill(self, clique, count, *, replaces=None):
        """Cordons and deletes. podsweep then deletes the pods under the prefix `replaces`, and no more."""
        victims = [pod for pod in self.grove.pods(clique) if is_ready(pod)][:count]
        assert len(victims) == count
        doomed = set() if replaces is None else uids(self.grove.pods(replaces))
        spared = self.live.pods() - doomed - uids(victims)
        self._killed += victims
        kill(self.live.admin, victims)
        self.grove.fill(UNSCHEDULED)
        eventually(lambda: not doomed & self.live.pods())
        if doomed:
            self.live.reaches("Spent", replaces and f"set-0-{replaces}")
            self.grove.fill(UNSCHEDULED)
        standing = self.live.pods()
        assert spared <= standing
        consistently(lambda: self.live.pods() == standing, A_WHILE)
        # A cordoned node is lost to the gang, so as many pods as were killed stay Pending.
        eventually(
            lambda: sum(not pod["spec"].get("nodeName") for pod in self.grove.pods()) == len(self._killed)
        )

    def end(self, terminations):
        cordon(self.live.admin, self._killed, closed=False)
        self._all_ready()
        assert self.running.metric("podsweep_gang_terminations_total", rule="gangs") == terminations
        assert len(self.live.events("GangTerminated")) == terminations
        assert not any(map(is_marked, self.grove.pods()))

    def _all_ready(self):
        eventually(lambda: sum(map(is_ready, self.grove.pods())) == 10)


@pytest.fixture
def scenario(live, scheduler):
    with nodes_of_one_pod(live.admin, live.namespace, 10) as pod_spec, Kubelet(live.admin, live.namespace):
        yield Scenario(live, pod_spec)


def test_losing_a_pod_of_a_full_standalone_clique_replaces_all(scenario):
    scenario.begin(WORKLOAD_1).kill("a", 1, replaces="")
    scenario.end(terminations=1)


def test_losing_a_pod_of_a_full_scaling_group_replaces_all(scenario):
    scenario.begin(WORKLOAD_1).kill("x-0-c", 1, replaces="")
    scenario.end(terminations=1)


def test_a_standalone_clique_may_lose_pods_down_to_its_minimum(scenario):
    scenario.begin(WORKLOAD_2).kill("a", 1)
    scenario.kill("a", 1, replaces="")
    scenario.end(terminations=1)


def test_one_group_replica_goes_alone_and_the_last_takes_all(scenario):
    scenario.begin(WORKLOAD_2).kill("x-0-c", 1)
    scenario.kill("x-0-c", 2, replaces="x-0")
    scenario.kill("x-1-c", 1)
    scenario.kill("x-1-c", 2, replaces="")
    scenario.end(terminations=2)


def test_losing_a_whole_clique_of_a_spare_group_replica_replaces_that_replica(scenario):
    scenario.begin(WORKLOAD_5).kill("x-0-c", 3, replaces="x-0")
    scenario.end(terminations=1)


def test_a_scaled_gang_may_lose_a_spare_pod(scenario):
    scenario.begin(WORKLOAD_2).kill("x-1-c", 1)
    scenario.end(terminations=0)
