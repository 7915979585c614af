"""A control plane that can be filled with many pods quickly, and counted without loading it."""

import base64
import time
import uuid
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import orjson
import psutil

from tests.support import objects
from tests.support.command import Podsweep
from tests.support.crds import standard_crds
from tests.support.plane import ControlPlane

NODES = 50
_TEMPLATES = 1000
_TXN = 100


def _b64(data):
    return base64.b64encode(data).decode()


def _key(namespace, name):
    return _b64(f"/registry/pods/{namespace}/{name}".encode())


def pod_name(number):
    """All names are of one length, which is what lets a stored pod be copied under another."""
    return f"pod-{number:07}"


def ordinary_pod(number, namespace, **keys):
    """About 6 kB as served. One label and one annotation are its own; the rest it shares with some."""
    name = pod_name(number)
    group = f"service-{number % 200}"
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": group,
        "uid": f"{namespace}-{group}",
        "controller": True,
    }
    keys = {"owner": owner, "node": f"node-{number % NODES}", "ended": time.time() - 7200 - number} | keys
    labels, annotations = {"example.com/instance": name}, {"example.com/sandbox": f"{name}.{namespace}.net"}
    return objects.pod(
        name,
        namespace,
        heavy=True,
        labels=labels,
        annotations=annotations | keys.pop("annotations", {}),
        **keys,
    )


class Stage:
    def __init__(self, plane, podsweep):
        self.plane, self.admin, self.podsweep = plane, plane.admin, podsweep
        self._etcd = HTTPConnection(urlsplit(plane.etcd_url).netloc)
        self._servers = [psutil.Process(process.pid) for process in (plane.api_server, plane.etcd)]
        self._namespaces = 0

    def namespace(self):
        self._namespaces += 1
        return self.admin.create(objects.namespace(f"bench-{self._namespaces}"))["metadata"]["name"]

    def fill(self, namespace, count, build, prepare=None):
        """Creates some pods through the API, and puts the rest in etcd as copies with new names and UIDs."""
        created = self.admin.create_all(
            build(number) for number in range(min(count, _TEMPLATES, max(200, count // 20)))
        )
        if prepare:
            prepare()
        templates = [
            (self._stored(namespace, metadata["name"]), metadata["name"].encode(), metadata["uid"].encode())
            for metadata in (pod["metadata"] for pod in created)
        ]
        for start in range(len(templates), count, _TXN):
            puts = []
            for number in range(start, min(count, start + _TXN)):
                value, name, uid = templates[number % len(templates)]
                value = value.replace(name, pod_name(number).encode()).replace(
                    uid, str(uuid.uuid4()).encode()
                )
                puts.append({"requestPut": {"key": _key(namespace, pod_name(number)), "value": _b64(value)}})
            self._ask("txn", {"success": puts})
        self.settle()

    def count(self, namespace):
        return int(self._ask("range", self._range(namespace) | {"count_only": True}).get("count", 0))

    def empty(self, namespace):
        self._ask("deleterange", self._range(namespace))
        self.settle()

    def server_cpu(self):
        return sum(sum(server.cpu_times()[:2]) for server in self._servers)

    def settle(self):
        """Waits until the servers have digested what they were given."""
        for _ in range(600):
            before = self.server_cpu()
            time.sleep(0.5)
            if self.server_cpu() - before < 0.1:
                return

    def _stored(self, namespace, name):
        return base64.b64decode(self._ask("range", {"key": _key(namespace, name)})["kvs"][0]["value"])

    def _range(self, namespace):
        prefix = f"/registry/pods/{namespace}".encode()
        return {"key": _b64(prefix + b"/"), "range_end": _b64(prefix + b"0")}

    def _ask(self, verb, body):
        self._etcd.request("POST", f"/v3/kv/{verb}", orjson.dumps(body))
        reply = self._etcd.getresponse()
        answer = reply.read()
        assert reply.status == 200, answer
        return orjson.loads(answer)


@contextmanager
def stage():
    with ControlPlane() as plane:
        plane.admin.install_crds(standard_crds())
        plane.admin.create_all(objects.node(f"node-{number}") for number in range(NODES))
        yield Stage(plane, Podsweep(plane, plane.directory))
