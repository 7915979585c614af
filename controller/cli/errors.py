"""Every failure ends as one message and an exit status."""

import os
import signal
from typing import IO, Any

import click

from controller.kube.errors import KubeError
from controller.settings import Failure
from controller.terminal import Screen
from policies.formats.errors import InputError

_TRACEBACK = "PODSWEEP_TRACEBACK"


class _Message(click.ClickException):
    def show(self, file: IO[Any] | None = None) -> None:
        for line in f"Error: {self.message}".split("\n"):
            Screen(errors=True).text(line)


class _Refusal(_Message):
    exit_code = 2


def _as_message(error: BaseException) -> _Message:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, InputError):
        return _Refusal(str(error))
    if isinstance(error, Failure | KubeError | OSError):
        return _Message(str(error))
    return _Message(f"this is a fault in podsweep: {error!r}; {_TRACEBACK}=1 shows where")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which a newcomer needs them."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise  # click deals with these
        except Exception as error:
            if os.environ.get(_TRACEBACK):
                raise
            raise _as_message(error) from None
