"""What is in the archive, and under which keys.

    NAMESPACE/NAME/UID/CONTAINER.log.gz, CONTAINER.previous.log.gz, record.json
    NAMESPACE/_history/START-RANDOM.json

A key can be added to a format without a new version. Any other change takes one.
"""

from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec

from controller.kube.resources import segment
from controller.settings import Failure
from policies.base.text import printable
from policies.base.times import Timestamp

VERSION = 1
RECORD = "record.json"


class Unreadable(Failure):
    """A file in the archive is damaged."""


class NewerFormat(Unreadable):
    """It must be neither read nor replaced."""


class _Part(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Log(_Part, frozen=True):
    container: str
    previous: bool = False
    read: Timestamp | None = None  # None if there is no file
    size: int = 0  # of the file
    dropped: int = 0  # bytes from the start of a log that was too long
    problem: str | None = None  # why there is no file, or no newer one

    @property
    def file(self) -> str:
        return f"{segment(self.container)}{'.previous' * self.previous}.log.gz"


class PodEvent(_Part, frozen=True):
    type: str
    reason: str
    message: str
    count: int
    last: Timestamp | None


class PodRecord(_Part, frozen=True):
    version: int
    namespace: str
    name: str
    uid: str
    rule: str
    reason: str
    stored: Timestamp
    complete: bool  # false while its node is being retried
    final: bool  # the pod had finished and no container ran, so its logs could not grow
    logs: list[Log]
    events: list[PodEvent]
    pod: dict[str, Any]
    events_problem: str | None = None
    node_failing_since: Timestamp | None = None


class Entry(_Part, frozen=True, gc=False):
    """A pod was stored, or removed."""

    name: str
    uid: str
    rule: str
    reason: str
    at: Timestamp
    owner: str | None = None
    removed: bool = False


class Page(_Part, frozen=True):
    """A part of one namespace's history."""

    version: int
    entries: list[Entry]


class _Versioned(msgspec.Struct):
    version: int


Document = TypeVar("Document", PodRecord, Page)


def stamp(instant: float) -> datetime:
    return datetime.fromtimestamp(round(instant, 3), UTC)


def pod_prefix(*names: str) -> str:
    """Of a namespace, a pod's name and perhaps its UID. No name can reach outside its own level."""
    return "/".join(map(segment, names))


def history_prefix(namespace: str) -> str:
    return f"{segment(namespace)}/_history"  # no pod can have this name


def decode(data: bytes, shape: type[Document], key: str) -> Document:
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        if version == VERSION:
            return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError) as error:
        raise Unreadable(printable(f"{key} in the archive is damaged: {error}")) from None
    raise (NewerFormat if version > VERSION else Unreadable)(
        printable(f"{key} in the archive has format {version}, and this podsweep reads only format {VERSION}")
    )
