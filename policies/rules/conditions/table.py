"""The table of conditions, and what follows from it for the rule kinds that take them."""

from functools import cached_property
from typing import Annotated, Any, get_args

import msgspec

from policies.records.containers import Role
from policies.rules.conditions import containers, pod
from policies.rules.conditions.base import Condition
from policies.rules.conditions.states import STATES, Phase
from policies.spec.keys import Count, Duration, Section, doc

Asked = tuple[Condition[Any], Any]  # a condition, and the value that the rule gives it


class Conditions(Section, frozen=True, kw_only=True):
    phases: Annotated[tuple[Phase, ...] | None, pod.Phases.key()] = None
    reasons: Annotated[tuple[str, ...] | None, containers.Reasons.key()] = None
    states: Annotated[tuple[str, ...] | None, containers.States.key(words=STATES)] = None
    exit_codes: Annotated[tuple[int, ...] | None, containers.ExitCodes.key()] = None
    conditions: Annotated[tuple[pod.ConditionMatch, ...] | None, pod.PodConditions.key()] = None
    restarts: Annotated[Count | None, containers.Restarts.key()] = None
    age: Annotated[Duration | None, pod.Age.key()] = None
    scheduled: Annotated[bool | None, pod.Scheduled.key()] = None
    node_ready: Annotated[bool | None, pod.NodeReady.key()] = None

    init_containers: Annotated[bool, doc("Whether init containers count.")] = True
    ephemeral_containers: Annotated[bool, doc("Whether ephemeral containers count.", may_be_blank=True)] = (
        False
    )

    @cached_property
    def asked(self) -> dict[str, Asked]:
        """By key, each condition with its value. `restarts: 0` and `age: 0` ask for nothing."""
        values = ((key, condition, getattr(self, name)) for name, key, condition in _ROWS)
        return {key: (condition, value) for key, condition, value in values if value or value is False}

    @cached_property
    def of_pod(self) -> list[Asked]:
        """Those that the pod alone answers."""
        return [(condition, wanted) for condition, wanted in self.asked.values() if not condition.reads]

    @cached_property
    def of_cluster(self) -> list[Asked]:
        """Those that read other objects."""
        return [(condition, wanted) for condition, wanted in self.asked.values() if condition.reads]

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        counted = (True, self.init_containers, self.ephemeral_containers)
        return tuple(role for role in Role if counted[role])


_ROWS = [
    (field.name, field.encode_name, meta.extra["condition"])
    for field in msgspec.structs.fields(Conditions)
    for meta in get_args(field.type)[1:]
    if "condition" in meta.extra
]
