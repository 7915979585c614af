"""The record of an owner of which only `podsweep.io/keep` and `podsweep.io/ttl` matter."""

from collections.abc import Mapping
from functools import cache

from policies.base.names import KEEP, TTL
from policies.records.base import Json, Kind, Labelled, Source, decode_object

_NEITHER: Mapping[str, str] = {}


def _only_ours(values: Mapping[str, str]) -> Mapping[str, str]:
    return {key: values[key] for key in (KEEP, TTL) if key in values} or _NEITHER


def _parse(raw: Json) -> Labelled:
    meta = decode_object(raw).metadata
    return Labelled(*meta.record(), _only_ours(meta.label_map()), _only_ours(meta.annotation_map()))


@cache
def overrides_on(kind: Kind) -> Source[Labelled]:
    """No other change to such an object wakes its pods."""
    return Source(kind, _parse, metadata_only=True)
