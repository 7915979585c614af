"""Durations as Go writes them, and as podsweep extends that."""

import re
from decimal import Decimal
from functools import lru_cache

DAY = 86400.0
LONGEST = 3650 * DAY

_GO_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
_GO_UNITS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_UNITS = _GO_UNITS | {"d": 24 * _GO_UNITS["h"], "w": 7 * 24 * _GO_UNITS["h"]}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_ZERO = r"(?:0+(?:\.0*)?|\.0+)"
_TERM = re.compile(rf"({_NUMBER})([^0-9.]+)")
_LONGEST_TEXT = 64
# What `parse_duration` accepts, but for its limits.
DURATION_PATTERN = rf"^\+?(?:{_ZERO}|(?:{_NUMBER}(?:{'|'.join(_UNITS)}))+)$"


def _sum_of_terms(text: str, units: dict[str, int]) -> float | None:
    terms = _TERM.findall(text) if len(text) <= _LONGEST_TEXT else []
    if not terms or "".join(n + u for n, u in terms) != text or any(u not in units for _, u in terms):
        return None
    # Whole nanoseconds, as in Go, so that 1.1h and 66m are the same number.
    return round(sum(Decimal(number) * units[unit] for number, unit in terms)) / 10**9


def parse_duration(text: str, *, bare_seconds: bool = False) -> float:
    """Go's syntax plus `d` and `w`. Only 0 needs no unit. Raises ValueError with the cause."""
    text = text.strip()
    shown = repr(text[:_LONGEST_TEXT])
    if text.startswith("-"):
        raise ValueError(f"the duration {shown} is negative")
    digits = text.removeprefix("+")
    bare = re.fullmatch(_NUMBER, digits)
    value = _sum_of_terms(digits + "s" if bare else digits, _UNITS)
    if value is None:
        raise ValueError(f"{shown} is not a duration; write it like 90s, 1h30m or 7d")
    if value > LONGEST:
        raise ValueError(f"the duration {shown} is longer than 10 years")
    if bare and not (bare_seconds or re.fullmatch(_ZERO, digits)):
        days = f" or {digits}d for days" if value * DAY <= LONGEST else ""
        raise ValueError(f"the duration {shown} needs a unit; write {digits}s for seconds{days}")
    return value


def parse_go_duration(text: str) -> float | None:
    """A duration as other controllers read it, whole seconds included. None if invalid or negative."""
    text = text.removeprefix("+")
    return float(text) if re.fullmatch("[0-9]{1,18}", text) else _sum_of_terms(text, _GO_UNITS)


@lru_cache(maxsize=256)
def format_duration(value: float, *, exact: bool = False) -> str:
    """To the millisecond unless `exact`, and accepted by `parse_duration`."""
    left, text = round(value * 1000), ""
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)):
        count, left = divmod(left, size)
        if count:
            text += f"{count}{unit}"
    text = text or "0s"
    return f"{value:.9f}".rstrip("0") + "s" if exact and parse_duration(text) != value else text
