"""Numbers and times as people say them."""

import math
from itertools import pairwise

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def roughly(seconds: float) -> str:
    """At most two units: 3d4h, 12m."""
    whole = math.ceil(seconds)
    for (unit, size), (small_unit, small_size) in pairwise(_UNITS):
        if whole >= size:
            rest = whole % size // small_size
            return f"{whole // size}{unit}" + (f"{rest}{small_unit}" if rest else "")
    return f"{whole}s"


def relative(instant: float, now: float) -> str:
    return f"in {roughly(instant - now)}" if instant > now else f"{roughly(now - instant)} ago"
