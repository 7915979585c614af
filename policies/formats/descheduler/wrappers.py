"""Finds the one DeschedulerPolicy in a file: plain, in a ConfigMap, or in Helm values wherever those are."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import yaml

from policies.formats.descheduler.schema import KIND
from policies.formats.documents import MOST_EMBEDDED, documents, embedded, is_null, line_of
from policies.formats.errors import PolicyError

RENDERED = "convert the ConfigMap that the chart renders (`helm template`, or `kubectl get -o yaml`)"

_VALUES_KEY = "deschedulerPolicy"
_HOLDS_POLICY = re.compile(rf"""kind["']?\s*:\s*["']?{KIND}\b|\b{_VALUES_KEY}["']?\s*:""")
# kubectl and Argo CD keep copies of earlier versions there.
_COPIES = ("metadata", "status")
_INTERVAL = "--descheduling-interval"
_MORE_VALUES = ("valuesFrom", "valueFiles", "valuesFile", "parameters", "set", "postRenderers")


class Found(NamedTuple):
    node: yaml.Node
    api_version: yaml.Node | None
    in_values: bool
    more_values: tuple[str, ...]  # keys around it that bring in values from elsewhere


class Runs(NamedTuple):
    """When descheduler runs: at an interval, or else by the cron line in `node`."""

    node: yaml.Node
    interval: str | None = None
    zone: yaml.Node | None = None


def _present(node: yaml.Node | None) -> dict[str, yaml.Node]:
    """Lenient, since the rest of a wrapper is not ours to judge."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return {
        key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode) and not is_null(value)
    }


def _text(node: yaml.Node | None) -> str:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else ""


def _is_on(switch: str) -> bool:
    return switch.lower() not in ("false", "f", "no", "off", "0")


class Search:
    """One walk through a file. Raises PolicyError."""

    def __init__(self, data: bytes, source: str) -> None:
        self._source = source
        self._texts = 0
        self._seen: set[yaml.Node] = set()  # an alias is the node that it names
        self.kinds: set[str] = set()
        self.idle: str | None = None  # why this descheduler removes nothing today
        self.runs: list[Runs] = []
        self._commands = 0  # descheduler's, so far
        self.policies = [found for node in documents(data, source) for found in self._within(node, ())]

    def _within(self, node: yaml.Node, more_values: tuple[str, ...]) -> Iterator[Found]:
        if node in self._seen:
            return
        self._seen.add(node)
        if isinstance(node, yaml.MappingNode):
            yield from self._within_mapping(node, more_values)
        elif isinstance(node, yaml.SequenceNode):
            self._read_command(node)
            for item in node.value:
                yield from self._within(item, more_values)
        elif _HOLDS_POLICY.search(node.value):
            self._texts += 1
            if self._texts > MOST_EMBEDDED:
                raise PolicyError(
                    self._source, line_of(node), f"more than {MOST_EMBEDDED} texts hold a policy"
                )
            for document in embedded(node, self._source):
                if isinstance(document, yaml.CollectionNode):
                    yield from self._within(document, more_values)

    def _within_mapping(self, node: yaml.MappingNode, more_values: tuple[str, ...]) -> Iterator[Found]:
        keys = _present(node)
        self.kinds.add(kind := _text(keys.get("kind")))
        if kind == KIND:
            yield Found(node, keys.get("apiVersion"), in_values=False, more_values=())
            return
        more_values += tuple(key for key in _MORE_VALUES if key in keys and keys[key].value)
        commands = self._commands
        for key, value in node.value:
            if key.value == _VALUES_KEY:
                self._read_values(keys)
                version = keys.get("deschedulerPolicyAPIVersion")
                yield Found(value, version, in_values=True, more_values=more_values)
            elif key.value not in _COPIES:
                yield from self._within(value, more_values)
        if "jobTemplate" in keys and self._commands > commands:
            self._read_cron_job(keys)

    def _read_command(self, command: yaml.SequenceNode) -> None:
        words = [_text(item) for item in command.value]
        flags = dict(word.partition("=")[::2] for word in words)
        if "--policy-config-file" not in flags:
            return
        self._commands += 1
        if _is_on(flags.get("--dry-run", "false")):
            self.idle = "descheduler runs with `--dry-run`"
        if interval := flags.get(_INTERVAL) or dict(pairwise(words)).get(_INTERVAL):
            self.runs.append(Runs(command, interval))

    def _read_cron_job(self, keys: dict[str, yaml.Node]) -> None:
        """The chart's values have the same keys as a CronJob's spec."""
        if "schedule" in keys:
            self.runs.append(Runs(keys["schedule"], zone=keys.get("timeZone")))
        if "suspend" in keys and _is_on(_text(keys["suspend"])):
            self.idle = "descheduler's CronJob is suspended"

    def _read_values(self, values: dict[str, yaml.Node]) -> None:
        # Copies of the chart's values have both, and `kind` says which one counts.
        if _text(values.get("kind")) == "Deployment":
            values = {key: value for key, value in values.items() if key != "schedule"}
        self._read_cron_job(values)
        if _text(values.get("kind")) != "CronJob" and "schedule" not in values:
            interval = _present(values.get("cmdOptions")).get(_INTERVAL[2:]) or values.get(
                "deschedulingInterval"
            )
            self.runs += [Runs(interval, _text(interval))] if interval else []
        # The chart writes an option whose value is null as a bare flag.
        if isinstance(options := values.get("cmdOptions"), yaml.MappingNode) and any(
            key.value == "dry-run" and _is_on(_text(value)) for key, value in options.value
        ):
            self.idle = "descheduler runs with `dry-run`"
