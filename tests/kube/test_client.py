import asyncio
import base64
import itertools
import ssl
from functools import partial

import aiohttp
import orjson
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from controller.kube import errors
from controller.kube.client import JSON, MERGE_PATCH, METADATA, connect
from controller.kube.resources import NODES, PODS
from controller.sandbox.processes import free_port
from tests.support.objects import manifest, pod
from tests.support.waiting import eventually_async

ADMISSION = "admissionregistration.k8s.io/v1"
POD_DELETIONS = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]}

both_replies = pytest.mark.parametrize("accept", [JSON, METADATA], ids=["json", "metadata"])


async def outcome(request):
    try:
        await request
    except errors.KubeError as error:
        return error
    return None


@pytest.mark.parametrize("text", ["", ".", "..", "/", "a/eviction"])
def test_no_name_reaches_a_collection(text):
    for arguments in (("ns", text), (text, "name"), (text,), (None, "name"), ("ns", None, "eviction")):
        with pytest.raises(errors.BadName):
            PODS.path(*arguments)


def test_names_stay_text():
    assert NODES.path("ignored", "a?b#%2e") == "/api/v1/nodes/a%3Fb%23%252e"


async def test_a_webhook_denial_is_a_refusal_whatever_its_code(client, plane, admin, ns):
    async def deny(request):
        review = await request.json()
        status = {"code": code, "message": "no\nway", "details": {"name": "p"}}
        verdict = {"uid": review.pop("request")["uid"], "allowed": False, "status": status}
        return web.json_response(review | {"response": verdict})

    def delete(accept):
        return outcome(client.request("DELETE", PODS.path(ns, "p"), body={"dryRun": ["All"]}, accept=accept))

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*plane.serving)
    server = RawTestServer(deny)
    await server.start_server(ssl=tls)
    trusted = base64.b64encode(plane.ca_file.read_bytes()).decode()
    hook = {
        "name": "deny.example.com",
        "clientConfig": {"url": str(server.make_url("/")), "caBundle": trusted},
        "rules": [POD_DELETIONS],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "admissionReviewVersions": ["v1"],
    }
    admin.create(pod("p", ns))
    hooks = admin.create(manifest(ADMISSION, "ValidatingWebhookConfiguration", ns, webhooks=[hook]))
    try:
        for code, accept in itertools.product((400, 403, 404, 409, 429, 500), (JSON, METADATA)):
            error = await eventually_async(partial(delete, accept))
            assert (type(error), error.code) == (errors.Refused, code)
            assert "no way" in str(error)
    finally:
        admin.delete(hooks)
        await server.close()


@both_replies
async def test_failures_are_told_apart(client, limited, admin, ns, accept):
    admin.create(pod("p", ns, phase="Failed"))
    path = PODS.path(ns, "p")
    for wrong in ({"uid": "other"}, {"resourceVersion": "1"}):
        with pytest.raises(errors.Conflict):
            await client.request("DELETE", path, body={"preconditions": wrong}, accept=accept)
        with pytest.raises(errors.Conflict):
            await client.request(
                "PATCH", path, body={"metadata": wrong}, content_type=MERGE_PATCH, accept=accept
            )
    with pytest.raises(errors.Forbidden, match="cannot delete"):
        await limited.request("DELETE", path, accept=accept)
    await client.request("DELETE", path, accept=accept)
    with pytest.raises(errors.NotFound) as gone:
        await client.request("DELETE", path, accept=accept)
    assert (gone.value.name, gone.value.kind) == ("p", "pods")
    for unserved in ("/apis/nothing.example.com/v1/things/p", f"/api/v1/namespaces/{ns}/things/p"):
        with pytest.raises(errors.NoSuchResource):
            await client.request("GET", unserved, accept=accept)


@both_replies
@pytest.mark.parametrize(("reason", "code"), [("Invalid", 422), ("Forbidden", 403)])
async def test_an_admission_policy_is_not_a_missing_permission(client, admin, ns, accept, reason, code):
    scope = {"matchLabels": {"kubernetes.io/metadata.name": ns}}
    spec = {
        "matchConstraints": {"resourceRules": [POD_DELETIONS], "namespaceSelector": scope},
        "validations": [{"expression": "request.userInfo.username == 'admin'", "reason": reason}],
    }
    policy = admin.create(manifest(ADMISSION, "ValidatingAdmissionPolicy", ns, spec=spec))
    bound = {"policyName": ns, "validationActions": ["Deny"]}
    binding = admin.create(manifest(ADMISSION, "ValidatingAdmissionPolicyBinding", ns, spec=bound))
    admin.create(pod("p", ns))
    error = await eventually_async(
        lambda: outcome(client.request("DELETE", PODS.path(ns, "p"), body={"dryRun": ["All"]}, accept=accept))
    )
    admin.delete(binding)
    admin.delete(policy)
    assert (type(error), error.code) == (errors.Refused, code)


