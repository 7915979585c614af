"""A reference whose kind is in lower case is treated as any other."""

import pytest

from policies.base.causes import Cause
from policies.records.base import Kind
from tests.decisions.world import World, key_of, owner, pod, policy, stored, verdict
from tests.support import objects

EAGER = {"finished": {"after": 0}}
AGED = {"live": {"age": "1h"}}
FLOW = stored(objects.workflow("flow", "default", phase="Running"))


def in_lower_case(manifest):
    refs = [ref | {"kind": ref["kind"].lower()} for ref in manifest["metadata"]["ownerReferences"]]
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": refs}}


def test_kinds_are_equal_in_any_case_and_only_within_a_group():
    kinds = Kind("a.io", "Build"), Kind("a.io", "build"), Kind("b.io", "Build")
    assert [(kind == kinds[0], kind != kinds[0]) for kind in kinds[1:]] == [(True, False), (False, True)]
    assert len(set(kinds)) == 2


def test_each_reference_is_shown_as_it_is_spelt():
    usual = pod("usual", owner=owner("a.io/v1", "Spelt", "one"))
    odd = in_lower_case(pod("odd", owner=owner("a.io/v1", "Spelt", "two")))
    records = World(odd, usual).cluster.pods.records
    assert [str(records[key_of(each)].owner) for each in (odd, usual)] == ["spelt/two", "Spelt/one"]


@pytest.mark.parametrize(
    ("its_owner", "keys"),
    [
        (owner("batch/v1", "Job"), {"finalizers": ["batch.kubernetes.io/job-tracking"]}),
        (FLOW, {}),
        (owner("kubeflow.org/v1", "TFJob"), {}),
    ],
)
def test_the_fixed_guard_holds_the_pod_whatever_an_entry_says(its_owner, keys):
    manifest = in_lower_case(pod(phase="Failed", owner=its_owner, labels={"a": "b"}, **keys))
    frees = [{"selector": {"matchLabels": {"a": "b"}}, "doneWhen": "always"}]
    found = verdict(manifest, policy(EAGER, owners=frees), its_owner)
    assert (found.cause, found.write) == (Cause.OWNER_NOT_DONE, None)


@pytest.mark.parametrize(("kind", "protection"), [("DaemonSet", "daemonSet"), ("StatefulSet", "statefulSet")])
def test_a_protection_spares_the_pod(kind, protection):
    its_owner = owner("apps/v1", kind)
    manifest = in_lower_case(pod(phase="Running", owner=its_owner))
    assert verdict(manifest, policy(AGED | {"unprotect": [protection]}), its_owner).write
    assert not verdict(manifest, policy(AGED | {"protect": [protection]}), its_owner).write


@pytest.mark.parametrize(("key", "claims"), [("include", True), ("exclude", False)])
def test_owner_kinds_sees_the_pod(key, claims):
    found = verdict(in_lower_case(pod(phase="Failed")), policy(EAGER | {"ownerKinds": {key: ["ReplicaSet"]}}))
    assert bool(found.write) == claims
