"""What `explain` suggests."""

import shlex
from typing import NamedTuple

from policies.records.base import Record


class Advice(NamedTuple):
    text: str
    example: str = ""  # a command or a line of policy, to be copied as it stands


def kubectl(verb: str, pod: Record, change: str) -> str:
    return shlex.join(("kubectl", verb, "pod", "-n", pod.namespace, pod.name, change))
