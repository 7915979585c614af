"""`terminating`, `failJob` and `jobs` do nothing under the chart's usual roles, and all under their own."""

import time

import pytest

from tests.deploy.chart import policy_text
from tests.support import jobs, objects
from tests.support.waiting import eventually

WIDER = [
    {"terminating": {"after": 0}},
    {"live": {"states": ["ImagePullBackOff"], "failJob": True}},
    {"jobs": {"after": 0}},
]
DONE = {"force-delete", "fail-job", "delete"}


def done(running):
    return {line["msg"] for line in running.logs() if line.get("result") == "ok"} - {"mark"}


@pytest.fixture
def policy(scene):
    """With something for each rule to do."""
    admin = scene.admin
    nodes = [
        admin.create(objects.node(f"{scene.ns}-up")),
        admin.create(jobs.lost_node(scene.ns, time.time() - 3600)),
    ]
    admin.delete(scene.pod("stuck", phase="Running", node=scene.ns), grace=1)
    waiting = admin.create(jobs.job("waiting", scene.ns, outcome=None))
    scene.pod("waiting", owner=waiting, phase="Pending", waiting="ImagePullBackOff")
    cron = jobs.overdue_cron_job(scene, 0, suspend=True, jobTemplate={"spec": {"template": jobs.TEMPLATE}})
    scene.pod("old", owner=admin.create(jobs.job("old", scene.ns, owner=cron)))
    yield policy_text(*WIDER, namespaces={"include": [scene.ns]})
    for each in (*nodes, admin.collection("batch/v1", "Job", scene.ns)):
        admin.delete(each, propagationPolicy="Background")


def test_the_chart_grants_them_only_with_their_values(release, policy):
    release.install(enforce=True, policy=policy)
    running = release.start()
    eventually(lambda: running.metric("podsweep_pods_held", reason="unreadable"))
    eventually(lambda: running.metric("podsweep_jobs_held", reason="refused"))
    eventually(lambda: running.metric("podsweep_writes_total", write="fail-job", result="refused"))
    checked = release.check(status=1)
    assert ("`rbac.jobs`" in checked, "`rbac.forceDelete`" in checked, done(running)) == (True, True, set())

    release.install(enforce=True, policy=policy, rbac={"jobs": True, "forceDelete": True})
    eventually(lambda: done(running) >= DONE)


def test_they_work_under_exactly_their_roles(release, scene, policy):
    release.install_exact(policy, enforce=True, namespaces=[scene.ns])
    running = release.start()
    eventually(lambda: done(running) >= DONE)
    release.check()
    assert [entry.uri for entry in release.requests(code=403)] == []
