"""Objects and kinds that are a burden to whoever reads them."""

import base64
import gzip
from functools import cache

import orjson

from controller.sandbox.processes import free_port
from tests.support import objects
from tests.support.crds import crd
from tests.support.waiting import eventually


def kind_without_its_webhook(admin, group, namespace):
    """Returns a stored Build that cannot be converted to the preferred version, and so cannot be watched."""
    admin.install_crds([definition := crd(group, "Build")])
    build = admin.create(objects.manifest(f"{group}/v1", "Build", "build", namespace))
    (stored,) = definition["spec"]["versions"]
    webhook = {
        "conversionReviewVersions": ["v1"],
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
    }
    spec = {
        "versions": [stored, stored | {"name": "v2", "storage": False}],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    admin.patch(definition, {"spec": spec})
    eventually(lambda: admin.get(f"/apis/{group}")["preferredVersion"]["version"] == "v2")
    return build


def made_up_owner(number):
    """Of a kind that is not served: in a group that is, or in one of its own."""
    group = f"group-{number}.example.com" if number % 2 else "apps"
    return {"apiVersion": f"{group}/v1", "kind": f"Kind{number}", "name": "x", "uid": f"made-up-{number}"}


def many_labels(name, size):
    """About `size` bytes of them, which no other pod shares."""
    return {f"{name}-{number:x}": f"{name}-{number}".ljust(63, "x") for number in range(size // 85)}


@cache
def compressed_nodes(size):
    """Finished nodes that expand to about `size` bytes. One has the ID `step`."""
    nodes = objects.workflow_nodes(dict.fromkeys(["step", *map(str, range(size // 1100))], "Succeeded"))
    parameters = [{"name": f"parameter-{number}", "value": "x" * 15} for number in range(20)]
    text = orjson.dumps({key: node | {"inputs": {"parameters": parameters}} for key, node in nodes.items()})
    return {"nodes": None, "compressedNodes": base64.b64encode(gzip.compress(text)).decode()}
