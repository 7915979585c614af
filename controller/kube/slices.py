"""Long work takes the event loop for a slice of time, however many objects fit in that."""

import asyncio
import time
from typing import TypeVar, cast

from policies.records.base import Steps

T = TypeVar("T")

_SLICE = 0.01


class Slices:
    def __init__(self) -> None:
        self._ends = time.monotonic() + _SLICE

    async def pause(self) -> None:
        """Lets others run, if this slice is used up."""
        if time.monotonic() > self._ends:
            await asyncio.sleep(0)
            self._ends = time.monotonic() + _SLICE

    async def finish(self, steps: Steps[T]) -> T:
        try:
            while True:
                next(steps)
                await self.pause()
        except StopIteration as end:
            return cast("T", end.value)
