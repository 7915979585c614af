"""What goes wrong with the writes of one namespace stops no other."""

import secrets

import pytest

from tests.run.scene import EAGER, Scene, policy
from tests.run.test_live import LOOP, LOOPING, evictions
from tests.support import objects
from tests.support.admission import DELETES, EVICTIONS, small_priority_level, webhook
from tests.support.waiting import consistently, eventually

ONE_WRITE = policy(EAGER, labelOverdue=False)


@pytest.fixture
def neighbour(admin, audit, podsweep):
    """Makes the scene of another namespace."""
    names = []

    def make():
        names.append(f"sick-{secrets.token_hex(4)}")
        admin.create(objects.namespace(names[-1]))
        return Scene(admin, audit, names[-1], podsweep)

    yield make
    for name in names:
        admin.clear_pods(name)


def fill(scene, count, **keys):
    return scene.admin.create_all(scene.manifest(f"pod-{n}", **keys) for n in range(count))


def start(scene, others, rules, *flags, **options):
    return scene.start(rules, *(word for other in others for word in ("-n", other.ns)), *flags, **options)


@pytest.mark.parametrize("count", [1, 6])
def test_pods_go_beside_namespaces_whose_webhook_hangs(scene, neighbour, plane, count):
    sick = [neighbour() for _ in range(count)]
    for each in sick:
        fill(each, 10)
    with webhook(plane, [each.ns for each in sick], DELETES, "hangs") as calls:
        run = start(scene, sick, ONE_WRITE, "--workers", 4)
        eventually(lambda: len(calls) >= 4)
        fill(scene, 20)
        scene.wait_for()
        assert run.metric("podsweep_errors_total") == 0, "they went only once a request had timed out"
        # A namespace can have several writes in flight by the time that the first is seen to hang.
        assert max(4, count) <= len(calls) <= 4 + count
    for each in sick:
        each.wait_for()


def test_events_are_written_beside_a_namespace_whose_events_hang(scene, neighbour, proxy):
    fill(sick := neighbour(), 1)
    with proxy.stall("POST", f"/{sick.ns}/events") as posts:
        run = start(scene, [sick], ONE_WRITE, kubeconfig=proxy.kubeconfig())
        eventually(lambda: posts.hits)
        fill(scene, 1)
        eventually(lambda: proxy.seen("POST", f"/{scene.ns}/events"))
        assert "an Event was not written" not in [line["msg"] for line in run.logs()]


def test_pods_go_beside_a_namespace_whose_owners_cannot_be_confirmed(scene, neighbour, proxy):
    sick = neighbour()
    names = [f"step-{n}" for n in range(8)]
    flow = sick.workflow(strategy="OnPodCompletion", nodes=dict.fromkeys(names, "Succeeded"))
    for name in names:
        sick.step(flow, name)
    with proxy.stall("GET", "/workflows/flow") as read:
        run = start(scene, [sick], policy({"argo": {}}, EAGER), "--workers", 4, kubeconfig=proxy.kubeconfig())
        eventually(lambda: read.hits)
        fill(scene, 5)
        scene.wait_for()
        assert (read.hits, run.metric("podsweep_errors_total")) == (1, 0)


def test_owners_are_looked_up_beside_a_namespace_whose_lookups_hang(scene, neighbour, proxy):
    def orphan(where, name):
        where.pod(name, owner={"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": where.ns + name})

    sick = neighbour()
    for number in range(20):
        orphan(sick, f"job-{number}")
    with proxy.stall("GET", f"/{sick.ns}/jobs/") as reads:
        start(scene, [sick], ONE_WRITE, kubeconfig=proxy.kubeconfig())
        eventually(lambda: reads.hits == 8)
        orphan(scene, "job")
        scene.wait_for()
        assert reads.hits == 8


