"""Which objects each of a policy's expressions is answered for."""

from collections.abc import Iterator

from policies.decision.targets import TARGETS
from policies.expressions.expression import Expression
from policies.records.base import Record, Source
from policies.spec.policy import Policy


def asked_by(*policies: Policy | None) -> Iterator[tuple[Source[Record], Expression]]:
    for rule in (rule for policy in policies if policy for rule in policy.rules):
        traits = rule.body.traits
        for target in TARGETS.values():
            if rule.expression and (traits.removal is None or target.source in traits.takes):
                yield target.source, rule.expression
