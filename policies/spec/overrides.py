"""The policy's `overrides`: how far tenants have a say, with `podsweep.io/keep` and `podsweep.io/ttl`."""

from functools import cached_property
from typing import Annotated, Literal

import msgspec

from policies.spec.keys import Duration, Section, doc

Place = Literal["pod", "owner", "namespace"]


class Overrides(Section, frozen=True, kw_only=True):
    places: Annotated[tuple[Place, ...], doc("Where keep and ttl are looked for.", filled=True)] = (
        msgspec.field(default=("pod",), name="from")
    )
    max_ttl: Annotated[Duration | None, doc("The longest wait that a ttl can ask for.")] = msgspec.field(
        default=None, name="maxTTL"
    )

    @cached_property
    def inherits(self) -> bool:
        """Whether anything but the object itself has a say."""
        return "owner" in self.places or "namespace" in self.places
