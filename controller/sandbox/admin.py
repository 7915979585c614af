"""A small synchronous client that fills and inspects the sandbox."""

import ssl
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, closing, suppress
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import orjson

from controller.settings import Failure

Manifest = dict[str, Any]
Target = Manifest | str  # an object, or its path


class ApiError(Failure):
    def __init__(self, request: str, code: int, body: bytes) -> None:
        super().__init__(f"{request}: {code} {body.decode(errors='replace')}")
        self.code = code


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


class Admin:
    def __init__(self, url: str, ca_file: Path, token: str) -> None:
        self._address = urlsplit(url).netloc
        self._tls = ssl.create_default_context(cafile=ca_file)
        self.headers = {"Authorization": f"Bearer {token}"}
        self._plurals: dict[tuple[str, str], str] = {}
        self._with_status: set[tuple[str, str]] = set()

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

    def _connection(self) -> AbstractContextManager[HTTPSConnection]:
        return closing(self.connect())

    def _collection_of(self, obj: Manifest) -> str:
        return self.collection(obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"))

    def _discover(self, api_version: str) -> None:
        kinds = {each["name"]: each["kind"] for each in self.get(_root(api_version))["resources"]}
        for name, kind in kinds.items():
            if f"{name}/status" in kinds:
                self._with_status.add((api_version, kind))
            if "/" not in name:
                self._plurals[api_version, kind] = name