@pytest.mark.parametrize("fault", ["fails", "denies"])
def test_evictions_that_a_webhook_stops_leave_the_limit_to_others(scene, neighbour, plane, fault):
    sick = neighbour()
    fill(sick, 8, **LOOPING)
    with webhook(plane, [sick.ns], EVICTIONS, fault) as calls:
        rules = policy({"live": LOOP}, limits={"window": "1h", "evictions": {"total": 4}}, labelOverdue=False)
        run = start(scene, [sick], rules)
        eventually(lambda: len(calls) >= 4)
        fill(scene, 6, **LOOPING)
        eventually(lambda: len(scene.names()) == 2)
        consistently(lambda: len(scene.names()) == 2)
        run.kill()
    assert (len(evictions(scene)), len(sick.names())) == (4, 8)


def test_workloads_that_are_large_to_remember_leave_the_state_record_to_others(scene, neighbour):
    sick = neighbour()
    for name in "abc":
        sick.pod(name, **LOOPING, owner=sick.replica_set | {"uid": name * 400_000})
    rules = policy({"live": LOOP}, limits={"window": "1h", "evictions": {"total": 5}})
    sick.once(rules, "--state-namespace", scene.ns)
    fill(scene, 6, **LOOPING)
    scene.once(rules, "--state-namespace", scene.ns)
    assert (len(evictions(sick)), len(evictions(scene))) == (3, 2)


@pytest.mark.parametrize(
    ("flags", "keys"),
    [(("--qps", 10), {}), ((), {"limits": {"window": "1s", "deletions": {"total": 5}}})],
    ids=["qps", "limits"],
)
def test_a_pod_does_not_wait_behind_the_pods_that_fell_due_in_another_namespace(
    scene, neighbour, flags, keys
):
    crowded = neighbour()
    run = start(scene, [crowded], ONE_WRITE | keys, *flags)
    fill(crowded, 150)
    eventually(lambda: run.metric("podsweep_pods", state="due") > 60)
    scene.pod("late")
    scene.wait_for()
    run.kill()
    (made,), (removed,) = scene.entries(user="admin")[:1], scene.entries()
    assert sum(made.received < entry.received < removed.received for entry in crowded.entries()) <= 15


def test_writes_in_flight_shrink_to_what_a_priority_level_accepts(scene, plane):
    fill(scene, 300)
    with small_priority_level(plane) as kubeconfig:
        scene.once(ONE_WRITE, "--qps", 0, kubeconfig=kubeconfig)
    rejected = [entry for entry in scene.entries(user="limited") if entry.code == 429]
    assert scene.names() == set()
    assert 0 < len(rejected) < 100


@pytest.mark.parametrize("held_by", ["an unready sibling", "minReplicas"])
def test_a_replicas_update_does_not_wake_each_sibling(scene, held_by):
    owner = objects.owner_ref(scene.replicas(60))
    pods = fill(scene, 60, phase="Running", owner=owner)
    rule, cause = {"live": {"age": "1s"}}, "pacing"
    if held_by == "minReplicas":
        rule, cause = rule | {"minReplicas": 61}, "protected"
    else:
        kept = {"podsweep.io/keep": "true"}
        pods[0] = scene.pod("unready", phase="Running", ready=False, owner=owner, labels=kept)
    run = scene.start(policy(rule, limits={"evictions": {"total": 0}}))
    eventually(lambda: run.metric("podsweep_pods_held", reason=cause) == 60)
    eventually(lambda: held_by == "minReplicas" or len(scene.writes()) == 60)
    before = run.metric("podsweep_decisions_total")
    for number in range(20):
        scene.admin.patch(pods[0], {"metadata": {"labels": {"touched": str(number)}}})
    scene.pod("last")
    eventually(lambda: run.metric("podsweep_cached_objects", kind="Pod") == len(scene.names()))
    assert run.metric("podsweep_decisions_total") - before < 5 * 20

    if held_by == "minReplicas":
        scene.pod("one-more", phase="Running", owner=owner)
    else:
        scene.admin.delete(scene.manifest("unready"), grace=0)
    eventually(lambda: run.metric("podsweep_pods_held", reason="limit") >= 60)
