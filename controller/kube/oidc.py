"""The `oidc` auth-provider: gives its ID token, and refreshes one that has expired.

An issuer may take each refresh token only once, so one is spent only if its successor can be saved.
"""

import asyncio
import base64
import math
import os
import shutil
import ssl
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import quote_plus

import aiohttp
import msgspec
import yaml
from yarl import URL

from controller.kube.kubeconfig import Target, is_private, material, read_user
from controller.kube.kubeconfig_text import parse, with_provider_value
from policies.formats.documents import encoding_of

EXPIRY_MARGIN = 10.0
_REFRESH_TIMEOUT = 20.0
# Long enough for another podsweep's refresh.
_LOCK_PATIENCE = _REFRESH_TIMEOUT + 5


class _Claims(msgspec.Struct):
    exp: float = math.inf


class _Tokens(msgspec.Struct):
    id_token: str | None = None
    refresh_token: str | None = None


def expiry(token: str) -> float:
    """The server is left to judge a token that does not tell."""
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims).exp
    except (IndexError, ValueError):
        return math.inf


def _usable(config: Mapping[str, str]) -> str:
    token = config.get("id-token", "")
    return token if expiry(token) > time.time() + EXPIRY_MARGIN else ""


def _stored(target: Target) -> Mapping[str, str]:
    provider = read_user(target.user_file, target.user_name).auth_provider
    return provider.config if provider else {}


async def id_token(target: Target, config: Mapping[str, str]) -> str:
    """Raises OSError or ValueError."""
    # kubectl, or a new login, may have stored a newer one.
    if token := _usable(config) or (target.user_file.is_file() and _usable(_stored(target))):
        return token
    if not (target.user_file.is_file() and os.access(target.user_file, os.W_OK)):
        raise ValueError(f"the id-token has expired, and a new one could not be saved in {target.user_file}")
    async with _locked(target.user_file):
        config = _stored(target)
        if token := _usable(config):
            return token
        for key in ("refresh-token", "idp-issuer-url", "client-id"):
            if not config.get(key):
                raise ValueError(f"the auth-provider has no valid id-token, and no {key}; log in again")
        _edited(target, {"id-token": "trial", "refresh-token": "trial"})
        tokens = await _refresh(config, target.user_file.parent)
        changes = {"id-token": tokens.id_token, "refresh-token": tokens.refresh_token}
        _replace(target.user_file, _edited(target, {key: new for key, new in changes.items() if new}))
    if not tokens.id_token:
        raise ValueError("the issuer gave no id_token; log in again, with the scope `openid`")
    return tokens.id_token


async def _refresh(config: Mapping[str, str], folder: Path) -> _Tokens:
    from kubernetes_asyncio.config import ConfigException
    from kubernetes_asyncio.config.openid import OpenIDRequestor

    issuer = config["idp-issuer-url"]
    if not is_private(URL(issuer)):
        raise ValueError("idp-issuer-url is not an https URL")
    data, file = (config.get(f"idp-certificate-authority{end}", "") for end in ("-data", ""))
    # Given no context, the library would verify no certificate.
    tls = ssl.create_default_context(cadata=material(data, file, folder).decode("ascii", "ignore") or None)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # RFC 6749 has both form-encoded before they go into the header.
    client, secret = (quote_plus(config.get(key, "")) for key in ("client-id", "client-secret"))
    try:
        async with asyncio.timeout(_REFRESH_TIMEOUT):
            answer = await OpenIDRequestor(client, secret, issuer, tls).refresh_token(config["refresh-token"])
        return msgspec.convert(answer, _Tokens)
    except TimeoutError:
        why = f"no answer in {_REFRESH_TIMEOUT:g} s"
    except ConfigException as error:
        why = f"{error} (status {getattr(error.__cause__, 'status', 'unknown')}); log in again"
    except aiohttp.ClientError as error:
        why = str(error)
    except (KeyError, TypeError, ValueError):
        why = "its answer is not that of an OpenID Connect issuer"
    raise ValueError(f"cannot refresh the id-token at {issuer}: {why}")


@asynccontextmanager
async def _locked(path: Path) -> AsyncIterator[None]:
    """Takes the lock that kubectl takes to change the file."""
    lock, deadline = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_PATIENCE
    while True:
        with suppress(FileExistsError):
            lock.touch(0o600, exist_ok=False)
            break
        if time.monotonic() > deadline:
            raise ValueError(f"{lock} keeps the id-token from being refreshed; remove it if no kubectl runs")
        await asyncio.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _edited(target: Target, changes: Mapping[str, str]) -> bytes:
    data = target.user_file.read_bytes()
    encoding = "utf-16" if encoding_of(data) == "utf-16" else "utf-8"
    text = data.decode(encoding_of(data))
    try:
        for key, value in changes.items():
            text = with_provider_value(text, target.user_name, key, value)
        parse(text)
    except (KeyError, yaml.YAMLError):
        raise ValueError(f"YAML anchors keep a new id-token from being saved in {target.user_file}") from None
    return text.encode(encoding)


def _replace(path: Path, content: bytes) -> None:
    """At one stroke where that is possible, with the same owner and mode, and through any link."""
    path = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as private:
            new, status = Path(private, path.name), path.stat()
            with new.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.chown(new, status.st_uid, status.st_gid)
            shutil.copymode(path, new)
            new.replace(path)
    except OSError:  # a file that is mounted by itself, or is another user's
        with path.open("r+b") as same:  # not emptied first, in case the disk is full
            same.write(content)
            same.truncate()
