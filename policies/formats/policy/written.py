"""A policy as its file has it: a rule's body stands under the key of its kind."""

from typing import Annotated, Any

import msgspec

from policies.rules.registry import RULE_KINDS
from policies.spec.keys import Section, doc
from policies.spec.policy import Policy, PolicyKeys, Rule, RuleKeys
from policies.spec.problems import Problems
from policies.spec.writes import FORCE_DELETE

_KINDS = [
    (
        key,
        Annotated[kind | None, doc(kind.traits.doc, may_be_blank=kind.traits.removal is not FORCE_DELETE)],
        None,
    )
    for key, kind in RULE_KINDS.items()
]
WrittenRule: Any = msgspec.defstruct("WrittenRule", _KINDS, bases=(RuleKeys,), kw_only=True)
_RULES = Annotated[tuple[WrittenRule, ...], doc("Tried in order; the first to claim a pod decides.")]
WrittenPolicy: Any = msgspec.defstruct(
    "WrittenPolicy", [("rules", _RULES)], bases=(PolicyKeys,), kw_only=True
)


def _keys(value: object, section: type[Section]) -> dict[str, Any]:
    return {name: getattr(value, name) for name in section.__struct_fields__}


def _kinds_in(written: RuleKeys) -> list[str]:
    return [key for key in RULE_KINDS if getattr(written, key) is not None]


def kind_problems(written: Any) -> Problems:
    for index, rule in enumerate(written.rules):
        kinds = _kinds_in(rule)
        if not kinds:
            yield ("rules", index), f"rule {rule.name} needs one of {', '.join(RULE_KINDS)}"
        if len(kinds) > 1:
            cause = f"rule {rule.name} has both `{kinds[0]}` and `{kinds[1]}`; make it two rules"
            yield ("rules", index, kinds[1]), cause


def from_written(written: Any) -> Policy:
    """For one that has no `kind_problems`."""
    rules = (Rule(**_keys(rule, RuleKeys), body=getattr(rule, _kinds_in(rule)[0])) for rule in written.rules)
    return Policy(**_keys(written, PolicyKeys), rules=tuple(rules))


def to_written(value: Policy | Rule) -> Any:
    if isinstance(value, Rule):
        return WrittenRule(**_keys(value, RuleKeys), **{value.body.traits.key: value.body})
    return WrittenPolicy(**_keys(value, PolicyKeys), rules=tuple(map(to_written, value.rules)))
