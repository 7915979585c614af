"""The gate `schedule`: a rule that has one removes only while one of its windows is open."""

import math
from typing import Any

from msgspec.structs import replace

from policies.base.causes import Cause
from policies.spec.rule_kind import Case
from policies.spec.schedule import ALWAYS, Window
from policies.spec.verdict import Hold, Verdict
from policies.spec.writes import MARK


def _window(case: Case[Any], at: float) -> Window:
    """The first in which the object may go, from that time on. A removal that has begun is seen through."""
    schedule = case.rule.schedule
    return ALWAYS if schedule is None or case.rule.body.begun(case) else schedule.window(at)


def outside_window(case: Case[Any], _due: float) -> Hold | None:
    opens, closes = _window(case, case.now)
    if opens <= case.now < closes:
        return None
    return Hold(Cause.SCHEDULE, "it waits for the next window of `schedule`", opens)


def promised(case: Case[Any], due: float, labelled: float) -> float:
    """The time for the label. It stays when a window is missed, or a whole backlog would be labelled anew."""
    if case.rule.schedule:
        due = _window(case, max(due, labelled)).first_moment(due)
    return float(math.ceil(due))


def in_window(verdict: Verdict, case: Case[Any], due: float) -> Verdict:
    """The removal, due at the first moment at which it can be made. A label needs no window."""
    opens, closes = _window(case, max(due, case.now))
    if opens > due:
        verdict = replace(verdict, due=opens, clock=f"{verdict.clock}, then `schedule`")
    return verdict if verdict.write is MARK else replace(verdict, closes=closes)
