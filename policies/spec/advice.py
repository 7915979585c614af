"""What `explain` suggests."""

import shlex
from typing import NamedTuple

from policies.records.base import Record
from policies.records.jobs import AnyJob


class Advice(NamedTuple):
    text: str
    example: str = ""  # a command or a line of policy, to be copied as it stands


def kubectl(verb: str, pod: Record, change: str) -> str:
    kind = str(pod.kind).lower() if isinstance(pod, AnyJob) else "pod"
    return shlex.join(("kubectl", verb, kind, "-n", pod.namespace, pod.name, change))
