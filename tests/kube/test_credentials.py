import asyncio
import base64
import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress

import orjson
import pytest
import uvloop
import yaml

from controller.kube import errors
from controller.kube.client import connect
from controller.sandbox.binaries import control_plane_program
from tests.kube.logins import login, user_of
from tests.support.objects import timestamp
from tests.support.waiting import eventually_async

EXEC_API = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PODSWEEP_SERVICE_ACCOUNT_DIR", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def config(plane, tmp_path):
    def write(user=None, **cluster):
        document = orjson.loads(plane.kubeconfig(credentials=user).read_bytes())
        document["clusters"][0]["cluster"] |= {k.replace("_", "-"): v for k, v in cluster.items()}
        (path := tmp_path / "config").write_text(yaml.safe_dump(document))
        return path

    return write


@pytest.fixture
def plugin(tmp_path):
    """Sets what the plugin prints, and gives the user who runs it."""
    (tmp_path / "plugin").write_text('#!/bin/sh\ncat "$ANSWER"\n')
    (tmp_path / "plugin").chmod(0o700)

    def issue(**status):
        answer = tmp_path / "answer"
        answer.write_bytes(orjson.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}))
        env = [{"name": "ANSWER", "value": str(answer)}]
        return {"exec": {"apiVersion": EXEC_API, "command": "./plugin", "args": None, "env": env}}

    return issue


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_the_default_file_is_read_however_it_was_saved(config, tmp_path, encoding):
    text = config().read_text().replace("\n", "\r\n").replace("sandbox", "no")
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_bytes(text.encode(encoding))
    assert await login() == "admin"


SPELLINGS = {
    "a trailing ---": lambda text: text + "---\n",
    "a broken second document": lambda text: text + "---\nusers: [\n",
    "JSON with tabs": lambda text: json.dumps(yaml.safe_load(text), indent="\t"),
    "a tab after a colon": lambda text: text.replace("server: ", "server:\t"),
    "no for false": lambda text: text.replace("    server:", "    insecure-skip-tls-verify: no\n    server:"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_a_file_that_kubectl_takes_is_taken(config, spelling):
    path = config()
    path.write_text(SPELLINGS[spelling](path.read_text()))
    assert await login(path) == "admin"
    kubectl(path)


def kubectl(path):
    subprocess.run(
        [control_plane_program("kubectl"), "--kubeconfig", path, "get", "--raw", "/api"], check=True
    )


async def test_the_first_file_to_set_something_wins(plane, tmp_path, monkeypatch):
    first = {
        "current-context": "mine",
        "contexts": [{"name": "mine", "context": {"cluster": "sandbox", "user": "me"}}],
        "users": [{"name": "me", "user": {"tokenFile": "token"}}],
    }
    (tmp_path / "first").write_text(yaml.safe_dump(first))
    (tmp_path / "token").write_text(plane.tokens["peer"] + "\r\n")
    (tmp_path / "empty").touch()
    files = [tmp_path / "missing", tmp_path / "empty", tmp_path / "first", plane.kubeconfig()]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, [*files, plane.kubeconfig("limited")])))
    assert await login() == "peer"
    assert await login(context="sandbox") == "admin"
    assert await login(plane.kubeconfig("operator")) == "operator"
    with pytest.raises(errors.BadKubeconfig, match="no context named 'other'"):
        await login(context="other")


async def test_no_server_is_assumed():
    with pytest.raises(errors.BadKubeconfig, match="no kubeconfig"):
        await login()


@pytest.mark.parametrize(
    "text",
    ['users:\n- user: {token: "hunter2\n', "- hunter2", "users: hunter2", "\0", "", "[" * 100_000],
    ids=range(6),
)
async def test_a_broken_file_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "broken").write_text(text)
    with pytest.raises(errors.BadKubeconfig, match="broken") as error:
        await login(tmp_path / "broken")
    assert "hunter2" not in str(error.value)


async def test_client_certificates_leave_no_file(plane, config, plugin, tmp_path, monkeypatch):
    certificate, key = plane.authority.issue("holder")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for user in (
        {"client-certificate": str(certificate), "client-key": str(key)},
        {
            "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
            "client-key-data": base64.b64encode(key.read_bytes()).decode(),
        },
        plugin(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text()),
    ):
        async with connect(str(config(user)), None) as client:
            assert await user_of(client) == "holder"
            assert not list(scratch.iterdir())


async def test_a_plugin_runs_again_when_its_token_expires(plane, config, plugin):
    user = plugin(token=plane.tokens["peer"], expirationTimestamp=timestamp(time.time() + 2))
    async with connect(str(config(user)), None) as client:
        assert await user_of(client) == "peer"
        plugin(token=plane.tokens["operator"])

        async def renewed():
            return await user_of(client) == "operator"

        await eventually_async(renewed, 20)


async def test_a_plugin_runs_again_after_a_401(plane, config, plugin):
    async with connect(str(config(plugin(token="revoked"))), None) as client:
        with pytest.raises(errors.Unauthorized):
            await user_of(client)
        plugin(token=plane.tokens["peer"])
        assert await user_of(client) == "peer"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["sh", "-c", "exit 3"], "exit status 3"),
        (["absent"], "not in PATH"),
        (["./absent"], "No such file"),
        (["true"], "decode"),
    ],
)
async def test_a_failing_plugin_is_an_error(config, command, cause):
    with pytest.raises(errors.BadKubeconfig, match=cause):
        await login(config({"exec": {"apiVersion": EXEC_API, "command": command[0], "args": command[1:]}}))


