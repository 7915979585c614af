"""All that `plan` has found, whatever form it is printed in."""

from collections.abc import Sequence
from typing import NamedTuple

from controller.cli.inputs import Chosen
from controller.plan.brakes import BrakeStatus
from controller.plan.plan import Plan


class Report(NamedTuple):
    chosen: Chosen
    plan: Plan
    older: Chosen | None  # with --against
    old_plan: Plan | None  # of the same pods, in the same order
    origin: str
    namespaces: Sequence[str]
    notes: Sequence[str]
    brakes: BrakeStatus
