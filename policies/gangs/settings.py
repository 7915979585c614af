"""The keys of a `gang` rule."""

from typing import Annotated, Literal

from policies.spec.keys import Count, Duration, Section, doc
from policies.spec.policy import Rule

GangKind = Literal["grove", "volcano", "coscheduling", "leaderWorkerSet", "label"]


class GangSettings(Section, frozen=True, kw_only=True):
    kinds: Annotated[tuple[GangKind, ...], doc("The kinds of gang to look after.", filled=True)]
    after: Annotated[Duration | None, doc("How long a gang may stay broken.")] = None
    stable_for: Annotated[Duration, doc("How long a terminated gang must be healthy to count again.")] = 60.0
    startup_grace: Annotated[Duration, doc("The extra wait for members that are starting.")] = 600.0
    max_strikes: Annotated[Count, doc("The most terminations of one gang in a row.")] = 3
    reset_after: Annotated[Duration, doc("The time in health that clears a gang's strikes.")] = 3600.0
    label: Annotated[
        str | None, doc("For kind `label`: the pod label that names the gang.", may_be_blank=True)
    ] = None
    min_available: Annotated[
        Count | None, doc("For kind `label`: the fewest members of a healthy gang.", may_be_blank=True)
    ] = None


def settings_of(rule: Rule) -> GangSettings | None:
    return rule.body if isinstance(rule.body, GangSettings) else None
