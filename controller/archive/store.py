"""Where the archive is kept: the three operations that it needs, each with a deadline and a safe error."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from controller.settings import Failure

T = TypeVar("T")

_THREADS = 32
_DEADLINE = 120.0  # enough for 10 MiB at 100 kB a second


class StoreError(Failure):
    """The archive did not do what was asked. The text holds no credential."""


class Store(ABC):
    """Keys are names joined by `/`."""

    def __init__(self, url: str) -> None:
        self.url = url
        # Its own threads: a store that hangs must not take those that resolve names and read the policy.
        self._threads = ThreadPoolExecutor(_THREADS, "archive")

    async def put(self, key: str, data: bytes) -> None:
        """Returns once the data is durable. No reader ever sees a part of it."""
        await self._ask("write", lambda: self._put(key, data))

    async def get(self, key: str) -> bytes | None:
        def read() -> bytes | None:
            try:
                return self._get(key)
            except FileNotFoundError:
                return None

        return await self._ask("read", read)

    async def sizes(self, prefix: str) -> dict[str, int]:
        """Of all that is under the prefix, by the rest of the key."""
        return await self._ask("list", lambda: self._sizes(prefix))

    @abstractmethod
    def _put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def _get(self, key: str) -> bytes: ...

    @abstractmethod
    def _sizes(self, prefix: str) -> dict[str, int]: ...

    @abstractmethod
    def _words(self, error: Exception) -> str: ...

    async def _ask(self, verb: str, job: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(_DEADLINE):
                return await asyncio.get_running_loop().run_in_executor(self._threads, job)
        except Exception as error:
            why = "it did not answer in time" if isinstance(error, TimeoutError) else self._words(error)
            raise StoreError(f"cannot {verb} the archive at {self.url}: {why}") from None


def checked_url(text: str) -> str:
    """Raises ValueError, without repeating the text: what is wrong with it may be a password."""
    if not re.match(r"[A-Za-z][-+.A-Za-z0-9]*:/", text):
        if not text:
            raise ValueError("it is empty")
        return text
    if text.startswith("file:///"):
        return text.removeprefix("file://")
    if re.search("[@?#]", text):
        raise ValueError("it must hold no credentials and no query; give those in the environment")
    if not re.fullmatch(r"(s3|gs|az)://[-.\w]+(/(?!\.\.?(/|$))[-.=\w]+)*/?", text, re.ASCII):
        raise ValueError("it must be a folder, or s3://, gs:// or az:// with BUCKET or BUCKET/PREFIX")
    return text.rstrip("/")


def open_store(url: str) -> Store:
    """For a `checked_url`. Nothing is read, written or imported until the first operation."""
    from controller.archive.bucket import Bucket
    from controller.archive.folder import Folder

    return Bucket(url) if re.match("(s3|gs|az)://", url) else Folder(url)
