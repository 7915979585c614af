"""A synchronous client that fills, inspects and cleans up a control plane."""

import ssl
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPSConnection
from pathlib import Path
from select import POLLIN, poll
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

import orjson

from controller.sandbox.plane import Manifest
from controller.settings import Failure

Target = Manifest | str  # an object, or its path


class ApiError(Failure):
    def __init__(self, request: str, code: int, body: bytes) -> None:
        super().__init__(f"{request}: {code} {body.decode(errors='replace')}")
        self.code = code


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


class Admin:
    """Keeps its connections open until the end of a `with` block. Safe to share between threads."""

    def __init__(self, url: str, ca_file: Path, token: str) -> None:
        self._address = urlsplit(url).netloc
        self._tls = ssl.create_default_context(cafile=ca_file)
        self.headers = {"Authorization": f"Bearer {token}"}
        self._plurals: dict[tuple[str, str], str] = {}
        self._with_status: set[tuple[str, str]] = set()
        self._idle: list[HTTPSConnection] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close()

    def connect(self, timeout: float | None = 120) -> HTTPSConnection:
        return HTTPSConnection(self._address, context=self._tls, timeout=timeout)

    def send(self, method: str, path: str, body: object = None) -> bytes:
        """Raises ApiError unless the answer is a success. A PATCH is a merge patch."""
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        payload = None if body is None else orjson.dumps(body)
        with self._connection() as connection:
            connection.request(method, path, payload, self.headers | {"Content-Type": media})
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 300:
            raise ApiError(f"{method} {path}", response.status, answer)
        return answer

    def request(self, method: str, path: str, body: object = None) -> Manifest:
        answer: Manifest = orjson.loads(self.send(method, path, body))
        return answer

    def collection(self, api_version: str, kind: str, namespace: str | None = None) -> str:
        if (api_version, kind) not in self._plurals:
            self._discover(api_version)
        if (api_version, kind) not in self._plurals:
            raise Failure(f"{api_version} serves no {kind}")
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{_root(api_version)}{scope}/{self._plurals[api_version, kind]}"

    def path(self, target: Target) -> str:
        if isinstance(target, str):
            return target
        return f"{self._collection_of(target)}/{quote(target['metadata']['name'], safe='')}"

    def create(self, obj: Manifest) -> Manifest:
        """Creates the object, then writes its status where the server takes that separately."""
        created = self.request("POST", self._collection_of(obj), obj)
        if obj.get("status") and (obj["apiVersion"], obj["kind"]) in self._with_status:
            return self.patch_status(created, obj["status"])
        return created

    def get(self, target: Target) -> Manifest:
        return self.request("GET", self.path(target))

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

    def list(self, path: str, **query: str) -> list[Manifest]:
        """The items at a collection's path, each with its apiVersion and kind."""
        answer = self.get(f"{path}?{urlencode(query)}" if query else path)
        kind = {"apiVersion": answer["apiVersion"], "kind": answer["kind"].removesuffix("List")}
        return [kind | item for item in answer["items"]]

    def patch(self, target: Target, patch: Mapping[str, Any]) -> Manifest:
        return self.request("PATCH", self.path(target), patch)

    def patch_status(self, target: Target, status: Mapping[str, Any]) -> Manifest:
        """Uses the status subresource, unless given an object whose kind has none."""
        path = self.path(target)
        if isinstance(target, str) or (target["apiVersion"], target["kind"]) in self._with_status:
            path += "/status"
        return self.patch(path, {"status": status})

    def install_crds(self, crds: Iterable[Manifest], timeout: float = 120) -> None:
        """Returns once every kind is served."""
        deadline = time.monotonic() + timeout
        for crd in [self.create(each) for each in crds]:
            while not self._served(crd["spec"]):
                if time.monotonic() > deadline:
                    raise Failure(f"{crd['metadata']['name']} was not served in {timeout} s")
                time.sleep(0.05)

    def _served(self, spec: Manifest) -> bool:
        version = next(each["name"] for each in spec["versions"] if each["served"])
        api_version, kind = f"{spec['group']}/{version}", spec["names"]["kind"]
        self._plurals.pop((api_version, kind), None)
        self._with_status.discard((api_version, kind))
        with suppress(Failure):
            self.list(self.collection(api_version, kind), limit="1")
            return True
        return False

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

    def _collection_of(self, obj: Manifest) -> str:
        return self.collection(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))

    def _discover(self, api_version: str) -> None:
        kinds = {each["name"]: each["kind"] for each in self.get(_root(api_version))["resources"]}
        for name, kind in kinds.items():
            if f"{name}/status" in kinds:
                self._with_status.add((api_version, kind))
            if "/" not in name:
                self._plurals[api_version, kind] = name
