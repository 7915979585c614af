"""What `check` finds."""

from typing import NamedTuple

from policies.spec.needs import Severity


class Finding(NamedTuple):
    severity: Severity
    text: str
