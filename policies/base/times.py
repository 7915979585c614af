"""Instants, which are seconds since the epoch, and their RFC 3339 forms."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec

Timestamp = Annotated[datetime, msgspec.Meta(tz=True)]


def seconds(stamp: datetime | None) -> float | None:
    """Container runtimes and Go write the epoch, or year 1, where they mean "never"."""
    if stamp is None:
        return None
    instant = stamp.timestamp()
    return instant if instant > 0 else None


def earlier(one: float | None, other: float | None) -> float | None:
    """None stands for never."""
    return one if other is None or (one is not None and one < other) else other


def parse_time(text: str) -> float | None:
    try:
        return seconds(msgspec.convert(text, Timestamp))
    except msgspec.ValidationError:
        return None


# The last second that RFC 3339 can write; a wait added to an odd timestamp may pass it.
_END_OF_TIME = 253402300799


def format_time(instant: float) -> str:
    stamp = datetime.fromtimestamp(min(instant, _END_OF_TIME), UTC)
    precision = "milliseconds" if stamp.microsecond else "seconds"
    return stamp.isoformat(timespec=precision).replace("+00:00", "Z")
