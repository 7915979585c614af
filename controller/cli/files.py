"""Reads the files that are named on the command line, where - is standard input."""

import click

from policies.formats.documents import LARGEST
from policies.formats.errors import InputError


def label(path: str) -> str:
    return "standard input" if path == "-" else path


def _read(path: str, most: int) -> bytes:
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(most)
    except OSError as error:
        raise InputError(label(path), 0, error.strerror or str(error)) from None
    return data


def read_policy_file(path: str) -> bytes:
    """Enough of a file that is too large for the loader to refuse it."""
    return _read(path, LARGEST + 1)


def read_dump_file(path: str) -> bytes:
    return _read(path, -1)
