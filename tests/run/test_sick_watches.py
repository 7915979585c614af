"""One kind, namespace or connection that cannot be read stops no other."""

import pytest

from policies.records.workflow import COMPLETED
from tests.run.scene import EAGER, Scene, policy
from tests.run.test_live import LOOP, LOOPING
from tests.run.test_reload import FromConfigMap
from tests.run.test_widening import BRAKES, NARROW, WIDE, braked, junk_goes
from tests.support import objects, sickness
from tests.support.command import Podsweep
from tests.support.crds import crd
from tests.support.plane import ControlPlane
from tests.support.proxy import Proxy
from tests.support.waiting import consistently, eventually

ON_PODS = ("", "pods", "get list watch patch delete")
RBAC = "rbac.authorization.k8s.io/v1"
POD_GC = {"strategy": "OnPodCompletion", "deleteDelayDuration": "0s"}


def beside(scene, suffix):
    """A scene in another namespace, whose name sorts after this one's."""
    scene.admin.create(objects.namespace(name := f"{scene.ns}-{suffix}"))
    return Scene(scene.admin, scene.audit, name, scene.podsweep)


@pytest.fixture
def other(scene):
    yield (other := beside(scene, "other"))
    scene.admin.clear_pods(other.ns)


def interruptions(run):
    return [line["reason"] for line in run.logs() if line["msg"] == "watch interrupted"]


