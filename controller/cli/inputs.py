"""Opens what the read-only commands work on: a policy, and a cluster or dumps of one."""

import asyncio
import gc
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from controller.cli.files import dump_files, is_folder, label, read_dump_file, read_policy_file
from controller.plan.from_dumps import FromDumps
from controller.plan.snapshot import ReportProgress, Snapshot
from controller.settings import ConfigMapName
from policies.formats.descheduler.convert import load_any
from policies.formats.policy.dump import policy_hash
from policies.formats.policy.lint import warnings
from policies.formats.policy.recommended import recommended
from policies.spec.policy import Policy
from policies.store.cluster import Cluster

if TYPE_CHECKING:
    from controller.kube.client import Client

T = TypeVar("T")


class Chosen(NamedTuple):
    policy: Policy
    source: str
    paused: bool
    differences: Sequence[str] = ()  # from the DeschedulerPolicy that it was converted from

    def __str__(self) -> str:
        return f"{self.source} (hash {policy_hash(self.policy)})"

    def remarks(self) -> list[str]:
        converted = f"{self.source} is a DeschedulerPolicy; `podsweep convert` lists how podsweep differs."
        return [converted] * bool(self.differences) + [f"Warning: {text}." for text in warnings(self.policy)]


def _chosen(data: bytes, source: str, *, paused: bool = False) -> Chosen:
    policy, differences = load_any(data, source)
    return Chosen(policy, source, paused or policy.paused, differences)


def _leave(number: int, _frame: object) -> None:
    raise KeyboardInterrupt


class Inputs:
    """Connects only once something needs the cluster, so that a bad file is told first."""

    def __init__(self, stack: AsyncExitStack, kubeconfig: str | None, context: str | None) -> None:
        self._stack, self._kubeconfig, self._context = stack, kubeconfig, context
        self._client: Client | None = None

    async def client(self) -> "Client":
        from controller.kube.client import connect

        if self._client is None:
            self._client = await self._stack.enter_async_context(connect(self._kubeconfig, self._context))
        return self._client

    async def policy(self, where: Path | ConfigMapName | None) -> Chosen:
        if where is None:
            return Chosen(recommended(), "the recommended one", paused=False)
        if isinstance(where, Path):
            return _chosen(read_policy_file(str(where)), label(str(where)))

        from controller.install.policy_source import read_policy_bytes

        fetched = await read_policy_bytes(where, await self.client())
        return _chosen(fetched.data, str(where), paused=bool(fetched.paused))

    async def snapshot(
        self, dumps: Sequence[str], namespaces: Sequence[str], cluster: Cluster, progress: ReportProgress
    ) -> Snapshot:
        if dumps:
            origin = FromDumps(namespaces, progress)
            for path in dumps:
                if is_folder(path):
                    origin.add_folder(((read_dump_file(file), file) for file in dump_files(path)), path)
                else:
                    origin.add(read_dump_file(path), label(path))
            return Snapshot(origin, cluster, progress)

        from controller.plan.from_cluster import FromCluster

        client = await self.client()
        cluster.state_namespace = cluster.state_namespace or client.namespace
        return Snapshot(FromCluster(client, namespaces, progress), cluster, progress)


def with_inputs(kubeconfig: str | None, context: str | None, job: Callable[[Inputs], Awaitable[T]]) -> T:
    async def main() -> T:
        async with AsyncExitStack() as stack:
            return await job(Inputs(stack, kubeconfig, context))

    # asyncio's own handler acts only between steps, and reading a pipe or a large dump is one step.
    signal.signal(signal.SIGINT, _leave)
    # What a snapshot holds stays until the exit, so walking it for cycles is mostly wasted.
    gc.set_threshold(100_000)
    return asyncio.run(main())
