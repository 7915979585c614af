"""`check` on a real API server."""

from contextlib import contextmanager

import pytest

from tests.cli.offline import squeezed
from tests.run.scene import EAGER, policy
from tests.support import objects
from tests.support.admin import ApiError
from tests.support.waiting import eventually

REPLACED = policy(EAGER | {"ownerKinds": {"include": ["ReplicaSet"]}})
ON_PODS = ("", "pods", "list watch patch delete")


def check(scene, rules, *args, status=0, plane=None):
    kubeconfig = plane and plane.kubeconfig("limited", namespace=scene.ns)
    file = scene.podsweep.policy_file(rules)
    result = scene.podsweep.call("check", "--policy", file, "-n", scene.ns, *args, kubeconfig=kubeconfig)
    assert result.returncode == status, result.stdout + result.stderr
    return squeezed(result.stdout.replace(f" in namespace {scene.ns}", ""))


def starting(word, lines):
    return [line.removeprefix(f"{word} ") for line in lines if line.startswith(f"{word} ")]


@contextmanager
def refusing(scene, operation, probe):
    group = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": scene.ns}}
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [
            {"expression": "request.userInfo.username == 'admin' && !request.dryRun", "message": "frozen"}
        ],
    }
    binding = {"policyName": scene.ns, "validationActions": ["Deny"]}
    created = [
        scene.admin.create(objects.manifest(group, "ValidatingAdmissionPolicy", scene.ns, spec=spec)),
        scene.admin.create(
            objects.manifest(group, "ValidatingAdmissionPolicyBinding", scene.ns, spec=binding)
        ),
    ]

    def in_force():
        try:
            method, body = (
                ("DELETE", None) if operation == "DELETE" else ("PATCH", {"metadata": {"labels": {"a": "b"}}})
            )
            scene.admin.send(method, f"{scene.admin.path(probe)}?dryRun=All", body)
        except ApiError as error:
            return "frozen" in str(error)
        return False

    try:
        eventually(in_force)
        yield
    finally:
        for each in created:
            scene.admin.delete(each)


def test_it_tries_each_write_and_changes_nothing_not_even_a_disruption_budget(scene):
    web = scene.replicas(1)
    scene.pod("dead", owner=web)
    scene.pod("old", owner=web, phase="Running", labels={"app": "web"})
    status = {
        "observedGeneration": 1,
        "disruptionsAllowed": 1,
        "currentHealthy": 1,
        "desiredHealthy": 0,
        "expectedPods": 1,
    }
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    budget = scene.create("policy/v1", "PodDisruptionBudget", "web", spec=spec, status=status)
    before = scene.admin.pods(scene.ns)

    lines = check(scene, policy(EAGER, {"live": {"phases": ["Running"]}}))
    assert lines[-1] == "podsweep can run this policy."
    assert not starting("note", lines)
    tried = {(entry.name, entry.verb, entry.code < 300) for entry in scene.entries()}
    assert tried == {
        ("dead", "patch", True),
        ("dead", "delete", True),
        ("old", "patch", True),
        ("old", "create", True),
    }
    assert scene.admin.pods(scene.ns) == before
    assert scene.admin.get(budget) == budget


def test_a_missing_essential_permission_fails(scene, plane):
    scene.grant(("", "pods", "list watch patch"))
    lines = check(scene, REPLACED, "--leader-elect", status=1, plane=plane)
    assert starting("FAILS", lines) == [
        "cannot delete pods: the controller does not start",
        "cannot create leases.coordination.k8s.io: no replica can lead",
        "cannot get, update leases.coordination.k8s.io podsweep: no replica can lead",
    ]


def test_a_dry_run_install_needs_only_to_read(scene, plane):
    scene.pod("dead")
    scene.grant(("", "pods", "list watch"))
    assert (
        check(scene, REPLACED, "--dry-run", plane=plane)[-1] == "podsweep can run this policy as a dry run."
    )
    assert not scene.entries(user="limited")


def test_events_are_not_essential(scene, plane):
    scene.pod("dead")
    scene.grant(ON_PODS)
    assert [line.partition(": ")[2] for line in starting("note", check(scene, REPLACED, plane=plane))] == [
        "tenants see no Events of what was removed",
        *["a restart forgets `limits` and the accepted policy"] * 2,
    ]


@pytest.mark.parametrize(
    ("rule", "lacking"),
    [
        ({"argo": {}}, ["get, list, watch workflows.argoproj.io"]),
        (
            {"ownerKinds": {"include": ["Job"]}, "finished": {"after": 0, "keepLast": 1}},
            ["get, list, watch jobs.batch"],
        ),
        (
            {"ownerKinds": {"include": ["TFJob"]}, "kubeflow": {}},
            ["get, list, watch tfjobs.kubeflow.org", "list, watch, delete services"],
        ),
        (
            {
                "ownerKinds": {"include": ["ReplicaSet"]},
                "protect": ["withoutPDB"],
                "live": {"nodeReady": False},
            },
            [
                "list, watch nodes cluster-wide",
                "list, watch poddisruptionbudgets.policy",
                "get, list, watch replicasets.apps",
            ],
        ),
        (
            {
                "ownerKinds": {"include": ["StatefulSet"]},
                "gang": {"kinds": ["label"], "label": "team", "minAvailable": 2},
            },
            [
                "get, list, watch statefulsets.apps",
                "list, watch, create, update, delete configmaps",
                "list, watch nodes cluster-wide",
            ],
        ),
    ],
    ids=["argo", "retention", "kubeflow", "live", "gang"],
)
def test_what_only_holds_pods_is_told_apart(scene, plane, rule, lacking):
    scene.grant(("", "pods/eviction", "create"), ("", "pods", "get list watch patch delete"))
    lines = check(scene, policy(rule), status=1, plane=plane)
    assert [line.removeprefix("cannot ").partition(":")[0] for line in starting("HOLDS", lines)] == lacking
    assert not starting("FAILS", lines)


def test_admission_that_refuses_deletes_is_a_failure(scene):
    with refusing(scene, "DELETE", scene.pod("dead")):
        (line,) = starting("HOLDS", check(scene, REPLACED, status=1))
    assert line.startswith(f"rule rule-0 cannot delete {scene.ns}/dead: ")
    assert "frozen" in line


def test_admission_that_refuses_the_label_is_only_a_note(scene):
    with refusing(scene, "UPDATE", scene.pod("dead")):
        (line,) = starting("note", check(scene, REPLACED))
    assert line.startswith(f"rule rule-0 cannot label {scene.ns}/dead: ")
