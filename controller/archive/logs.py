"""Reads a container's log through the API server, and tells apart the ways in which that fails."""

import asyncio
import gzip
import re
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import NamedTuple

from controller.archive.manifest import Run
from controller.kube.client import Client
from controller.kube.errors import ApiError, ServerError, Unreachable
from controller.kube.resources import PODS
from policies.records.pod import Pod

LONGEST_LOG = 10 << 20
SILENCE = 15.0  # a node that says nothing for this long hangs
_SLOWEST_READ = 120.0
# Memory is bounded by letting only a few logs at a time grow past a small size.
_SMALL, _LARGE_AT_ONCE = 256 << 10, 6
_END = 1024
# The kubelet has sent its 200 by the time that it finds the container or its file gone.
_COLLECTED = re.compile(
    rb"(unable to retrieve container logs for|failed to (try resolving symlinks in path|open log file))"
    rb" .{0,900}\n?"
)


class NoLog(Exception):
    """The log cannot be had, and asking again would not help."""


class NodeFailure(Exception):
    """The node erred, or the log was cut off. It may be there later."""


class NodeSilent(NodeFailure):
    """No answer came in time."""


class Packed(NamedTuple):
    data: bytes  # gzip
    dropped: int
    whole: bool


class LogReader:
    def __init__(self, client: Client) -> None:
        self._client, self._large = client, asyncio.Semaphore(_LARGE_AT_ONCE)

    @asynccontextmanager
    async def read(self, pod: Pod, run: Run) -> AsyncIterator[Packed]:
        """The log counts against the memory for large ones until the block ends.

        If a node breaks off, the API server ends its own answer as if all were well. So the last line is
        asked for first, and a log that lacks it is not whole.
        """
        async with AsyncExitStack() as stack:
            end, _ = await self._newest(pod, run, {"tailLines": "1"}, _END, stack)
            text, dropped = await self._newest(pod, run, {}, LONGEST_LOG, stack)
            whole = text.endswith(end) if run.ended else end in text
            if dropped and (line_end := text.find(b"\n", 0, _SMALL)) >= 0:
                del text[: line_end + 1]
                dropped += line_end + 1
            data = await asyncio.to_thread(gzip.compress, text, 1, mtime=0)
            del text
            yield Packed(data, dropped, whole)

    async def _newest(
        self, pod: Pod, run: Run, params: dict[str, str], size: int, stack: AsyncExitStack
    ) -> tuple[bytearray, int]:
        """The last `size` bytes, and how many came before them."""
        params = params | {"container": run.container} | ({"previous": "true"} if run.previous else {})
        chunks = self._client.download(PODS.path(pod.namespace, pod.name, "log"), params=params, idle=SILENCE)
        text, total, large, deadline = bytearray(), 0, False, time.monotonic() + _SLOWEST_READ
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    total += len(chunk)
                    text += chunk
                    del text[:-size]
                    if len(text) > _SMALL and not large:
                        await stack.enter_async_context(self._large)
                        large, deadline = True, time.monotonic() + _SLOWEST_READ
                    if time.monotonic() > deadline:
                        raise NodeSilent("its node sends the log too slowly")
        except Unreachable:
            raise NodeSilent("its node does not answer") from None
        except ServerError as error:
            raise NodeFailure(f"its node fails: {error}") from None
        except ApiError as error:
            # 400: the container has no such run. 404: the Node is gone, or does not know the pod.
            if error.code in (400, 404):
                raise NoLog(str(error)) from None
            raise
        if _COLLECTED.fullmatch(text):
            raise NoLog(f"its node has removed the container: {text.decode(errors='replace').strip()}")
        return text, total - len(text)
