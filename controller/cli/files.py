"""Reads the files that are named on the command line, where - is standard input."""

import gzip
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import click

from policies.formats.documents import LARGEST
from policies.formats.errors import InputError

_DUMP_ENDINGS = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")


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
    data = _read(path, -1)
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.decompress(data)
    except EOFError:
        raise InputError(label(path), 0, "the gzip file is truncated") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(label(path), 0, f"the gzip file is damaged: {error}") from None
    if data.startswith(b"PK\x03\x04") or data.startswith((b"ustar\0", b"ustar  \0"), 257):
        raise InputError(label(path), 0, "this is an archive; unpack it, and give the folder")
    return data


def is_folder(path: str) -> bool:
    return path != "-" and Path(path).is_dir()


def dump_files(folder: str) -> Iterator[str]:
    """At any depth, in a fixed order. Hidden files and folders are left out."""

    def refuse(error: OSError) -> None:
        raise InputError(error.filename, 0, error.strerror or str(error))

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and name.lower().removesuffix(".gz").endswith(_DUMP_ENDINGS):
                yield str(Path(parent, name))
