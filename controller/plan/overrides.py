"""The `keep` and `ttl` around an object that its policy does not heed, for `explain`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import get_args

from policies.base.causes import Doubt
from policies.base.names import KEEP, TTL
from policies.records.base import Labelled, Record
from policies.rules.overrides import Bearer, bearers, is_followed
from policies.spec.overrides import Place
from policies.spec.policy import Policy
from policies.store.view import View


def _ignored(bearer: Bearer) -> Iterator[str]:
    # An object's own `keep` always holds.
    keys = [KEEP] * (bearer.record.kept and bearer.place != "pod") + [TTL] * bool(bearer.ttls)
    if keys:
        yield f"{bearer} has {' and '.join(keys)}, but `overrides.from` lacks `{bearer.place}`"


def unheeded(record: Record, view: View, policy: Policy) -> list[str]:
    """As far as the asker may see."""
    found: list[str] = []
    for place in get_args(Place) if isinstance(record, Labelled) else ():
        assert isinstance(record, Labelled)
        with suppress(Doubt):
            if place not in policy.overrides.places:
                for bearer in bearers(record, view, policy, [place]):
                    found += _ignored(bearer)
            elif place == "owner":
                chain = [record, *(each.record for each in bearers(record, view, policy, [place]))]
                unknown = (ref for each in chain for ref in each.owners if not is_followed(ref.kind, policy))
                found += (f"its owner {ref} is not read, as its kind is not in `owners`" for ref in unknown)
    return found
