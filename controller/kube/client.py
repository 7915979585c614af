"""Requests to the API server."""

import asyncio
import io
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from urllib.parse import urlencode

import aiohttp
import orjson
import tenacity
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from controller.kube.answers import failure
from controller.kube.credentials import Credentials, Identity
from controller.kube.errors import Overloaded, ServerError, TooLarge, Unreachable, Withheld
from controller.kube.kubeconfig import find_target

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

Observe = Callable[[str, str, float], None]
Guard = Callable[[], bool]
Params = Mapping[str, str]

_CONNECT_TIMEOUT = 10.0
_STREAM_START_TIMEOUT = 20.0
_LONGEST_RETRY_AFTER = 10.0
_READ_ATTEMPTS = 3
_READ_WAIT = tenacity.wait_random_exponential(multiplier=0.2, min=0.1)
_BROKEN = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


def asked_to_wait(state: tenacity.RetryCallState) -> float:
    """Only the request that got a 429 waits: one kind's storage can answer so while all else is well."""
    error = state.outcome and state.outcome.exception()
    return error.retry_after if isinstance(error, Overloaded) else 0.0


def _cause(error: Exception) -> str:
    # The text of a response error holds a URL, and a proxy's may hold a password.
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{error.status} {error.message}"
    return str(error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error)


class _GuardedBody(aiohttp.Payload):
    """A write's body. The server acts only on a whole request, so sending this is the last moment to ask.

    The base class is not given the content: whatever aiohttp calls, only `write` can send it.
    """

    _autoclose = True

    def __init__(self, content: bytes, content_type: str, guard: Guard | None) -> None:
        super().__init__(None, content_type=content_type)
        self._content, self._guard = content, guard
        self._sent = False
        self.withheld = False

    @property
    def size(self) -> int | None:
        """With a length of 0 the headers alone would be a whole request. None makes it chunked."""
        return None if self._guard and not self._content else len(self._content)

    @property
    def consumed(self) -> bool:
        """Stops aiohttp from sending a DELETE or PUT again when the connection is cut."""
        return self._sent

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        raise TypeError("a guarded body can only be written")

    async def write(self, writer: AbstractStreamWriter) -> None:
        if self._sent:
            raise ConnectionResetError("the connection was cut")
        if self._guard and not self._guard():
            self.withheld = True
            raise Withheld
        self._sent = True
        await writer.write(self._content)


