"""Reads a container's log through the API server, and tells apart the ways in which that fails."""

import asyncio
import io
import itertools
import re
import time
import zlib
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import NamedTuple

from controller.archive.manifest import Run
from controller.kube.client import Client, Params
from controller.kube.errors import ApiError, ServerError, Unreachable
from controller.kube.resources import PODS
from policies.records.pod import Pod

LONGEST_LOG = 10 << 20
SILENCE = 15.0  # a node that says nothing for this long hangs
_SLOWEST_READ = 120.0
# Memory is bounded by letting only a few logs at a time grow past a small size.
_SMALL, _LARGE_AT_ONCE = 512 << 10, 5
_END = 1024  # bytes of the last line that are compared
_GZIP = 31  # zlib's word for that format
# The kubelet has sent its 200 by the time that it finds the container or its file gone.
_COLLECTED = re.compile(
    rb"(unable to retrieve container logs for"
    rb'|failed to (try resolving symlinks in path|open log file) "[^"]*[/\\]\d+\.log":) .{0,900}\n?'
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


class _Newest:
    """The end of a stream. It stays in pieces, as a buffer that slides would be copied again and again."""

    def __init__(self, limit: int, sought: bytes = b"") -> None:
        self._limit, self._sought, self._pieces = limit, sought, deque[bytes]()
        self.size = self.dropped = 0
        self.end, self.found = b"", not sought

    def add(self, piece: bytes) -> None:
        joined = self.end + piece
        self.end, self.found = joined[-_END:], self.found or self._sought in joined
        self._pieces.append(piece)
        self.size += len(piece)
        while self.size > self._limit:
            self._drop(self.size - self._limit)

    def gzipped(self) -> bytes:
        """Uses the pieces up. A log that was cut starts with a whole line."""
        if self.dropped:
            start = itertools.accumulate(itertools.islice(self._pieces, 16))
            partial = next((text.index(b"\n") + 1 for text in start if b"\n" in text), 0)
            while 0 < partial < self.size:
                partial -= self._drop(partial)
        packer, packed = zlib.compressobj(1, wbits=_GZIP), io.BytesIO()
        while self._pieces:
            packed.write(packer.compress(self._pieces.popleft()))
        packed.write(packer.flush())
        return packed.getvalue()

    def _drop(self, at_most: int) -> int:
        first = self._pieces.popleft()
        if at_most < len(first):
            self._pieces.appendleft(first[at_most:])
        count = min(at_most, len(first))
        self.size, self.dropped = self.size - count, self.dropped + count
        return count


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
            await self._fill(last_line := _Newest(_END), pod, run, {"tailLines": "1"})
            if not await self._fill(log := _Newest(LONGEST_LOG, last_line.end), pod, run, {}, _SMALL):
                # It starts again once there is room: a stream that waits holds megabytes in its buffers.
                log = _Newest(LONGEST_LOG, last_line.end)
                await stack.enter_async_context(self._large)
                await self._fill(log, pod, run, {})
            if log.size <= _END and _COLLECTED.fullmatch(log.end):
                raise NoLog(f"its node has removed the container: {log.end.decode(errors='replace').strip()}")
            has_last_line = log.end.endswith(last_line.end) if run.ended else log.found
            whole = has_last_line if last_line.size else not log.size  # or the first answer broke off
            data = await asyncio.to_thread(log.gzipped)
            yield Packed(data, log.dropped, whole)

    async def _fill(self, text: _Newest, pod: Pod, run: Run, params: Params, room: int = LONGEST_LOG) -> bool:
        """False if it was given up for outgrowing `room`."""
        params = {**params, "container": run.container} | ({"previous": "true"} if run.previous else {})
        chunks = self._client.download(PODS.path(pod.namespace, pod.name, "log"), params=params, idle=SILENCE)
        deadline = time.monotonic() + _SLOWEST_READ
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    text.add(chunk)
                    if text.size > room:
                        return False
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
        return True
