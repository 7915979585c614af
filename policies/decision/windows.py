"""The gate `schedule`: a rule that has one removes only while one of its windows is open."""

from typing import Any

from policies.base.causes import Cause
from policies.spec.rule_kind import Case
from policies.spec.schedule import ALWAYS, Window
from policies.spec.verdict import Hold


def window_of(case: Case[Any], at: float) -> Window:
    """The first in which the object may go, from that time on. A removal that has begun is seen through."""
    schedule = case.rule.schedule
    return ALWAYS if schedule is None or case.rule.body.begun(case) else schedule.window(at)


def outside_window(case: Case[Any], _due: float) -> Hold | None:
    opens, closes = window_of(case, case.now)
    if opens <= case.now < closes:
        return None
    return Hold(Cause.SCHEDULE, "it waits for the next window of `schedule`", opens)
