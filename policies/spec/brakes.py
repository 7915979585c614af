"""The policy's `brakes`. None stands for one that is turned off."""

import re
from typing import Annotated

from policies.base.text import quoted
from policies.spec.keys import Scalar, Section, doc

_OFF = ("false", "no", "off")
_SHARE = r"(100|[1-9][0-9]?(?:\.[0-9]{1,3})?) ?%"


def _share(text: str) -> float | None:
    if text.lower() in _OFF:
        return None
    if found := re.fullmatch(_SHARE, text.strip()):
        return float(found[1])
    raise ValueError(f"must be a share from 1% to 100%, such as 55%, or false; not {quoted(text)}")


def _count(text: str) -> int | None:
    if text.lower() in _OFF:
        return None
    if re.fullmatch("0|[1-9][0-9]{0,8}", text):
        return int(text)
    raise ValueError(f"must be a whole number such as 100, or false; not {quoted(text)}")


_SHARE_OR_OFF = Scalar(
    _share,
    lambda share: share is not None and f"{share:g}%",
    {"anyOf": [{"type": "string", "pattern": f"^{_SHARE}$"}, {"const": False}]},
)
_COUNT_OR_OFF = Scalar(
    _count,
    lambda count: count is not None and count,
    {"anyOf": [{"type": "integer", "minimum": 0}, {"const": False}]},
)


class Brakes(Section, frozen=True, kw_only=True):
    outage: Annotated[
        float | None, doc("No running pod goes while this share of nodes is not Ready.", scalar=_SHARE_OR_OFF)
    ] = 55.0
    widening: Annotated[
        int | None,
        doc("A new policy that removes more objects than this anew needs `approve`.", scalar=_COUNT_OR_OFF),
    ] = 100