@both_replies
async def test_a_budget_is_neither_overload_nor_outage(client, admin, ns, accept):
    admin.create(pod("p", ns))
    eviction = manifest("policy/v1", "Eviction", "p", ns)
    for name, code in (("one", 429), ("two", 500)):
        spec = {"minAvailable": 1, "selector": {}}
        admin.create(manifest("policy/v1", "PodDisruptionBudget", name, ns, spec=spec))
        with pytest.raises(errors.BudgetRefusal) as refusal:
            await client.request("POST", PODS.path(ns, "p", "eviction"), body=eviction, accept=accept)
        assert refusal.value.code == code


async def test_a_terminating_namespace_refuses(client, admin, ns):
    admin.delete(f"/api/v1/namespaces/{ns}")
    create = {"body": pod("p", ns), "params": {"dryRun": "All"}}
    error = await eventually_async(lambda: outcome(client.request("POST", PODS.path(ns), **create)))
    assert type(error) is errors.Refused


async def test_metadata_comes_alone(client, admin, ns):
    admin.create(pod("p", ns))
    assert "spec" not in orjson.loads(await client.read(PODS.path(ns, "p"), accept=METADATA))


@pytest.mark.parametrize("body", [None, {}])
@pytest.mark.parametrize("warm", [False, True])
async def test_a_withheld_write_sends_nothing(client, proxy, body, warm):
    if warm:
        await client.read("/version")
    with pytest.raises(errors.Withheld):
        await client.request("DELETE", PODS.path("default", "p"), body=body, guard=lambda: False)
    await client.read("/version")
    assert not proxy.seen("DELETE")


OTHER_WAYS_TO_SEND = {
    "write": lambda body, writer: body.write(writer),
    "the value": lambda body, writer: writer.write(body._value),
    "decode": lambda body, writer: writer.write(body.decode().encode()),
}


@pytest.mark.parametrize("way", OTHER_WAYS_TO_SEND)
@pytest.mark.parametrize("body", [None, {}])
async def test_the_guard_holds_however_aiohttp_sends_a_body(plane, admin, ns, monkeypatch, way, body):
    async def write_bytes(request, writer, connection, _length):
        writer.send_headers()
        await asyncio.sleep(0.2)  # for the server to act on them, if they are enough
        try:
            await OTHER_WAYS_TO_SEND[way](request.body, writer)
        except Exception:
            connection.protocol.set_exception(aiohttp.ClientConnectionError())

    stays = admin.create(pod("p", ns, phase="Failed"))
    monkeypatch.setattr(aiohttp.ClientRequest, "write_bytes", write_bytes)
    async with connect(str(plane.kubeconfig("podsweep")), None) as client:
        error = await outcome(client.request("DELETE", PODS.path(ns, "p"), body=body, guard=lambda: False))
    assert (isinstance(error, errors.Withheld | errors.Unreachable), admin.find(stays)) == (True, stays)


@pytest.mark.parametrize(("header", "seconds"), [(2, 2), (3600, 10), (None, 1), ("soon", 1)])
async def test_overload_says_how_long_to_wait(client, proxy, header, seconds):
    proxy.answer(429, retry_after=header)
    with pytest.raises(errors.Overloaded) as overload:
        await client.request("DELETE", PODS.path("default", "p"))
    assert overload.value.retry_after == seconds


async def test_only_the_read_that_was_told_to_wait_does(client, proxy):
    proxy.answer(429, path="/version", times=1, retry_after=2)
    told = asyncio.create_task(client.read("/version"))
    await eventually_async(proxy.seen)
    await asyncio.sleep(0.1)  # for the answer to arrive
    await client.read("/api")
    await told
    first, other, again = proxy.requests
    assert (other.path, again.received - first.received >= 2) == ("/api", True)


@pytest.mark.parametrize("method", ["DELETE", "PUT", "PATCH", "POST"])
async def test_a_write_is_never_sent_twice(client, proxy, method):
    await client.read("/version")
    proxy.drop_reply(method)
    with pytest.raises(errors.Unreachable):
        await client.request(method, PODS.path("default", "p"), body={})
    assert len(proxy.seen(method)) == 1


async def test_a_read_outlasts_brief_failures_only(client, proxy):
    proxy.answer(500, times=1)
    proxy.cut(times=1)
    assert b"gitVersion" in await client.read("/version")
    assert proxy.requests[0].headers["User-Agent"].startswith("podsweep/")
    proxy.answer(503)
    with pytest.raises(errors.ServerError):
        await client.read("/version")


async def test_a_hung_request_times_out(client, proxy):
    with proxy.stall(), pytest.raises(errors.Unreachable, match="in time"):
        await client.request("GET", "/version", timeout=0.2)


async def test_an_unreachable_server_is_named_and_observed(plane):
    server, seen = f"https://127.0.0.1:{free_port()}", []
    async with connect(str(plane.kubeconfig(server=server)), None, lambda *a: seen.append(a[:2])) as client:
        with pytest.raises(errors.Unreachable, match=server):
            await client.request("GET", "/version")
    assert seen == [("GET", "<error>")]
