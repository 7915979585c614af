"""The types of a policy's keys. A field's name is its key in camel case, and its annotation its schema."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

Duration = Annotated[float, Meta(extra={"duration": True})]  # seconds
Count = Annotated[int, Meta(ge=0)]
Status = Literal["True", "False", "Unknown"]


class Scalar(NamedTuple):
    """A single value with a syntax of its own. A field has it as `doc(..., scalar=...)`."""

    parse: Callable[[str], object]  # raises ValueError, with words that follow the key's name
    written: Callable[[Any], object]
    json_schema: dict[str, object]


def doc(text: str, **extra: object) -> Meta:
    """`may_be_blank=True` marks a key whose default cannot widen a deletion; `words` lists its values."""
    return Meta(description=text, extra=extra)


class Section(
    msgspec.Struct,
    frozen=True,
    rename="camel",
    forbid_unknown_fields=True,
    omit_defaults=True,
    kw_only=True,
    dict=True,  # for cached properties
):
    pass


class Filter(Section, frozen=True, kw_only=True):
    include: Annotated[tuple[str, ...] | None, doc("Only these. Leave it out for all.")] = None
    exclude: Annotated[tuple[str, ...], doc("Never these, even if included.")] = ()