@pytest.fixture
def script(plane, plugin):
    """A user whose plugin runs a shell command before it answers."""

    def user(command, **more):
        run = {"command": "sh", "args": ["-c", f'{command}\n/bin/cat "$ANSWER"']}
        return {"exec": plugin(token=plane.tokens["peer"])["exec"] | run | more}

    return user


async def test_a_plugins_prompt_shows_while_it_waits(config, script, tmp_path, capfd):
    user = script(f"echo enter ABCD >&2; until [ -e {tmp_path}/entered ]; do sleep 0.05; done")
    logging_in = asyncio.create_task(login(config(user)))
    await eventually_async(lambda: "enter ABCD" in capfd.readouterr().err, 10)
    (tmp_path / "entered").touch()
    assert await logging_in == "peer"


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_plugins_child_that_keeps_its_streams_is_not_waited_for(config, script, tmp_path, run):
    (held := tmp_path / "held").touch()
    try:
        user = script(f"while [ -e {held} ]; do sleep 0.05; done &")
        assert run(asyncio.wait_for(login(config(user)), 20)) == "peer"
    finally:
        held.unlink()


async def test_a_plugin_is_looked_up_in_our_path_and_not_in_its_own(config, script):
    user = script('[ "$PATH" = /nowhere ] || exit 1')
    user["exec"]["env"].append({"name": "PATH", "value": "/nowhere"})
    assert await login(config(user)) == "peer"


async def test_a_plugin_that_needs_a_terminal_is_not_run_without_one(config, script):
    with pytest.raises(errors.BadKubeconfig, match="not a terminal"):
        await login(config(script("true", interactiveMode="Always")))


@pytest.mark.parametrize("provide", [True, False])
@pytest.mark.parametrize("extension", [None, {"audience": "7", "port": 7, "deep": [True, {"none": None}]}])
async def test_a_plugin_is_told_what_kubectl_tells_it(config, script, tmp_path, provide, extension):
    told = tmp_path / "told"
    user = script(
        f'printf %s "$KUBERNETES_EXEC_INFO" >{told}', provideClusterInfo=provide, interactiveMode="Never"
    )
    extensions = extension and [{"name": "client.authentication.k8s.io/exec", "extension": extension}]
    path = config(user, tls_server_name="localhost", disable_compression=True, extensions=extensions)
    await login(path)
    ours = orjson.loads(told.read_bytes())
    told.unlink()
    kubectl(path)
    assert ours == orjson.loads(told.read_bytes())
    assert ("cluster" in ours["spec"]) == provide


async def test_a_plugin_that_hangs_is_ended_with_its_children(config, tmp_path, monkeypatch):
    monkeypatch.setattr("controller.kube.credentials._PLUGIN_TIMEOUT", 2)
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    script = f"exec 3>{pipe}; echo started >&3; sleep 20 & wait"
    with pytest.raises(errors.BadKubeconfig, match="no answer in 2 s"):
        await login(config({"exec": {"apiVersion": EXEC_API, "command": "sh", "args": ["-c", script]}}))

    def nobody_holds_the_pipe():
        with suppress(BlockingIOError):
            return os.read(reader, 100) == b""

    assert os.read(reader, 100) == b"started\n"
    await eventually_async(nobody_holds_the_pipe, 10)
    os.close(reader)


async def test_a_rotated_service_account_token_is_picked_up(plane, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    (tmp_path / "ca.crt").write_bytes(plane.ca_file.read_bytes())
    (tmp_path / "namespace").write_text("home")
    (tmp_path / "token").write_text("expired")
    async with connect(None, None) as client:
        (tmp_path / "token").write_text(plane.tokens["peer"])
        assert (await user_of(client), client.namespace) == ("peer", "home")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "mistyped"))
    with pytest.raises(errors.BadKubeconfig, match="mistyped"):
        await login()


async def test_impersonation_is_kept(plane, config):
    assert await login(config({"token": plane.token, "as": "reader"})) == "reader"


async def test_the_server_must_prove_its_name(config):
    assert await login(config(tls_server_name="localhost")) == "admin"
    for wrong in ({"tls_server_name": "other.invalid"}, {"certificate_authority": None}):
        with pytest.raises(errors.Unreachable, match="certificate"):
            await login(config(**wrong))
    assert await login(config(certificate_authority=None, insecure_skip_tls_verify=True)) == "admin"


async def test_a_path_in_the_server_url_is_kept(config, proxy):
    with pytest.raises(errors.NoSuchResource):
        await login(config(server=f"{proxy.url}/clusters/one/"))
    assert proxy.requests[0].path.startswith("/clusters/one/apis/")


async def test_requests_go_through_the_proxy_url(plane, config):
    heads = []

    async def relay(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        assert await login(config(proxy_url=f"http://me:word@127.0.0.1:{port}")) == "admin"
    assert heads[0].startswith(b"CONNECT 127.0.0.1:%d" % plane.port)
    assert base64.b64encode(b"me:word") in heads[0]
    assert plane.token.encode() not in heads[0]
