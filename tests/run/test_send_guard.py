"""A request that waits between its decision and the wire is dropped if the decision no longer stands."""

from contextlib import contextmanager

import pytest

from tests.run.scene import EAGER, policy
from tests.run.test_reload import HOLD, FromConfigMap
from tests.support.waiting import eventually

ONE_WRITE = policy(EAGER, labelOverdue=False)
# A decision lasts for 5 s.
WITHIN_THE_DEADLINE, PAST_THE_DEADLINE = 4, 7


@contextmanager
def delete_held_back(scene, proxy, run, seconds=WITHIN_THE_DEADLINE):
    """The first delete meets a 429, so the second is decided and then waits. It must never be sent."""

    def waited():
        return run.metric("workqueue_longest_running_processor_seconds", name="pods-writes")

    overload = proxy.answer(429, "DELETE", times=1, retry_after=seconds)
    pod = scene.pod("old")
    eventually(lambda: overload.hits and run.metric("podsweep_writes_total") and waited() > 0.1)
    yield pod
    eventually(lambda: not waited())
    assert (len(proxy.seen("DELETE")), scene.names()) == (1, {"old"})


@pytest.mark.parametrize("change", ["edit", "pause"])
def test_a_change_of_policy_drops_it(scene, proxy, change):
    source = FromConfigMap(scene, ONE_WRITE, kubeconfig=proxy.kubeconfig())
    with delete_held_back(scene, proxy, source.run):
        source.edit(HOLD) if change == "edit" else source.pause("true")


def test_the_loss_of_the_lease_drops_it(scene, proxy):
    run = scene.start(
        ONE_WRITE, "--leader-elect", "--state-namespace", scene.ns, kubeconfig=proxy.kubeconfig()
    )
    with delete_held_back(scene, proxy, run):
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{scene.ns}/leases/podsweep"
        scene.admin.patch(lease, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}})


def test_a_change_to_the_pod_drops_it(scene, proxy):
    run = scene.start(ONE_WRITE, kubeconfig=proxy.kubeconfig())
    with delete_held_back(scene, proxy, run) as pod:
        scene.admin.patch(pod, {"metadata": {"labels": {"podsweep.io/keep": "true"}}})


def test_a_long_wait_drops_it_as_anything_else_may_have_changed(scene, proxy):
    unaudited = {"matchExpressions": [{"key": "audit", "operator": "DoesNotExist"}]}
    rules = policy(EAGER | {"namespaceSelector": unaudited}, labelOverdue=False)
    run = scene.start(rules, kubeconfig=proxy.kubeconfig())
    with delete_held_back(scene, proxy, run, PAST_THE_DEADLINE):
        scene.admin.patch(f"/api/v1/namespaces/{scene.ns}", {"metadata": {"labels": {"audit": "yes"}}})
