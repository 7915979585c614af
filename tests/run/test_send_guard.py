"""A request that waits between its decision and the wire is dropped if the decision no longer stands."""

from contextlib import contextmanager

import pytest

from tests.run.scene import EAGER, policy
from tests.run.test_reload import HOLD, FromConfigMap
from tests.support.waiting import eventually

# A removal that counts against `limits` waits for the state record between its decision and the wire.
LIMITED = {"labelOverdue": False, "limits": {"deletions": {"total": 100}}}
ONE_WRITE = policy(EAGER, **LIMITED)
PAST_THE_DEADLINE = 5.5  # a decision lasts for 5 s


@contextmanager
def delete_held_back(scene, proxy, run):
    """The delete is decided and then waits. It must never be sent."""
    eventually(lambda: any(each.code == 201 for each in proxy.seen("POST", "/configmaps")))
    with proxy.stall("PUT", "/configmaps/podsweep-state") as storing:
        pod = scene.pod("old")
        eventually(lambda: storing.hits and _waited(run))
        yield pod
    eventually(lambda: not _waited(run))
    assert (proxy.seen("DELETE"), scene.names()) == ([], {"old"})


def _waited(run):
    return run.metric("workqueue_longest_running_processor_seconds", name="pods-writes")


@pytest.mark.parametrize("change", ["edit", "pause"])
def test_a_change_of_policy_drops_it(scene, proxy, change):
    source = FromConfigMap(scene, ONE_WRITE, kubeconfig=proxy.kubeconfig())
    with delete_held_back(scene, proxy, source.run):
        source.edit(HOLD) if change == "edit" else source.pause("true")
        eventually(lambda: not source.run.metric("podsweep_pods", state="due") or change == "pause")


def test_the_loss_of_the_lease_drops_it(scene, proxy):
    run = scene.start(
        ONE_WRITE, "--leader-elect", "--state-namespace", scene.ns, kubeconfig=proxy.kubeconfig()
    )
    with delete_held_back(scene, proxy, run):
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{scene.ns}/leases/podsweep"
        scene.admin.patch(lease, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}})
        eventually(lambda: not run.metric("leader_election_master_status"))


def test_a_change_to_the_pod_drops_it(scene, proxy):
    run = scene.start(ONE_WRITE, kubeconfig=proxy.kubeconfig())
    with delete_held_back(scene, proxy, run) as pod:
        scene.admin.patch(pod, {"metadata": {"labels": {"podsweep.io/keep": "true"}}})
        eventually(lambda: run.metric("podsweep_pods", state="held"))


def test_a_long_wait_drops_it_as_anything_else_may_have_changed(scene, proxy):
    unaudited = {"matchExpressions": [{"key": "audit", "operator": "DoesNotExist"}]}
    rules = policy(EAGER | {"namespaceSelector": unaudited}, **LIMITED)
    run = scene.start(rules, kubeconfig=proxy.kubeconfig())
    with delete_held_back(scene, proxy, run):
        scene.admin.patch(f"/api/v1/namespaces/{scene.ns}", {"metadata": {"labels": {"audit": "yes"}}})
        eventually(lambda: _waited(run) > PAST_THE_DEADLINE)
