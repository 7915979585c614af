"""Makes the real API server hang, fail or reject, by a webhook on loopback or by a priority level."""

import base64
import secrets
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson

from tests.support import objects
from tests.support.admin import ApiError
from tests.support.waiting import eventually

DELETES = {"operations": ["DELETE"], "resources": ["pods"]}
WRITES = {"operations": ["UPDATE", "DELETE"], "resources": ["pods"]}
EVICTIONS = {"operations": ["CREATE"], "resources": ["pods/eviction"]}
_PROBE = "webhook-probe"
_WAITS = {"hangs": None, "dawdles": 0.1}


class _Webhook(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, plane, fault):
        super().__init__(("127.0.0.1", 0), _Review)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*plane.serving)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.fault, self.calls, self.released = fault, [], threading.Event()

    def handle_error(self, *_):
        """The API server hangs up on a call that takes too long."""


class _Review(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        fault = "denies" if request["name"] == _PROBE else self.server.fault
        if request["name"] != _PROBE:
            self.server.calls.append(request)
        if allowed := fault in _WAITS:
            self.server.released.wait(_WAITS[fault])
        response = {"uid": request["uid"], "allowed": allowed, "status": {"code": 500}}
        body = orjson.dumps(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )
        self.send_response(500 if fault == "fails" else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _is_denied(admin, namespace):
    path, probe = admin.collection("v1", "Secret", namespace), {"metadata": {"name": _PROBE}}
    try:
        admin.request("POST", f"{path}?dryRun=All", probe)
    except ApiError as error:
        return "denied" in str(error)
    return False


@contextmanager
def webhook(plane, namespaces, rule, fault, timeout=30):
    """One that "hangs" until the block ends, "dawdles", "fails" with HTTP 500, or "denies" with that code.

    Yields the list of the requests that it has been asked about.
    """
    with _Webhook(plane, fault) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        chosen = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
        hook = {
            "name": "sick.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(plane.ca_file.read_bytes()).decode(),
            },
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"]} | each
                for each in (rule, {"operations": ["CREATE"], "resources": ["secrets"]})
            ],
            "namespaceSelector": {"matchExpressions": [chosen]},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": timeout,
        }
        kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
        made = plane.admin.create(objects.manifest(*kind, secrets.token_hex(4)) | {"webhooks": [hook]})
        try:
            eventually(lambda: _is_denied(plane.admin, namespaces[0]))
            yield server.calls
        finally:
            plane.admin.delete(made)
            eventually(lambda: not _is_denied(plane.admin, namespaces[0]))
            server.released.set()
            server.shutdown()


@contextmanager
def small_priority_level(plane):
    """Gives the user `limited` every right, and a few seats for writes to pods. The rest are rejected."""
    admin, name = plane.admin, f"small-{secrets.token_hex(4)}"
    flow, rbac = "flowcontrol.apiserver.k8s.io/v1", "rbac.authorization.k8s.io/v1"
    limited = {"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    writes = {"verbs": ["patch", "delete"], "apiGroups": [""], "resources": ["pods"], "namespaces": ["*"]}
    schema = {
        "priorityLevelConfiguration": {"name": name},
        "matchingPrecedence": 100,
        "rules": [{"subjects": [{"kind": "User", "user": {"name": "limited"}}], "resourceRules": [writes]}],
    }
    binding = {
        "subjects": [{"kind": "User", "name": "limited"}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
    }
    made = [
        admin.create(manifest)
        for manifest in (
            objects.manifest(rbac, "ClusterRoleBinding", name) | binding,
            objects.manifest(
                flow, "PriorityLevelConfiguration", name, spec={"type": "Limited", "limited": limited}
            ),
            objects.manifest(flow, "FlowSchema", name, spec=schema),
        )
    ]
    try:
        eventually(lambda: admin.get(made[-1]).get("status", {}).get("conditions"))
        yield plane.kubeconfig("limited")
    finally:
        for each in made:
            admin.delete(each)
