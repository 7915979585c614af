"""How the demo reaches its control plane: through kubernetes-asyncio, a client that is not podsweep's."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from typing import Any

from kubernetes_asyncio.client import ApiClient, ApiException, Configuration, CoreV1Api
from kubernetes_asyncio.dynamic import DynamicClient
from kubernetes_asyncio.dynamic.exceptions import ResourceNotFoundError
from kubernetes_asyncio.watch import Watch
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from controller.sandbox.plane import ControlPlane, Manifest
from controller.settings import Failure

_MERGE_PATCH = "application/merge-patch+json"


class Actor:
    """Each call blocks, since the story does one thing at a time."""

    def __init__(self, runner: asyncio.Runner, client: DynamicClient) -> None:
        self._run, self._client = runner.run, client

    @retry(
        retry=retry_if_exception_type(ResourceNotFoundError),
        stop=stop_after_delay(60),
        wait=wait_fixed(0.1),
        reraise=True,
    )
    def _resource(self, api_version: str, kind: str) -> Any:
        """Waits for a kind whose CRD is new."""
        return self._run(self._client.resources.get(api_version=api_version, kind=kind))

    def create(self, obj: Manifest) -> Manifest:
        """Creates the object, then writes its status where the server takes that separately."""
        resource = self._resource(obj["apiVersion"], obj["kind"])
        created: Manifest = self._run(self._client.create(resource, obj)).to_dict()
        if "status" in obj and "status" in resource.subresources:
            self._patch(resource.subresources["status"], obj, {"status": obj["status"]})
        return created

    def patch(self, obj: Manifest, patch: Manifest) -> None:
        self._patch(self._resource(obj["apiVersion"], obj["kind"]), obj, patch)

    def _patch(self, resource: Any, obj: Manifest, patch: Manifest) -> None:
        name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace")
        self._run(self._client.patch(resource, patch, name, namespace, content_type=_MERGE_PATCH))

    def pod_list(self, namespace: str) -> Manifest:
        listed: Manifest = self._run(
            self._client.get(self._resource("v1", "Pod"), namespace=namespace)
        ).to_dict()
        return listed

    def pod_events(self, namespace: str, version: str, seconds: int) -> Iterator[tuple[str, Manifest]]:
        """What happens after that resourceVersion, as it happens."""

        async def start() -> Watch:
            pods = CoreV1Api(self._client.client).list_namespaced_pod
            watch: Watch = Watch().stream(pods, namespace, resource_version=version, timeout_seconds=seconds)
            return watch

        async def following() -> Any:
            return await anext(watch, None)

        watch = self._run(start())
        try:
            while event := self._run(following()):
                yield event["type"], event["raw_object"]
        finally:
            self._run(watch.close())


@contextmanager
def acting_on(plane: ControlPlane) -> Iterator[Actor]:
    settings = Configuration(
        plane.url, {"BearerToken": f"Bearer {plane.token}"}, ssl_ca_cert=str(plane.ca_file)
    )
    settings.trust_env = False  # no proxy could reach our loopback
    stack = AsyncExitStack()

    async def connect() -> DynamicClient:
        api = await stack.enter_async_context(ApiClient(settings))
        client: DynamicClient = await DynamicClient(api, cache_file=str(plane.directory / "discovery.json"))
        return client

    with closing(asyncio.Runner()) as runner:
        try:
            yield Actor(runner, runner.run(connect()))
        except ApiException as error:
            raise Failure(f"the demo went wrong: the API server answered {error}") from None
        finally:
            runner.run(stack.aclose())
