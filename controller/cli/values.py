"""The kinds of value that options take, checked before anything is read or written."""

import math
import re
import time
from typing import NamedTuple

import click

from controller.settings import ConfigMapName
from policies.base.durations import parse_duration
from policies.base.syntax import is_dns_label

_LABEL_FORM = "at most 63 lower-case letters, digits and '-', with a letter or digit at each end"


def _is_object_name(text: str) -> bool:
    return len(text) <= 253 and bool(re.fullmatch(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", text))


def dns_label(text: str) -> str:
    """A namespace, or a `--name`, which becomes both a label value and part of an object's name."""
    if not is_dns_label(text):
        raise ValueError(f"{text!r} must be {_LABEL_FORM}")
    return text


def config_map(text: str) -> ConfigMapName:
    namespace, _, name = text.partition("/")
    if not _is_object_name(name):
        raise ValueError(f"{text!r} is not NAMESPACE/NAME")
    return ConfigMapName(dns_label(namespace), name)


def address(text: str) -> tuple[str, int]:
    """HOST:PORT, [IPV6]:PORT, or :PORT for every interface."""
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([-\w.]*)):([0-9]{1,5})", text, re.ASCII)
    if not found or int(found[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8080")
    return found[1] or found[2], int(found[3])


def rate(text: str) -> float:
    value = click.FLOAT(text)
    if not (math.isfinite(value) and value >= 0):
        raise ValueError(f"{text!r} must be a number, 0 or more")
    return float(value)


def instant(text: str) -> float:
    """RFC 3339, or a duration from now such as +2h."""
    from policies.base.times import parse_time

    if text == "now":
        return time.time()
    if text.startswith(("+", "-")):
        return time.time() + parse_duration(text[1:], bare_seconds=True) * (1 if text[0] == "+" else -1)
    if (value := parse_time(text)) is None:
        raise ValueError(f"{text!r} is not a time; write it like 2030-01-31T09:00:00Z or +2h")
    return value


def archive_url(text: str) -> str:
    from controller.archive.store import checked_url

    return checked_url(text)


class PodName(NamedTuple):
    namespace: str | None
    name: str


def pod_name(text: str) -> PodName:
    """NAME, NAMESPACE/NAME, or pod/NAME as kubectl prints it."""
    first, slash, name = text.rpartition("/")
    if not _is_object_name(name):
        raise ValueError(f"{text!r} is not a pod's name")
    return PodName(dns_label(first) if slash and first not in ("pod", "pods", "po") else None, name)
