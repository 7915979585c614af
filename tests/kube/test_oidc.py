"""Refreshing an auth-provider's token, at an issuer on loopback that takes each refresh token once."""

import asyncio
import base64
import json
import os
import ssl
import subprocess
import sys
import time

import pytest
import yaml
from aiohttp import web

from controller.kube.credentials import Credentials
from controller.kube.errors import BadKubeconfig
from controller.kube.kubeconfig import find_target
from tests.kube.logins import login

ACCOUNT = "system:serviceaccount:{}:holder"
EXPIRED = "e30." + base64.urlsafe_b64encode(b'{"exp": 1000}').decode().rstrip("=") + ".c2ln"
USER = """\
users:
- name: other   # é, and a comment
  user: {auth-provider: {name: oidc, config: {id-token: theirs, refresh-token: theirs}}}
- name: admin
  user:
    auth-provider:
      name: oidc
      config:
        client-id: cli
        client-secret: s:t
        id-token: EXPIRED
        idp-certificate-authority: AUTHORITY
        idp-issuer-url: ISSUER
        refresh-token: refresh-0
"""


class Issuer:
    def __init__(self, id_token):
        self.id_token, self.spent, self.rotates = id_token, 0, True

    async def discovery(self, request):
        return web.json_response({"token_endpoint": f"{self.url}/token"})

    async def token(self, request):
        assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"cli:s%3At").decode()
        if dict(await request.post()) != {
            "grant_type": "refresh_token",
            "refresh_token": f"refresh-{self.spent}",
        }:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.spent += 1
        rotated = {"refresh_token": f"refresh-{self.spent}"} if self.rotates else {}
        return web.json_response({"id_token": self.id_token} | rotated)


@pytest.fixture
async def issuer(plane, admin, ns):
    """It hands out a service account's token, as that is a JWT which the API server takes."""
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "holder", "namespace": ns}}
    issuer = Issuer(
        admin.request("POST", f"{admin.path(admin.create(account))}/token", {})["status"]["token"]
    )
    app = web.Application()
    app.router.add_get("/.well-known/openid-configuration", issuer.discovery)
    app.router.add_post("/token", issuer.token)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*plane.serving)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    issuer.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
    yield issuer
    await runner.cleanup()


@pytest.fixture
def path(plane, issuer, tmp_path):
    rest = json.loads(plane.kubeconfig().read_bytes())
    del rest["users"]
    user = USER.replace("EXPIRED", EXPIRED).replace("AUTHORITY", str(plane.ca_file))
    (path := tmp_path / "config").write_text(yaml.safe_dump(rest) + user.replace("ISSUER", issuer.url))
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def stored(path):
    config = find_target(str(path), None).user.auth_provider.config
    return config.get("id-token"), config["refresh-token"]


async def test_only_the_two_tokens_change_in_the_file(path, issuer, ns, tmp_path):
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    before = path.read_text()
    assert await login(link) == ACCOUNT.format(ns)
    after = before.replace(EXPIRED, f'"{issuer.id_token}"').replace("refresh-0", '"refresh-1"')
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == (after, 0o640, True)
    assert sorted(tmp_path.iterdir()) == [path, link]


FORMS = {
    "json": lambda text: json.dumps(yaml.safe_load(text), indent="\t").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "folded": lambda text: text.replace("id-token: e30", "id-token: >-\n          e30").encode(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("line", [f"id-token: {EXPIRED}", "id-token:", ""], ids=["expired", "null", "absent"])
async def test_the_tokens_are_saved_however_the_file_is_written(path, issuer, form, line):
    path.write_bytes(FORMS[form](path.read_text().replace(f"id-token: {EXPIRED}", line)))
    await login(path)
    assert stored(path) == (issuer.id_token, "refresh-1")


async def test_logins_at_the_same_time_spend_one_refresh_token(path, issuer, ns):
    assert await asyncio.gather(*(login(path) for _ in range(4))) == [ACCOUNT.format(ns)] * 4
    assert issuer.spent == 1


async def test_a_refresh_token_that_is_not_rotated_is_kept(path, issuer):
    issuer.rotates = False
    await login(path)
    assert stored(path) == (issuer.id_token, "refresh-0")


async def test_a_rotated_token_is_saved_even_if_no_id_token_comes(path, issuer):
    issuer.id_token = None
    with pytest.raises(BadKubeconfig, match="no id_token"):
        await login(path)
    assert stored(path) == (EXPIRED, "refresh-1")


async def test_a_token_that_expires_during_a_run_is_refreshed(path, issuer, ns):
    claims = base64.urlsafe_b64encode(b'{"exp": %d}' % (time.time() + 3600)).decode()
    edit(path, EXPIRED, f"e30.{claims}.c2ln")
    credentials = Credentials(find_target(str(path), None))
    assert claims in dict((await credentials.current()).headers)["Authorization"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 3595)
        assert dict((await credentials.current()).headers)["Authorization"] == f"Bearer {issuer.id_token}"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("refresh-0", "hunter2", "status 400.*log in again"),
        ("refresh-token: refresh-0", "", "no refresh-token"),
        ("idp-certificate-authority:", "unused:", "certificate verify failed"),
        ("idp-issuer-url: https", "idp-issuer-url: ''\n        unused: https", "no idp-issuer-url"),
        ("refresh-token: refresh-0", "refresh-token: &a refresh-0\n        again: *a", "anchors"),
    ],
)
async def test_a_refresh_that_cannot_succeed_spends_and_changes_nothing(path, issuer, old, new, cause):
    edit(path, old, new)
    before = path.read_bytes()
    with pytest.raises(BadKubeconfig, match=cause) as error:
        await login(path)
    assert (issuer.spent, path.read_bytes(), list(path.parent.iterdir())) == (0, before, [path])
    assert "hunter2" not in str(error.value)


async def test_no_token_is_spent_for_a_kubeconfig_that_came_through_a_pipe(path, issuer):
    ours, theirs = os.pipe()
    os.write(theirs, path.read_bytes())
    os.close(theirs)
    with pytest.raises(BadKubeconfig, match="could not be saved"):
        await login(f"/dev/fd/{ours}")
    os.close(ours)
    assert issuer.spent == 0


async def test_a_refresh_token_is_not_sent_in_the_clear(path, issuer, monkeypatch):
    monkeypatch.setattr("controller.kube.oidc.is_private", lambda url: url.scheme == "https")
    edit(path, issuer.url, issuer.url.replace("https", "http"))
    with pytest.raises(BadKubeconfig, match="not an https URL"):
        await login(path)


async def test_kubectls_lock_is_respected(path, issuer, monkeypatch):
    monkeypatch.setattr("controller.kube.oidc._LOCK_PATIENCE", 0.2)
    (lock := path.with_name("config.lock")).touch()
    with pytest.raises(BadKubeconfig, match=r"config\.lock"):
        await login(path)
    assert (issuer.spent, lock.exists()) == (0, True)


def test_the_library_is_not_imported_for_a_valid_token(path, issuer):
    edit(path, EXPIRED, issuer.id_token)
    code = f"""
import asyncio, sys
from tests.kube.logins import login
asyncio.run(login({str(path)!r}))
assert "kubernetes_asyncio" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
