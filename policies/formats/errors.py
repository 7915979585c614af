"""Why a file was refused."""

from policies.base.text import printable


class InputError(ValueError):
    """Reads "source:LINE: cause", on one line that is safe for a terminal."""

    def __init__(self, source: str, line: int, cause: str) -> None:
        super().__init__(source, line, cause)
        self.source, self.line, self.cause = source, line, cause

    def __str__(self) -> str:
        where = f"{self.source}:{self.line}" if self.line else self.source
        return printable(f"{where}: {self.cause}")


class PolicyError(InputError):
    pass


class DumpError(InputError):
    pass
