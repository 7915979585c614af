"""An archive in a folder. obstore's own neither syncs what it writes nor keeps it private."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from controller.archive.store import Store

_DRAFT = ".draft-"


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make(folder: Path) -> None:
    if not folder.exists():
        _make(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        _sync(folder.parent)


def _write(path: Path, data: bytes) -> None:
    _make(path.parent)
    descriptor, draft = tempfile.mkstemp(prefix=_DRAFT, dir=path.parent)  # with mode 0600
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    except OSError:
        Path(draft).unlink(missing_ok=True)
        raise
    _sync(path.parent)


def _walk(folder: Path, prefix: str = "") -> dict[str, int]:
    sizes: dict[str, int] = {}
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                sizes |= _walk(Path(entry.path), f"{prefix}{entry.name}/")
            elif not entry.name.startswith(_DRAFT):
                with suppress(FileNotFoundError):
                    sizes[prefix + entry.name] = entry.stat().st_size
    return sizes


class Folder(Store):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.root = Path(url).absolute()

    def _put(self, key: str, data: bytes) -> None:
        _write(self.root / key, data)

    def _get(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def _sizes(self, prefix: str) -> dict[str, int]:
        return _walk(self.root / prefix)

    def _words(self, error: Exception) -> str:
        return (isinstance(error, OSError) and error.strerror) or str(error)