def test_a_kind_whose_conversion_webhook_is_down_holds_only_its_own_pods(scene, proxy):
    build = sickness.kind_without_its_webhook(scene.admin, group := f"{scene.ns}.example.com", scene.ns)
    # Only where there is no object to convert does a list succeed, and lead on to a watch.
    scene.admin.create(objects.namespace(empty := f"{scene.ns}-empty"))
    try:
        scene.pod("of-build", owner=build)
        run = scene.start(policy(EAGER), "-n", empty, kubeconfig=proxy.kubeconfig())
        eventually(lambda: any(request.code == 429 for request in proxy.seen(path="/builds")))
        # Were all requests to wait as told, this would be asked again many times before the pods had gone.
        proxy.answer(429, path="/builds", retry_after=10)
        for name in "abcdefgh":
            scene.pod(name)
            scene.wait_for("of-build")
        assert sum(request.code == 429 for request in proxy.seen(path="/builds")) < 12
        assert run.metric("podsweep_pods_held", reason="syncing") == 1
        assert run.metric("podsweep_watches", kind=f"Build.{group}", state="fresh") == 0
        assert [f"Build.{group}" in reason for reason in interruptions(run)][:1] == [True]
    finally:
        scene.admin.patch(
            crd(group, "Build"), {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
        )
        scene.admin.delete(crd(group, "Build"))


def test_a_namespace_that_loses_its_role_stops_no_other_and_is_picked_up_again(scene, other, proxy):
    def start():
        return scene.start(rules, "-n", other.ns, kubeconfig=kubeconfig)

    def pair(name):
        """Only the newer stays, which takes a look at both."""
        scene.pod(f"{name}-1", ended=1e9), scene.pod(f"{name}-2")
        eventually(lambda: len(scene.names()) == 1)

    rules, kubeconfig = policy({"finished": {"after": 0, "keepLast": 1}}), proxy.kubeconfig("limited")
    scene.grant(ON_PODS), other.grant(ON_PODS)
    run = start()
    for kind in ("RoleBinding", "Role"):
        scene.admin.delete(scene.admin.collection(RBAC, kind, other.ns))
    eventually(lambda: proxy.close_watches(other.ns) or run.metric("podsweep_watches", state="forbidden"))
    other.pod("unseen-1"), other.pod("unseen-2")
    pair("before")
    assert (run.get("/readyz")[0], run.metric("podsweep_watches", kind="Pod", state="fresh")) == (200, 1)
    assert f"no permission to list pods in namespace {other.ns}" in interruptions(run)
    run.kill()

    scene.pod("for-once")
    result = scene.once(rules, "-n", other.ns, kubeconfig=kubeconfig, status=1)
    assert (f"list pods in namespace {other.ns}" in result.stderr.splitlines()[-1], len(scene.names())) == (
        True,
        1,
    )

    run = start()
    pair("after")
    assert len(other.names()) == 2
    other.grant(ON_PODS)
    eventually(lambda: len(other.names()) == 1)
    assert run.metric("podsweep_watches", kind="Pod", state="fresh") == 2


def test_without_a_role_in_any_namespace_it_does_not_start(scene, other, plane):
    result = scene.once(policy(EAGER), "-n", other.ns, kubeconfig=plane.kubeconfig("limited"), status=1)
    assert "missing permission to" in result.stderr


def test_a_stale_namespace_holds_its_own_pods_and_owners_alone(scene, other, proxy):
    waits = other.pod("waits")
    run = scene.start(policy(EAGER | {"notice": "2s"}), "-n", other.ns, kubeconfig=proxy.kubeconfig())
    eventually(lambda: other.mark(waits))
    with proxy.answer(500, "GET", f"/{other.ns}/"):
        proxy.close_watches(other.ns)
        scene.step(scene.workflow(phase="Succeeded"), "step", labels={COMPLETED: "true"})
        scene.wait_for()
        consistently(lambda: other.writes() == ["mark"])
        assert run.get("/readyz")[0] == 200
    other.wait_for()


def test_it_is_not_ready_while_a_namespace_is_still_being_listed(scene, other, proxy):
    with proxy.stall("GET", f"/{other.ns}/pods"):
        run = scene.podsweep.start(
            policy(EAGER), "-n", scene.ns, "-n", other.ns, kubeconfig=proxy.kubeconfig()
        )
        eventually(lambda: run.get("/healthz")[0] and run.metric("podsweep_watches", state="fresh"))
        assert run.get("/readyz")[0] == 503
    run.wait_ready()


@pytest.fixture
def small_room(scene):
    return scene.podsweep.preloading("import controller.cache.room as room; room.ROOM = 500_000")


def test_pods_that_fill_their_namespaces_room_are_held_and_stop_no_other(scene, other, small_room):
    for each, count in ((scene, 1), (other, 4)):
        for name in "abcd"[:count]:
            each.pod(name, labels=sickness.many_labels(name, 150_000))
    other.pod("ordinary")
    run = scene.start(policy(EAGER | {"notice": "1h"}), "-n", other.ns, env=small_room)
    eventually(lambda: run.metric("podsweep_pods", state="labelled") == 4)
    assert run.metric("podsweep_pods_held", reason="malformed") == 2
    for name in "ab":
        other.admin.delete(other.manifest(name))
    eventually(lambda: all(other.mark(other.manifest(name)) for name in "cd"))


def test_a_crash_loop_waits_without_errors_while_a_sibling_may_be_hidden(scene, small_room):
    huge = scene.pod("huge", phase="Running", labels=sickness.many_labels("huge", 600_000))
    scene.pod("loops", **LOOPING)
    run = scene.start(policy({"live": LOOP}), env=small_room)
    eventually(
        lambda: (
            run.metric("podsweep_errors_total") or run.metric("podsweep_pods_held", reason="malformed") == 2
        )
    )
    assert run.metric("podsweep_errors_total") == 0
    scene.admin.delete(huge, grace=0)
    scene.wait_for()


def test_a_costly_workflow_delays_no_other_and_is_read_in_the_end(scene, proxy):
    def goes_on(workflow):
        step = scene.step(workflow, f"of-{workflow['metadata']['name']}", node_id="step")
        eventually(lambda: scene.mark(step))

    scene.start(policy({"argo": {}}), kubeconfig=proxy.kubeconfig())
    goes_on(scene.workflow("first", pod_gc=POD_GC, nodes={"step": "Succeeded"}))
    with proxy.stall("GET", r"/workflows\?.*costly") as reads:
        costly = scene.workflow("costly", pod_gc=POD_GC, status=sickness.compressed_nodes(4 << 20))
        for number in range(5):
            scene.admin.patch(costly, {"metadata": {"labels": {"update": str(number)}}})
        goes_on(scene.workflow("plain", pod_gc=POD_GC, nodes={"step": "Succeeded"}))
        assert reads.hits == 1
    goes_on(costly)


def test_once_waits_for_the_workflows_that_a_list_has_deferred(scene):
    no_time = scene.podsweep.preloading("import controller.kube.reflector as r; r._COSTLY_SECONDS = 0")
    for name in "abc":
        costly = scene.workflow(name, pod_gc=POD_GC, status=sickness.compressed_nodes(16 << 20))
        scene.step(costly, name, node_id="step")
    scene.once(policy({"argo": {}}), env=no_time)
    assert scene.writes() == ["mark"] * 3


def test_made_up_owner_kinds_share_their_requests_and_series_and_go_with_their_pods(scene, proxy):
    run = scene.start(policy(EAGER), kubeconfig=proxy.kubeconfig())
    scene.admin.create_all(scene.manifest(f"pod-{n}", owner=sickness.made_up_owner(n)) for n in range(200))
    eventually(lambda: run.metric("podsweep_pods_held", reason="owner-unknown") == 200)
    assert len(proxy.seen("GET", "^/apis")) < 40
    assert run.metric("podsweep_watches", kind="_other", state="absent") == 200
    assert "Kind1" not in run.get("/metrics")[1]
    scene.admin.clear_pods(scene.ns)
    eventually(lambda: run.metric("podsweep_watches") == 1)


def test_a_pause_is_seen_though_the_watch_is_silent(scene, proxy):
    source = FromConfigMap(scene, policy(EAGER), kubeconfig=proxy.kubeconfig())
    with proxy.hold_events("/configmaps"):
        source.pause("true")
        scene.pod("old")
        eventually(lambda: source.run.metric("podsweep_dry_run_pods_total") == 1)
    assert scene.entries() == []


def test_nothing_is_written_once_no_read_of_the_policy_is_answered(scene, proxy):
    source = FromConfigMap(scene, policy(EAGER), kubeconfig=proxy.kubeconfig())
    with proxy.hold_events("/configmaps"), proxy.stall("GET", "/configmaps/policy"):
        eventually(lambda: source.run.get("/readyz")[0] == 503, 20)  # well before the watch would give up
        scene.pod("old")
        consistently(lambda: not scene.entries())
    scene.wait_for()


def test_after_a_restore_of_etcd_it_lists_again(tmp_path):
    def write(scene, count):
        for number in range(count):
            scene.admin.patch(scene.manifest("kept"), {"metadata": {"labels": {"write": str(number)}}})

    with ControlPlane() as plane, Podsweep(plane, tmp_path) as podsweep, Proxy(plane) as proxy:
        base = Scene(plane.admin, None, "default", podsweep)
        # One finds the store behind its own version. The other finds that it has passed that again.
        behind, passed = scenes = beside(base, "behind"), beside(base, "passed")
        run = behind.start(policy(EAGER), "-n", passed.ns, kubeconfig=proxy.kubeconfig())
        for scene in scenes:
            scene.pod("kept", owner=None, labels={"podsweep.io/keep": "true"})
        snapshot = plane.back_up_etcd()
        for scene in scenes:
            write(scene, 50)
            scene.pod("lost", labels={"podsweep.io/keep": "true"})
        eventually(lambda: run.metric("podsweep_cached_objects") == 4)

        with proxy.answer(503, path=passed.ns):
            with proxy.stall(path=behind.ns):
                plane.restore_etcd(snapshot)
                for scene in scenes:
                    scene.pod("due")
            behind.wait_for("kept")
            write(passed, 150)
        passed.wait_for("kept")
        eventually(lambda: run.metric("podsweep_cached_objects") == 2)


@pytest.mark.parametrize("last_answer", [500, 404])
def test_a_namespace_that_is_unreadable_during_an_edit_is_counted_when_it_returns(
    scene, other, proxy, last_answer
):
    run = scene.start(NARROW, "-n", other.ns, "--state-namespace", scene.ns, kubeconfig=proxy.kubeconfig())
    junk_goes(scene, ())
    with proxy.answer(500, "GET", f"/{other.ns}/"):
        proxy.close_watches(other.ns)
        eventually(lambda: run.metric("podsweep_watches", kind="Pod", state="stale"))
        kept = {other.pod(f"pod-{n}")["metadata"]["name"] for n in range(6)}
        run.set_policy(WIDE)
        scene.pod("newly-due")
        scene.wait_for()
        last = proxy.answer(last_answer, "GET", f"/{other.ns}/", times=1)
    eventually(lambda: last.hits)
    eventually(lambda: run.metric("podsweep_brake", brake="widening") == 1 or other.names() != kept)
    assert other.names() == kept


def test_the_way_back_from_an_edit_made_without_a_namespace_is_counted_too(scene, other, proxy):
    def once(rules, status):
        flags = "-n", other.ns, "--state-namespace", scene.ns
        return scene.once(rules, *flags, kubeconfig=proxy.kubeconfig(), status=status)

    once(WIDE, 0)
    kept = {scene.pod(f"pod-{n}")["metadata"]["name"] for n in range(6)}
    with proxy.answer(403, "GET", f"/{other.ns}/"):
        once(NARROW, 1)
        result = once(WIDE, 1)
    assert (scene.names(), "the widening brake holds" in result.stderr) == (kept, True)


def test_the_steps_of_a_workflow_that_is_yet_to_be_decoded_wait_for_their_count(scene, proxy):
    no_time = scene.podsweep.preloading("import controller.kube.reflector as r; r._COSTLY_SECONDS = -1")
    scene.once(NARROW, "--state-namespace", scene.ns)
    costly = scene.workflow("costly", pod_gc=POD_GC, status=sickness.compressed_nodes(1 << 20))
    kept = {scene.step(costly, f"step-{n}", node_id=str(n))["metadata"]["name"] for n in range(6)}
    with proxy.stall("GET", r"/workflows\?.*costly", times=1):
        rules = policy({"argo": {}}, **BRAKES)
        run = scene.start(rules, "--state-namespace", scene.ns, kubeconfig=proxy.kubeconfig(), env=no_time)
        consistently(lambda: scene.names() == kept)
    braked(run)
    assert scene.names() == kept
