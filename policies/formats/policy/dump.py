"""A policy, or a part of one, back as text."""

import hashlib
import re

import msgspec
import yaml
from msgspec import inspect
from msgspec.structs import replace

from policies.base.durations import format_duration
from policies.formats.policy.written import to_written
from policies.formats.reader import choices, extra, is_duration, type_info
from policies.spec.policy import Policy, Rule

_WIDTH = 100


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def written(field: inspect.Field, value: object) -> object:
    """A field's value as a file has it."""
    if scalar := extra(field).get("scalar"):
        return scalar.written(value)
    if isinstance(value, int | float) and any(map(is_duration, choices(field.type))):
        return format_duration(value, exact=True)
    return _plain(value)


def _plain(value: object) -> object:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if not isinstance(value, msgspec.Struct):
        return value
    info = type_info(type(value))
    assert isinstance(info, inspect.StructType)
    keys: dict[str, object] = {}
    for field in info.fields:
        held = getattr(value, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if held != default:
            keys[field.encode_name] = written(field, held)
    return keys


def dump_policy(value: Policy | Rule) -> str:
    """YAML that loads back equal, without defaults. A rule comes as one list entry, `- name: ...`."""
    plain = _plain((to_written(value),) if isinstance(value, Rule) else to_written(value))
    node = _Dumper(None, default_flow_style=None, sort_keys=False).represent_data(plain)  # type: ignore[arg-type]
    rules = node if isinstance(value, Rule) else node.value[-1][1]
    for block in (node, *rules.value):
        block.flow_style = False  # type: ignore[union-attr]
    return str(yaml.serialize(node, Dumper=_Dumper, width=_WIDTH))


def policy_hash(policy: Policy) -> str:
    """Of the meaning: comments, layout, the order of keys and defaults written out do not change it.

    Nor does `approve`, which names this hash.
    """
    meaning = msgspec.json.encode(_plain(to_written(replace(policy, approve=None))), order="sorted")
    return hashlib.sha256(meaning).hexdigest()[:12]


def widening_limit(policy: Policy) -> int | None:
    """How many objects it may remove anew or sooner. None if the brake is off, or the policy is approved."""
    return None if policy.approve == policy_hash(policy) else policy.brakes.widening


def approval(policy: Policy) -> str:
    """The line that releases the widening brake. A hash that YAML would take for a number gets quotes."""
    hashed = policy_hash(policy)
    return f'approve: "{hashed}"' if re.fullmatch("0b[01]*|[0-9]*e?[0-9]*", hashed) else f"approve: {hashed}"
