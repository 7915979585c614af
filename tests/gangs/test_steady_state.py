"""Healthy gangs cost nothing. PODSWEEP_TEST_GANGS sets how many meet the real API server."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.gangs.live import A_WHILE, gang_policy
from tests.gangs.workloads import GROVE, clique, clique_set
from tests.support import objects
from tests.support.waiting import consistently, eventually

GANGS = int(os.environ.get("PODSWEEP_TEST_GANGS", "25"))


def healthy_gangs(admin, namespace, count):
    template = clique("a", 8, 8)
    owner = admin.create(clique_set(namespace, {"cliques": [template]}, replicas=count))
    cliques = admin.create_all(
        objects.manifest(GROVE, "PodClique", f"set-{index}-a", namespace, owner=owner, spec=template["spec"])
        for index in range(count)
    )
    pods = admin.create_all(
        objects.pod(
            f"set-{index}-a-{number}",
            namespace,
            owner=each,
            labels={"app.kubernetes.io/part-of": "set", "grove.io/podcliqueset-replica-index": str(index)},
        )
        for index, each in enumerate(cliques)
        for number in range(8)
    )
    return cliques, pods


@pytest.mark.timeout(1200)
def test_healthy_gangs_cause_one_write_each_and_then_none(live, admin):
    cliques, pods = healthy_gangs(admin, live.namespace, GANGS)
    policy = gang_policy({"resetAfter": 1})
    running = live.start(policy)
    eventually(lambda: len(live.config_maps()) == GANGS, timeout=300)

    for pod in pods[::8]:
        admin.patch(pod, {"metadata": {"annotations": {"example.com/touched": "yes"}}})
    for each in cliques:
        admin.patch_status(each, {"readyReplicas": 8})
    running.kill()
    running = live.start(policy)
    eventually(lambda: running.metric("podsweep_gangs", state="Armed") == GANGS)
    consistently(lambda: running.metric("podsweep_gangs", state="Armed") == GANGS, A_WHILE)
    assert [(write.verb, write.resource) for write in live.writes()] == [("create", "configmaps")] * GANGS

    running.kill()
    # The namespace's own cleanup is one request, which thousands of pods would outlast.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(admin.delete, grace=0), pods))
