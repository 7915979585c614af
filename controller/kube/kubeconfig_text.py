"""A kubeconfig's text. As for kubectl, JSON is YAML too, and only the first document counts."""

from typing import Any

import orjson
import yaml
from yaml.composer import Composer

_TEXT = "tag:yaml.org,2002:str"
# Only under these keys is anything other than text expected.
_TYPED = ("insecure-skip-tls-verify", "disable-compression", "provideClusterInfo", "extension")


class _Loader(Composer, yaml.CSafeLoader):
    """libyaml's parser takes tabs where kubectl's does. Its composer would crash on deep nesting."""

    def __init__(self, text: bytes | str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)
        self._typed = False

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Leaves a context named `no` or `2024` as text. `index` is a value's key, and None for a key."""
        outer = self._typed
        self._typed = index is not None and (outer or getattr(index, "value", None) in _TYPED)
        node = super().compose_node(parent, index)
        kept = (":null", ":merge", *((":bool", ":int", ":float") if self._typed else ()))
        if isinstance(node, yaml.ScalarNode) and not node.tag.endswith(kept):
            node.tag = _TEXT
        self._typed = outer
        return node

    def first_node(self) -> Any:
        return self.get_node() if self.check_node() else None


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {
            key: inner if key == "extension" else _without_nulls(inner)
            for key, inner in value.items()
            if inner is not None
        }
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def parse(text: bytes | str) -> object:
    loader = _Loader(text)
    node = loader.first_node()
    return _without_nulls((node and loader.construct_document(node)) or {})


def _entry(mapping: yaml.Node, key: str) -> tuple[Any, Any]:
    """The nodes of a key and its value. Of a repeated key, the last counts."""
    entries = {name.value: (name, value) for name, value in mapping.value}
    return entries[key]


def with_provider_value(text: str, user: str, key: str, value: str) -> str:
    """Sets one value of a user's `auth-provider`, and leaves every other character as it is.

    Raises KeyError if the way there leads through a merge key.
    """
    users = _entry(_Loader(text).first_node(), "users")[1].value
    config = {_entry(each, "name")[1].value: each for each in users}[user]
    for step in ("user", "auth-provider", "config"):
        config = _entry(config, step)[1]
    written = orjson.dumps(value).decode()
    try:
        old = _entry(config, key)[1]
    except KeyError:
        beside = _entry(config, "refresh-token")[0].start_mark
        line_end = "\r\n" if "\r\n" in text else "\n"
        new = (
            f'"{key}": {written}, '
            if config.flow_style
            else f"{key}: {written}{line_end}{' ' * beside.column}"
        )
        return text[: beside.index] + new + text[beside.index :]
    start: int = old.start_mark.index
    end = start + len(text[start : old.end_mark.index].rstrip())  # a block scalar ends with its line break
    return text[:start] + " " * (start == end) + written + text[end:]
