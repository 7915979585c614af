import os
import signal
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

from tests.support import objects
from tests.support.admin import Admin, ApiError
from tests.support.kubelet import CRASH_LOOPING, READY, Kubelet, Step
from tests.support.plane import ControlPlane


def test_a_pod_is_created_with_its_status(admin, ns):
    pod = admin.create(objects.pod("a", ns, phase="Failed", reason="Evicted", exit_code=3, ended=86400))
    ended = pod["status"]["containerStatuses"][0]["state"]["terminated"]
    assert (pod["status"]["phase"], pod["status"]["reason"]) == ("Failed", "Evicted")
    assert (ended["exitCode"], ended["finishedAt"]) == (3, "1970-01-02T00:00:00Z")


def test_a_heavy_pod_has_an_ordinary_weight(admin, ns):
    assert 5500 < len(orjson.dumps(admin.create(objects.pod("a", ns, heavy=True)))) < 6800


def test_a_workflow_status_is_written_without_a_subresource(admin, ns):
    workflow = admin.create(objects.workflow("w", ns, strategy="OnPodSuccess", nodes={"a": "Running"}))
    admin.create(objects.workflow_pod(workflow, "a"))
    admin.patch_status(workflow, {"nodes": objects.workflow_nodes({"a": "Failed"})})
    assert admin.get(workflow)["status"]["nodes"]["a"]["phase"] == "Failed"


def test_clearing_removes_live_and_finalized_pods(admin, ns):
    admin.create_all([objects.pod("a", ns), objects.pod("b", ns, finalizers=["example.com/hold"])])
    admin.clear_pods(ns)
    assert admin.pods(ns) == []


def test_the_limited_user_has_no_rights(plane):
    with (
        Admin(plane.url, plane.ca_file, plane.tokens["limited"]) as client,
        pytest.raises(ApiError) as raised,
    ):
        client.pods()
    assert raised.value.code == 403


def test_the_audit_log_tells_users_apart_and_is_current(plane, admin, audit, ns):
    pod = admin.create(objects.pod("a", ns, phase="Failed"))
    with Admin(plane.url, plane.ca_file, plane.tokens["podsweep"]) as client:
        client.patch(pod, {"metadata": {"labels": {"a": "b"}}})
        client.delete(pod, preconditions={"uid": pod["metadata"]["uid"]})
    patch, delete = audit.writes(namespace=ns)
    assert (patch.verb, patch.body) == ("patch", {"metadata": {"labels": {"a": "b"}}})
    assert (delete.code, delete.body["preconditions"]) == (200, {"uid": pod["metadata"]["uid"]})


def test_the_kubelet_binds_runs_and_lets_go(admin, ns, eventually):
    scripts = {"ends": [READY, Step("Succeeded", after=0.1)], "loops": [CRASH_LOOPING]}
    with Kubelet(admin, ns, bind="node-1", script=lambda pod: scripts[pod["metadata"]["name"]]):
        ends, loops = admin.create_all(objects.pod(name, ns, phase="Pending", node=None) for name in scripts)
        eventually(lambda: admin.get(ends)["status"]["phase"] == "Succeeded")
        eventually(lambda: "CrashLoopBackOff" in str(admin.get(loops)["status"]))
        admin.delete(loops)
        eventually(lambda: admin.find(loops) is None)


def test_nothing_survives_a_killed_parent(eventually):
    read, write = os.pipe()
    program = (
        "from controller.sandbox.processes import ProcessGroup; import time;"
        "group = ProcessGroup(); child = group.spawn(['sleep', '100']);"
        "print(group.directory, child.pid, flush=True); time.sleep(100)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=write) as parent, os.fdopen(read) as output:
        os.close(write)
        directory, pid = output.readline().split()
        parent.send_signal(signal.SIGKILL)

    def state():
        return subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()

    eventually(lambda: state()[:1] in ("", "Z") and not Path(directory).exists())


def test_objects_outlive_restarts_and_nothing_outlives_the_plane():
    with ControlPlane() as plane:
        plane.admin.create(objects.pod("a"))
        plane.restart_etcd()
        plane.restart_api_server()
        assert plane.admin.pod_names() == {"a"}
    assert not plane.etcd.running
    assert not plane.api_server.running
    assert not plane.directory.exists()
