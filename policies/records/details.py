"""What the audit line tells of a pod beyond what decisions read, and how env values are kept out of text."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from policies.records.base import Json, Wire, share
from policies.records.containers import ContainerSpecs, ContainerStatuses

REDACTED = "[redacted]"
LONGEST_TEXT = 256
MOST_IMAGES = 10
# A shorter value, such as `true` or a port, turns up in text by chance.
_SHORTEST_SECRET = 6


class Details(NamedTuple):
    message: str
    termination_message: str
    images: tuple[str, ...]


class _Variable(Wire):
    value: str | None = None


class _Container(Wire):
    env: list[_Variable] | None = None


class _Spec(Wire):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    ephemeral_containers: list[_Container] | None = None


class _Pod(Wire):
    spec: _Spec = msgspec.field(default_factory=_Spec)


_decode = msgspec.json.Decoder(_Pod).decode


def env_values(pod: Json) -> list[str]:
    """The literal ones."""
    spec = _decode(pod).spec
    containers = (*(spec.containers or ()), *(spec.init_containers or ()), *(spec.ephemeral_containers or ()))
    return [each.value for container in containers for each in container.env or () if each.value]


def without(secrets: Iterable[str], text: str) -> str:
    """The longest goes first, as it may contain another."""
    found = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET and secret in text}
    for secret in sorted(found, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    return text


def _cut(text: str, secrets: Sequence[str] = ()) -> str:
    text = without(secrets, text) if secrets else text
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."


def read_details(pod: Json, specs: ContainerSpecs, statuses: ContainerStatuses, message: str) -> Details:
    ends = [
        end
        for status in (*(statuses.container_statuses or ()), *(statuses.init_container_statuses or ()))
        for state in (status.state, status.last_state)
        if state and (end := state.terminated) and end.message
    ]
    # A container that failed has more to say than one that did not.
    last_words = (min(ends, key=lambda end: not end.exit_code).message or "") if ends else ""
    secrets = env_values(pod) if message or last_words else ()
    images = tuple([_cut(container.image) for container in (specs.containers or ())[:MOST_IMAGES]])
    return share(Details(_cut(message, secrets), _cut(last_words, secrets), images))
