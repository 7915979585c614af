import base64
from urllib.request import urlopen

import orjson

from tests.support import objects
from tests.support.admin import Admin
from tests.support.kubelet import Kubelet


def test_a_pod_that_finishes_between_the_kubelets_read_and_write_stays_finished(plane, admin, ns, eventually):
    class Overtaken(Admin):
        def patch(self, target, patch):
            if target.endswith("/first/status"):
                admin.patch(target, {"status": objects.pod_status("Failed")})
            return super().patch(target, patch)

    def phases():
        return [pod["status"]["phase"] for pod in admin.pods(ns)]

    with Overtaken(plane.url, plane.ca_file, plane.token) as slow, Kubelet(slow, ns):
        for name in ("first", "second"):
            admin.create(objects.pod(name, ns, phase="Failed") | {"status": {}})  # Pending, never restarted
        eventually(lambda: phases() == ["Failed", "Running"])


def test_a_delete_that_was_cut_off_between_its_two_steps_is_finished(plane, admin, ns, eventually):
    def etcd(verb, **body):
        key = base64.b64encode(f"/registry/pods/{ns}/half".encode()).decode()
        with urlopen(f"{plane.etcd_url}/v3/kv/{verb}", orjson.dumps({"key": key, **body})) as reply:
            return orjson.loads(reply.read())

    pod = admin.create(objects.pod("half", ns, phase="Failed"))
    removed = int(admin.request("DELETE", admin.path(pod))["metadata"]["resourceVersion"])
    etcd("put", value=etcd("range", revision=removed - 1)["kvs"][0]["value"])
    assert "deletionTimestamp" in admin.get(pod)["metadata"]
    with Kubelet(admin, ns):
        eventually(lambda: admin.find(pod) is None)
