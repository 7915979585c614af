"""`-f` on what kubectl and other tools really write."""

import gzip
import io
import os
import re
import subprocess
import tarfile
from pathlib import Path

import orjson
import pytest
import yaml

from controller.sandbox.binaries import control_plane_program
from policies.formats.dumps.read import read_dump
from tests.cli.offline import the_error
from tests.support.objects import manifest
from tests.support.plane import ControlPlane

ROOT = Path(__file__).parents[2]


def pod(name, version="1", phase="Running", namespace="shop"):
    made = manifest("v1", "Pod", name, namespace, status={"phase": phase})
    made["metadata"] |= {"uid": name, "resourceVersion": version, "creationTimestamp": "2026-01-01T00:00:00Z"}
    return made


ONE = orjson.dumps(pod("a"))


def shell(plane, folder):
    """Runs a script in which kubectl reaches this control plane."""
    path = f"{control_plane_program('kubectl').parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "HOME": str(folder), "KUBECONFIG": str(plane.kubeconfig())}
    return lambda script: subprocess.run(["sh", "-ec", script], cwd=folder, env=env, check=True)


@pytest.fixture
def sh(plane, ns, tmp_path):
    run = shell(plane, tmp_path)
    run(f"for pod in a b; do kubectl run -n {ns} $pod --image app; done")
    return run


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize("output", ["json", "yaml"])
@pytest.mark.parametrize("where", ["> dump", "| gzip > dump", "--output-directory dump"])
def test_cluster_info_dump_is_read(offline, sh, ns, output, where):
    sh(f"kubectl create deployment -n {ns} web --image app")
    sh(f"kubectl cluster-info dump --namespaces {ns},kube-public -o {output} {where}")
    plan = offline.plan("-f", "dump")
    assert [each["name"] for each in plan["pods"] if each["namespace"] == ns] == ["a", "b"]
    assert any(re.fullmatch(r"Ignored .*\b1 Deployment\.apps.*", note) for note in plan["notes"])


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_a_pod_that_a_watch_saw_deleted_is_left_out(offline, sh, ns, output):
    sh(f"""
        kubectl get pods -n {ns} --watch --output-watch-events -o {output} --request-timeout 60s > dump &
        until grep -qs ADDED dump; do sleep 0.1; done
        kubectl delete pod -n {ns} a
        until grep -q DELETED dump; do sleep 0.1; done
        kill $!
    """)
    assert offline.pods("-f", "dump").keys() == {"b"}


def test_a_deletion_hides_older_versions_but_not_a_namesake_in_whatever_order(offline):
    events = [("DELETED", pod("a", "9")), ("ADDED", pod("a", "10")), ("DELETED", pod("b", "5"))]
    lines = [orjson.dumps({"type": kind, "object": each}) for kind, each in events]
    lines.append(orjson.dumps(pod("b", "4")))
    for order in (lines, lines[::-1]):
        assert offline.pods("-f", offline.file(b"\n".join(order))).keys() == {"a"}


def test_a_must_gather_folder_is_read_and_what_is_ignored_is_counted(offline, tmp_path):
    secrets = [manifest("v1", "Secret", name, "shop", type="Opaque") for name in "xy"]
    files = {
        "namespaces/shop/core/pods.yaml": {"apiVersion": "v1", "kind": "PodList", "items": [pod("a")]},
        "namespaces/shop/pods/a/a.yaml": pod("a"),
        "namespaces/shop/core/secrets.yaml": secrets,
        "namespaces/shop/core/configmaps.yaml": [manifest("v1", "ConfigMap", "z", "shop")],
        ".hidden/pods.yaml": pod("hidden"),
    }
    write(tmp_path / "must", {name: yaml.dump(content).encode() for name, content in files.items()})
    others = {"etcd/health.json": b'[{"health": true}]', "etcd/none.json": b"", "a/current.log": b"\xff{"}
    write(tmp_path / "must", others | {"more.JSON.gz": gzip.compress(orjson.dumps(pod("b")))})
    plan = offline.plan("-f", "must")
    assert [each["name"] for each in plan["pods"]] == ["a", "b"]
    assert [note for note in plan["notes"] if note.startswith("Ignored")] == [
        "Ignored 3 objects that no decision needed: 2 Secret, 1 ConfigMap.",
        "Ignored 2 files without Kubernetes objects: must/etcd/health.json, must/etcd/none.json.",
    ]


def tarred():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("pods.json"))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"d": gzip.compress(ONE)[:-9]}, "d: the gzip file is truncated"),
        ({"d": gzip.compress(ONE)[:-8] + bytes(8)}, "d: the gzip file is damaged"),
        ({"d": tarred()}, "d: this is an archive; unpack it"),
        ({"d/notes.json": b"{}", "d/logs.txt": ONE}, "d: no .json or .yaml file"),
        ({"d/a.json": ONE, "d/b.json": ONE[:-5]}, "d/b.json:1: the dump is truncated"),
        (
            {"d/a.json": ONE, "d/b.json": ONE[:-5].decode().encode("utf-16")},
            "d/b.json:1: the dump is truncated",
        ),
        ({"d/a.json": ONE, "d/b.json": ONE + b"\n{}"}, "d/b.json:2: this is no Kubernetes object"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_whole_is_refused_with_its_cause(offline, tmp_path, files, error):
    write(tmp_path, files)
    assert the_error(offline.call("plan", "-f", "d", status=2)).startswith(f"Error: {error}")


def documented_command():
    return re.search(r"### Dumps\n\n```sh\n(.*?)```", (ROOT / "docs/commands.md").read_text(), re.DOTALL)[1]


def test_the_documented_command_works_without_any_operator(offline, tmp_path):
    with ControlPlane() as bare:
        shell(bare, tmp_path)(f"kubectl run a --image app\n{documented_command()}")
    assert offline.pods("-f", "dump.json").keys() == {"a"}


def test_the_documented_command_asks_for_every_served_kind_that_the_chart_lets_podsweep_list(plane, tmp_path):
    shell(plane, tmp_path)(f"""
        kubectl api-resources -o name > served
        kubectl() {{ command kubectl -v 6 "$@" 2>> requests; }}
        {documented_command()}
    """)
    asked = re.findall(r"/(?:api|apis/([^/]+))/v\w+/(\w+)\?", (tmp_path / "requests").read_text())
    roles = [
        orjson.loads(bytes(raw))
        for file in (ROOT / "deploy/manifests/dry-run").glob("*.yaml")
        if file.name != "kustomization.yaml"
        for kind, raw in read_dump(file.read_bytes(), file.name)
        if kind.name == "ClusterRole"
    ]
    served = (tmp_path / "served").read_text().split()
    listed = {
        (group, resource)
        for role in roles
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        if "list" in rule["verbs"] and f"{resource}.{group}".rstrip(".") in served
    }
    assert ("argoproj.io", "workflows") in listed
    assert listed - set(asked) == set()
