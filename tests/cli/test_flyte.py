"""Flyte's pods, whose references say `kind: flyteworkflow`, on a real API server."""

import pytest

from tests.cli.test_check import ON_PODS, check, starting
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.crds import crd
from tests.support.waiting import eventually

GROUP = "flyte.lyft.com"
SPELLINGS = ("FlyteWorkflow", "flyteworkflow")
RUNNING, SUCCESS, FAILED, ABORTED = 1, 3, 5, 6


def teaching(entry, scope=None, group=GROUP):
    done = {"field": "status.phase", "values": [SUCCESS, FAILED, ABORTED]}
    rule = EAGER | {"ownerKinds": {"include": [scope or entry]}}
    return policy(rule, owners=[{"group": group, "kind": entry, "doneWhen": done}])


@pytest.fixture(scope="module")
def _installed(admin):
    admin.install_crds([crd(GROUP, "FlyteWorkflow", "v1alpha1")])


@pytest.fixture
def flows(scene, _installed):
    """A workflow in each phase, with a pod for each spelling."""
    created = {}
    for phase in (RUNNING, SUCCESS, FAILED, ABORTED):
        created[phase] = scene.create(
            f"{GROUP}/v1alpha1", "FlyteWorkflow", f"f{phase}", status={"phase": phase}
        )
        for name, kind in zip(("usual", "lower"), SPELLINGS, strict=True):
            scene.pod(f"{name}-{phase}", owner=objects.owner_ref(created[phase]) | {"kind": kind})
    return created


@pytest.mark.parametrize(("entry", "scope"), [SPELLINGS, SPELLINGS[::-1]])
def test_an_entry_in_either_spelling_frees_the_pods_of_ended_workflows(scene, flows, offline, entry, scope):
    rules, pods = teaching(entry, scope), scene.admin.pods(scene.ns)
    dump = [*pods, *map(scene.admin.get, flows.values())]
    planned = offline.pods(*offline.about(dump, rules))
    waiting = {name for name, pod in planned.items() if "is not done" in pod["reason"]}
    assert (len(planned), waiting) == (8, {"usual-1", "lower-1"})
    assert {pod["action"] for name, pod in planned.items() if name not in waiting} == {"delete"}

    scene.start(rules)
    scene.wait_for(*waiting)
    scene.admin.patch_status(flows[RUNNING], {"phase": SUCCESS})
    scene.wait_for()


def test_without_an_entry_the_pods_stay_until_their_workflow_is_gone(scene, flows):
    run = scene.start(policy(EAGER))
    eventually(lambda: run.metric("podsweep_pods_held", reason="owner-unknown") == 8)
    for phase in (SUCCESS, FAILED, ABORTED):
        scene.admin.delete(flows[phase])
    scene.wait_for("usual-1", "lower-1")


@pytest.mark.usefixtures("_installed")
@pytest.mark.parametrize(("entry", "scope"), [SPELLINGS, SPELLINGS[::-1]])
def test_check_asks_for_the_right_to_read_the_workflows(scene, plane, entry, scope):
    scene.grant(ON_PODS)
    lines = check(scene, teaching(entry, scope), plane=plane, status=1)
    assert any(f"cannot get, list, watch flyteworkflows.{GROUP}" in line for line in lines)
    assert not any("does not serve" in line for line in lines)


@pytest.mark.parametrize("entry", SPELLINGS)
def test_check_says_when_the_kind_is_not_served(scene, entry):
    notes = starting("note", check(scene, teaching(entry, group="absent.example.com")))
    assert f"`owners` names {entry}.absent.example.com, which the cluster does not serve" in notes


def test_of_two_kinds_that_differ_by_case_alone_neither_is_taken_for_the_other(scene):
    group = f"{scene.ns}.example.com"
    twins = {kind: crd(group, kind, plural=f"{name}s") for kind, name in (("Twin", "one"), ("TWIN", "two"))}
    for twin in twins.values():
        twin["spec"]["names"]["singular"] = twin["spec"]["names"]["plural"].removesuffix("s")
    scene.admin.install_crds(twins.values())
    for number, kind in enumerate(twins):
        scene.pod(f"pod-{number}", owner=scene.create(f"{group}/v1", kind, f"twin-{number}"))
    run = scene.start(teaching("Twin", group=group))
    eventually(lambda: run.metric("podsweep_pods_held", reason="unreadable") == 2)
    assert scene.entries() == []
