"""A termination neither starts without the archive, nor stops halfway for it."""

from tests.gangs.live import gang_policy
from tests.gangs.workloads import Trio
from tests.support.waiting import consistently, eventually


def test_a_gang_goes_only_once_all_of_it_is_stored_and_then_whatever_becomes_of_the_store(scene, proxy):
    gang, state = Trio(scene.admin, scene.ns, "label"), ("--state-namespace", scene.ns)
    scene.nodes += (
        scene.admin.create(scene.logs.node(name)) for name in {p["spec"]["nodeName"] for p in gang.first}
    )
    rules = gang_policy(gang.rule, archive=True)
    first, second, _ = (pod["metadata"]["name"] for pod in gang.first)
    scene.logs.of[second] = lambda _: (500, [b"busy"])
    run = scene.start(rules, *state, kubeconfig=proxy.kubeconfig())
    eventually(lambda: run.metric("podsweep_gangs", state="Armed"))
    assert not scene.logs.asked
    members = [*gang.first[:2], gang.lose_one()]
    eventually(lambda: run.metric("podsweep_gangs_stuck", reason="archive") and scene.record(members[0]))
    consistently(lambda: len(scene.names()) == 3, 0.5)
    assert not run.metric("podsweep_gang_terminations_total")

    with proxy.drop("DELETE", f"({first}|{second})$"):
        del scene.logs.of[second]
        scene.wait_for(first, second)
        run.kill()
    assert all(scene.record(pod)["complete"] for pod in members)
    assert all(map(scene.stored_logs, members[:2]))
    scene.break_store()
    scene.start(rules, *state)
    scene.wait_for()
