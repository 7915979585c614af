"""The sandbox's client, made quick enough for thousands of objects, and able to clean up."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from select import POLLIN, poll
from typing import Self

from controller.sandbox import admin
from controller.sandbox.admin import ApiError, Manifest, Target


class Admin(admin.Admin):
    """Keeps its connections open until the end of a `with` block. Safe to share between threads."""

    def __init__(self, url: str, ca_file: Path, token: str) -> None:
        super().__init__(url, ca_file, token)
        self._idle: list[HTTPSConnection] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close()

    def create_all(self, objects: Iterable[Manifest], threads: int = 8) -> list[Manifest]:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(self.create, objects))

    def find(self, target: Target) -> Manifest | None:
        """The object now under that name, if any."""
        return self._unless_gone("GET", target)

    def pods(self, namespace: str | None = None, **query: str) -> list[Manifest]:
        return self.list(self.collection("v1", "Pod", namespace), **query)

    def pod_names(self, namespace: str | None = None) -> set[str]:
        return {pod["metadata"]["name"] for pod in self.pods(namespace)}

    def delete(self, target: Target, *, grace: int | None = None, **options: object) -> None:
        """Deletes an object or a collection, if it is there. `options` are DeleteOptions."""
        self._unless_gone("DELETE", target, {"gracePeriodSeconds": grace, **options})

    def clear_pods(self, namespace: str) -> None:
        """Removes every pod at once, whatever its finalizers."""
        self.delete(self.collection("v1", "Pod", namespace), grace=0)
        for pod in self.pods(namespace):
            self._unless_gone("PATCH", pod, {"metadata": {"finalizers": None}})

    def _unless_gone(self, method: str, target: Target, body: object = None) -> Manifest | None:
        try:
            return self.request(method, self.path(target), body)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    @contextmanager
    def _connection(self) -> Iterator[HTTPSConnection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self.connect()
        else:
            # An idle connection with something to read was closed by the server.
            poller = poll()
            poller.register(connection.sock, POLLIN)
            if poller.poll(0):
                connection.close()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        if connection.sock:
            self._idle.append(connection)