class Client:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        credentials: Credentials,
        namespace: str,
        tls_name: str | None,
        observe: Observe | None,
    ) -> None:
        self.server = str(credentials.server).rstrip("/")
        self.host = credentials.server.raw_authority
        self.namespace = namespace
        self._session = session
        self._credentials = credentials
        self._tls_name = tls_name
        self._observe = observe

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: object = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float = 30.0,
        guard: Guard | None = None,
        largest: int | None = None,
    ) -> bytes:
        """One attempt; only a 401 is tried again, once, and only with new credentials.

        `path` is already quoted, as `Resource.path` gives it. `body` is sent as JSON, or as it is if bytes.
        `guard` is asked just before the bytes go out.
        An answer of more than `largest` bytes raises `TooLarge`.
        """
        content = b"" if body is None else body if isinstance(body, bytes) else orjson.dumps(body)

        def payload() -> _GuardedBody | None:
            return _GuardedBody(content, content_type, guard) if method != "GET" or guard else None

        async with self._exchange(method, path, params, payload, accept, timeout) as (response, _):
            if largest is None:
                return await response.read()
            answer = io.BytesIO()
            async for chunk in response.content.iter_any():
                if answer.write(chunk) and answer.tell() > largest:
                    raise TooLarge(f"the answer to {method} {path} is larger than {largest} bytes")
            return answer.getvalue()

    async def read(
        self,
        path: str,
        *,
        params: Params | None = None,
        accept: str = JSON,
        timeout: float = 30.0,
        largest: int | None = None,
    ) -> bytes:
        """A GET that outlasts a brief failure."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type((Unreachable, Overloaded, ServerError)),
            stop=tenacity.stop_after_attempt(_READ_ATTEMPTS) | tenacity.stop_after_delay(timeout),
            wait=lambda state: max(_READ_WAIT(state), asked_to_wait(state)),
            reraise=True,
        )
        return await retrying(
            self.request, "GET", path, params=params, accept=accept, timeout=timeout, largest=largest
        )

    async def stream(
        self, path: str, *, params: Params, accept: str, idle: float
    ) -> AsyncGenerator[list[bytes], None]:
        """Yields no lines once the server has accepted, then whole lines as they come."""
        exchange = self._exchange("GET", path, params, lambda: None, accept, min(idle, _STREAM_START_TIMEOUT))
        async with exchange as (response, deadline):
            loop = asyncio.get_running_loop()
            lines: list[bytes] = []
            unfinished: list[bytes] = []
            while True:
                # The deadline must not fire while the caller has control.
                deadline.reschedule(None)
                yield lines
                deadline.reschedule(loop.time() + idle)
                chunk = await response.content.readany()
                if not chunk:
                    break
                *lines, rest = chunk.split(b"\n")
                if lines:
                    lines[0] = b"".join([*unfinished, lines[0]])
                    unfinished.clear()
                unfinished.append(rest)
            if any(unfinished):
                raise Unreachable(f"the watch on {self.server} ended in the middle of an event")

    async def download(self, path: str, *, params: Params, idle: float) -> AsyncGenerator[bytes, None]:
        """Yields a body as it comes. Only time spent waiting for the server counts against `idle`."""
        async with self._exchange("GET", path, params, lambda: None, "*/*", idle) as (response, deadline):
            while chunk := await response.content.readany():
                deadline.reschedule(None)
                yield chunk
                deadline.reschedule(asyncio.get_running_loop().time() + idle)

    @asynccontextmanager
    async def _exchange(
        self,
        method: str,
        path: str,
        params: Params | None,
        payload: Callable[[], _GuardedBody | None],
        accept: str,
        timeout: float,
    ) -> AsyncIterator[tuple[aiohttp.ClientResponse, asyncio.Timeout]]:
        """A successful response, and the deadline for reading it."""
        url = URL(f"{self.server}{path}?{urlencode(params)}" if params else self.server + path, encoded=True)
        try:
            async with asyncio.timeout(timeout) as deadline:
                identity = await self._credentials.current()
                response = await self._send(method, url, payload(), accept, identity)
                if response.status == 401:
                    async with response:
                        await response.read()
                    if (renewed := await self._credentials.replace(identity)) == identity:
                        raise failure(401, b"Unauthorized")
                    response = await self._send(method, url, payload(), accept, renewed)
                async with response:
                    if response.status >= 300:
                        error = failure(response.status, await response.read())
                        seconds = response.headers.get("Retry-After", "")
                        if isinstance(error, Overloaded) and seconds.isdecimal():
                            error.retry_after = min(float(seconds), _LONGEST_RETRY_AFTER)
                        raise error
                    yield response, deadline
        except TimeoutError:
            raise Unreachable(f"the API server at {self.server} did not answer in time") from None
        except _BROKEN as error:
            raise Unreachable(f"cannot reach the API server at {self.server}: {_cause(error)}") from None

    async def _send(
        self, method: str, url: URL, body: _GuardedBody | None, accept: str, identity: Identity
    ) -> aiohttp.ClientResponse:
        started = time.perf_counter()
        code = "<error>"
        try:
            response = await self._session.request(
                method,
                url,
                data=body,
                headers=(("Accept", accept), *identity.headers),
                ssl=identity.tls,
                server_hostname=self._tls_name,
                proxy=self._credentials.proxy,
                allow_redirects=False,
            )
            code = str(response.status)
        except aiohttp.ClientError:
            if body and body.withheld:
                raise Withheld(f"{method} {url.raw_path} was not sent: it is no longer allowed") from None
            raise
        finally:
            if self._observe and not (body and body.withheld):
                self._observe(method, code, time.perf_counter() - started)
        return response


@asynccontextmanager
async def connect(
    kubeconfig: str | None, context: str | None, observe: Observe | None = None
) -> AsyncIterator[Client]:
    """Loads the credentials and gives a client. Nothing is sent to the server yet."""
    target = find_target(kubeconfig, context)
    credentials = Credentials(target)
    try:
        await credentials.current()
        async with aiohttp.ClientSession(
            # No limit, so that watches cannot starve writes. The callers bound their own concurrency.
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"podsweep/{version('podsweep')}", "Accept-Encoding": "identity"},
        ) as session:
            tls_name = target.cluster.tls_server_name if credentials.server.scheme == "https" else ""
            yield Client(session, credentials, target.namespace, tls_name or None, observe)
    finally:
        credentials.close()
