"""The cluster as its other users see it: they write, and wait out each outage."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.support import objects
from tests.support.admin import ApiError

_WRITERS = 6


class World:
    def __init__(self, admin):
        self._admin = admin
        self._turns = asyncio.Semaphore(_WRITERS)
        self._threads = ThreadPoolExecutor(_WRITERS)
        self.pods = 0

    @contextlib.asynccontextmanager
    async def still(self):
        """No write of ours is under way, so a kill loses none of their answers from the audit log."""
        async with contextlib.AsyncExitStack() as stack:
            for _ in range(_WRITERS):
                await stack.enter_async_context(self._turns)
            yield

    async def create(self, manifest):
        self.pods += manifest["kind"] == "Pod"
        return await self._call(self._admin.create, manifest)

    async def patch(self, target, patch):
        return await self._call(self._admin.patch, target, patch)

    async def patch_status(self, target, status):
        return await self._call(self._admin.patch_status, target, status)

    async def enter(self, pod, phase, **status):
        await self.patch_status(pod, objects.pod_status(phase, **status))

    async def remove(self, target):
        if target["metadata"].get("finalizers"):
            await self.patch(target, {"metadata": {"finalizers": None}})
        await self._call(partial(self._admin.delete, grace=0), target)

    async def _call(self, method, *args):
        """None if podsweep has removed the pod."""
        while True:
            try:
                async with self._turns:
                    return await asyncio.get_running_loop().run_in_executor(self._threads, method, *args)
            except ApiError as error:
                if error.code == 404 and '"kind":"pods"' in str(error):
                    return None
                if error.code not in (429, 503):  # a server that has just started
                    raise
            await asyncio.sleep(0.2)
