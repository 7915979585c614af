"""Reads the policy around the plugins' `args`, and works out which plugins descheduler would run."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import yaml

from policies.base.text import quoted, suggestion
from policies.formats.descheduler.arguments import read_args
from policies.formats.descheduler.notes import Notes, Topic
from policies.formats.descheduler.schema import (
    API_VERSION,
    CLEANUP_PLUGINS,
    EVICTOR,
    EXTENSION_POINTS,
    Args,
    CleanupArgs,
    DeschedulerPolicy,
    Evictor,
    Profile,
)
from policies.formats.descheduler.wrappers import RENDERED, Found
from policies.formats.documents import is_null, line_of
from policies.formats.errors import PolicyError
from policies.formats.reader import Entry, entries, line_at, read

_OLD_SHAPE = (
    "this is the v1alpha1 shape, with `strategies`, which descheduler has not read since 0.31; "
    f"only {API_VERSION}, with `profiles`, can be converted"
)
# Each rule repeats its plugin's lists, so the conversion is many times larger.
_LARGEST = 64 << 10


class Plugin(NamedTuple):
    """A cleanup plugin that is enabled in one profile."""

    name: str
    profile: str
    args: CleanupArgs
    evictor: Evictor
    unknown_filters: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} in profile {quoted(self.profile)}"


def _check_version(found: Found, source: str) -> None:
    keys = {} if is_null(found.node) else entries(found.node, source, "the policy")
    has_profiles = "profiles" in keys and not is_null(keys["profiles"].value)
    if "strategies" in keys and not has_profiles:
        raise PolicyError(source, line_of(keys["strategies"].key), _OLD_SHAPE)
    if found.api_version is None and not found.in_values:
        raise PolicyError(source, line_of(found.node), f"the policy needs `apiVersion: {API_VERSION}`")
    if found.api_version and (version := read(found.api_version, str, source)) != API_VERSION:
        other = f"the API version must be {API_VERSION}, not {quoted(version)}"
        cause = _OLD_SHAPE if version == "descheduler/v1alpha1" else other
        raise PolicyError(source, line_of(found.api_version), cause)
    if found.in_values and not has_profiles:
        cause = f"these Helm values have no `profiles`, so the chart's own apply; {RENDERED}"
        raise PolicyError(source, line_of(found.node), cause)


def _size(node: yaml.Node) -> int:
    if isinstance(node, yaml.MappingNode):
        return 1 + sum(_size(key) + _size(value) for key, value in node.value)
    return 1 + (sum(map(_size, node.value)) if isinstance(node, yaml.SequenceNode) else len(node.value))


def read_policy(found: Found, source: str, notes: Notes) -> DeschedulerPolicy:
    def note_unknown_keys(struct: type, keys: Mapping[str, Entry], _source: str) -> Collection[str]:
        known = struct.__struct_encode_fields__  # type: ignore[attr-defined]
        for key, entry in keys.items():
            if key not in known:
                where = f"line {line_of(entry.key)} has the unknown key {quoted(key)}"
                notes.add(Topic.IGNORED, f"{where}, which descheduler ignores too; {suggestion(key, known)}")
        return ()

    _check_version(found, source)
    if _size(found.node) > _LARGEST:
        cause = f"the policy has more than {_LARGEST >> 10} KiB of keys and values"
        raise PolicyError(source, line_of(found.node), cause)
    return read(found.node, DeschedulerPolicy, source, what="the policy", nulls=note_unknown_keys)


def _configured(profile: Profile, node: yaml.Node, source: str, notes: Notes) -> dict[str, Args]:
    """descheduler checks every entry, enabled or not, and uses the first of each name."""
    configured: dict[str, Args] = {}
    keys = entries(node, source)
    for index, config in enumerate(profile.plugin_config):
        if wanted := Evictor if config.name == EVICTOR else CLEANUP_PLUGINS.get(config.name):
            entry = keys["pluginConfig"].value.value[index]
            written = config.args or yaml.MappingNode("", [], entry.start_mark, entry.end_mark)
            args = read_args(written, wanted, config.name, source)
            if configured.setdefault(config.name, args) is not args:
                text = f"line {line_of(entry)} configures {config.name} again; descheduler uses the first."
                notes.add(Topic.IGNORED, text)
    return configured


def _enabled(profile: Profile, node: yaml.Node, source: str, notes: Notes) -> Iterator[tuple[str, str]]:
    """Each plugin's extension point and name."""
    configured = {EVICTOR, *(config.name for config in profile.plugin_config)}
    for point in ("deschedule", "balance", "filter", "preevictionfilter"):
        plugins = getattr(profile.plugins, point)
        for index, name in enumerate(plugins.enabled):
            fault = None
            if name not in EXTENSION_POINTS:
                fault = f"{quoted(name)} is no plugin of descheduler 0.36"
            elif point not in EXTENSION_POINTS[name]:
                fault = f"{name} belongs under `{EXTENSION_POINTS[name][0]}`, not `{point}`"
            elif name not in configured:
                fault = f"{name} is enabled, but has no entry in `pluginConfig`"
            if fault and name in CLEANUP_PLUGINS:
                raise PolicyError(source, line_at(node, ("plugins", point, "enabled", index), source), fault)
            if fault:
                notes.add(Topic.MORE, f"{fault}, so descheduler refuses this policy and removes nothing.")
            yield point, name
        for name in CLEANUP_PLUGINS:
            if name in plugins.disabled and name in plugins.enabled:
                notes.add(Topic.IGNORED, f"{name} is both enabled and `disabled`; descheduler runs it.")


def cleanup_plugins(policy: DeschedulerPolicy, root: yaml.Node, source: str, notes: Notes) -> list[Plugin]:
    plugins, keys = [], entries(root, source)
    for index, profile in enumerate(policy.profiles or ()):
        node = keys["profiles"].value.value[index]
        configured = _configured(profile, node, source, notes)
        evictor = configured.pop(EVICTOR, Evictor())
        assert isinstance(evictor, Evictor)
        enabled = dict.fromkeys(_enabled(profile, node, source, notes))
        filters = tuple(name for point, name in enabled if point.endswith("filter") and name != EVICTOR)
        for _, name in enabled:
            if isinstance(args := configured.pop(name, None), CleanupArgs):
                plugins.append(Plugin(name, profile.name, args, evictor, filters))
            elif name != EVICTOR:
                notes.add(Topic.SKIPPED, f"{quoted(name)}, which podsweep does not replace.")
        for name in configured:
            notes.add(
                Topic.SKIPPED, f"{name} is configured but not enabled in profile {quoted(profile.name)}."
            )
    return plugins
