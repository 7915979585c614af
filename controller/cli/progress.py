"""A progress bar on standard error, for work that turns out to be long."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from typing import TYPE_CHECKING

from controller.terminal import takes_styles
from policies.base.text import printable

if TYPE_CHECKING:
    from controller.plan.snapshot import ReportProgress

_QUIET_FOR = 0.5
_DRAW_EVERY = 0.1
_ERASE_LINE = "\r\x1b[2K"


class _Bar:
    """Log lines are gathered and put above it at each drawing; rich would draw it again for each line."""

    def __init__(self, stack: ExitStack) -> None:
        from rich import progress
        from rich.console import Console

        self._terminal, self._lines = sys.stderr, io.StringIO()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(30),
            progress.TextColumn("{task.fields[count]}"),
            progress.TimeElapsedColumn(),
            console=Console(file=self._terminal),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", total=None, count="")
        stack.enter_context(self._bar)
        stack.callback(self._release_lines)
        stack.enter_context(redirect_stderr(self._lines))

    def draw(self, doing: str, done: int, total: int) -> None:
        self._release_lines()
        count = f"{done:,} of {total:,}" if total else f"{done:,}" if done else ""
        # A task that reaches its total stops its clock, and more work may follow.
        self._bar.tasks[0].total = total + 1 if total else None
        self._bar.update(self._task, description=printable(doing), completed=done, count=count, refresh=True)

    def _release_lines(self) -> None:
        if lines := self._lines.getvalue():
            self._lines.seek(0)
            self._lines.truncate()
            self._terminal.write(_ERASE_LINE + lines)


@contextmanager
def progress_bar() -> Iterator["ReportProgress"]:
    wanted = takes_styles(sys.stderr)
    next_drawing, bar = time.monotonic() + _QUIET_FOR, None

    def report(doing: str, done: int, total: int) -> None:
        nonlocal next_drawing, bar
        if wanted and time.monotonic() >= next_drawing:
            bar = bar or _Bar(stack)
            bar.draw(doing, done, total)
            next_drawing = time.monotonic() + _DRAW_EVERY

    with ExitStack() as stack:
        yield report
