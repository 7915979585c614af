"""Turns a kubeconfig's user into headers and a TLS context, and keeps them current."""

import asyncio
import base64
import math
import ssl
import tempfile
import time
from dataclasses import dataclass
from urllib.parse import quote

import msgspec
from yarl import URL

from controller.kube import oidc
from controller.kube.errors import BadKubeconfig
from controller.kube.kubeconfig import Plugin, Target, is_private, material
from controller.kube.plugins import Issued, cluster_info, run_plugin
from controller.kube.proxies import environment_proxy

# The kubelet replaces a token minutes before it expires.
_REREAD_FILES = 60.0
# Long enough for a login in a browser.
_PLUGIN_TIMEOUT = 120.0
# The least time before a plugin or an issuer that failed, or gave an expired token, is asked again.
_PAUSE = 1.0


@dataclass(frozen=True, repr=False)
class Identity:
    headers: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext


class Credentials:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.server = _url("the kubeconfig's server", target.cluster.server).with_user(None)
        self.proxy = _proxy(target, self.server)
        self._identity: Identity | None = None
        # On the wall clock, as a plugin's expiry is.
        self._good_until = 0.0
        self._loading: asyncio.Task[Identity] | None = None
        self._failed_at = -math.inf
        # Connections are pooled by TLS context, so it is replaced only when its material changes.
        self._tls: tuple[tuple[bytes, ...], ssl.SSLContext] | None = None

    async def current(self) -> Identity:
        if self._identity and time.time() < self._good_until:
            return self._identity
        if self._loading is None or self._loading.done():
            self._loading = asyncio.create_task(self._load(), name="credentials")
            self._loading.add_done_callback(lambda task: task.cancelled() or task.exception())
        # One caller's deadline must not end the refresh that the others wait for.
        return await asyncio.shield(self._loading)

    async def replace(self, refused: Identity) -> Identity:
        """Loads the credentials again after a 401, unless another request already has."""
        if self._identity is refused:
            self._good_until = 0.0
        return await self.current()

    def close(self) -> None:
        if self._loading:
            self._loading.cancel()

    async def _load(self) -> Identity:
        user, folder = self._target.user, self._target.user_file.parent
        await asyncio.sleep(max(0.0, self._failed_at + _PAUSE - time.monotonic()))
        try:
            token = material("", user.token_file, folder).decode("utf-8-sig").strip() or user.token.strip()
            certificate = material(user.client_certificate_data, user.client_certificate, folder)
            key = material(user.client_key_data, user.client_key, folder)
            good_until = time.time() + _REREAD_FILES
            if (provider := user.auth_provider) and not token:
                if provider.name == "oidc":
                    token = await oidc.id_token(self._target, provider.config)
                    good_until = _renewal_time(oidc.expiry(token))
                elif not (token := provider.config.get("id-token", "")):
                    raise ValueError(f"auth-provider {provider.name!r} needs an exec plugin instead")
            if user.plugin and not (token or certificate):
                issued = await self._run(user.plugin)
                token = (issued.token or "").strip()
                certificate = (issued.client_certificate_data or "").encode()
                key = (issued.client_key_data or "").encode()
                expiry = issued.expiration_timestamp
                good_until = _renewal_time(expiry.timestamp() if expiry else math.inf)
            self._identity = Identity(self._headers(token), self._context(certificate, key))
        except (OSError, ValueError) as error:
            self._failed_at = time.monotonic()
            raise BadKubeconfig(f"cannot load the credentials for {self.server}: {error}") from None
        self._good_until = good_until
        return self._identity

    async def _run(self, plugin: Plugin) -> Issued:
        if "/" in plugin.command:
            plugin = msgspec.structs.replace(
                plugin, command=str(self._target.user_file.parent / plugin.command)
            )
        cluster = (
            cluster_info(self._target.cluster, self._authority()) if plugin.provide_cluster_info else None
        )
        try:
            async with asyncio.timeout(_PLUGIN_TIMEOUT):
                issued = await run_plugin(plugin, cluster)
            if issued.token or issued.client_certificate_data:
                return issued
            why = "it gave neither a token nor a certificate"
        except TimeoutError:
            why = f"no answer in {_PLUGIN_TIMEOUT:g} s"
        except OSError as error:
            why = f"{error.strerror}. {plugin.install_hint}"
        except ValueError as error:
            why = str(error)
        self._failed_at = time.monotonic()
        raise BadKubeconfig(f"the credential plugin {plugin.command} failed: {why}")

    def _headers(self, token: str) -> tuple[tuple[str, str], ...]:
        user = self._target.user
        headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
        headers += [("Impersonate-Group", group) for group in user.as_groups]
        for name, values in user.as_user_extra.items():
            headers += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for value in values]
        if is_private(self.server):
            if token:
                headers.append(("Authorization", f"Bearer {token}"))
            elif user.username:
                pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
                headers.append(("Authorization", f"Basic {pair}"))
        for name, value in headers:
            if not value.isprintable():
                raise ValueError(f"the value for {name} holds a line break or a control character")
        return tuple(header for header in headers if header[1])

    def _authority(self) -> bytes:
        cluster, folder = self._target.cluster, self._target.cluster_folder
        return material(cluster.certificate_authority_data, cluster.certificate_authority, folder)

    def _context(self, certificate: bytes, key: bytes) -> ssl.SSLContext:
        cluster, authority = self._target.cluster, self._authority()
        made_from = (authority, certificate, key)
        if self._tls and self._tls[0] == made_from:
            return self._tls[1]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if cluster.insecure_skip_tls_verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif authority:
            context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        else:
            context.load_default_certs()
        if certificate:
            # OpenSSL reads keys only from files. These have no name, so not even a kill leaves one behind.
            with tempfile.TemporaryFile() as public, tempfile.TemporaryFile() as private:
                for file, content in ((public, certificate), (private, key)):
                    file.write(content)
                    file.seek(0)
                context.load_cert_chain(f"/dev/fd/{public.fileno()}", f"/dev/fd/{private.fileno()}", "")
        self._tls = made_from, context
        return context


def _renewal_time(expiry: float) -> float:
    now = time.time()
    life = expiry - now
    return now + max(life - oidc.EXPIRY_MARGIN, life / 2, _PAUSE)


def _proxy(target: Target, server: URL) -> URL | None:
    if target.cluster.proxy_url:
        return _url("the kubeconfig's proxy-url", target.cluster.proxy_url)
    # A proxy that is injected into every pod is for the way out of the cluster.
    named = "" if target.in_cluster else environment_proxy(server)
    return _url(f"{server.scheme.upper()}_PROXY", named) if named else None


def _url(what: str, text: str) -> URL:
    try:
        url = URL(text if "://" in text else f"https://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise BadKubeconfig(f"{what} is not an http or https URL")
    return url
