"""A rule's `schedule`: the windows in which it may remove."""

import math
from datetime import datetime
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec

from policies.base.durations import format_duration
from policies.base.text import near_miss, quoted
from policies.spec.keys import Duration, Section, doc
from policies.spec.problems import Problems

# The shorthands that a CronJob takes.
_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FORM = 'five fields (minute, hour, day, month, weekday), such as "0 9 * * 1-5"'


class Window(NamedTuple):
    opens: float
    closes: float  # the first moment outside it

    def first_moment(self, due: float) -> float:
        return max(due, self.opens)


ALWAYS = Window(-math.inf, math.inf)


@lru_cache(maxsize=1 << 14)
def _next_start(cron: str, zone: str, minute: int) -> float | None:
    """The first start after that minute of the epoch. Raises ValueError if `cron` is malformed."""
    from zoneinfo import ZoneInfo

    from cronsim import CronSim, CronSimError

    after = 60.0 * minute
    try:
        starts = CronSim(
            _MACROS.get(cron, cron.replace("?", "*")), datetime.fromtimestamp(after, ZoneInfo(zone))
        )
        # In the hour that autumn repeats, the next start by the wall clock can lie in the past.
        return next((at for start in starts if (at := start.timestamp()) > after), None)
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None
    except (OverflowError, ValueError):  # the year 10000
        return None


def _zone_problem(zone: str) -> str | None:
    from zoneinfo import ZoneInfo, available_timezones

    try:
        # `localtime` would mean one zone to `plan` and another to the controller.
        if zone != "localtime" and ZoneInfo(zone):
            return None
    except (KeyError, ValueError, OSError):
        pass
    advice = near_miss(zone, available_timezones() - {"localtime"}) or "use a name such as Europe/Berlin"
    return f"unknown time zone {quoted(zone)}; {advice}"


class Schedule(Section, frozen=True, kw_only=True):
    cron: Annotated[str, doc("When each window opens, as in a CronJob.")]
    lasting: Annotated[Duration, doc("How long each window stays open.")] = msgspec.field(name="for")
    time_zone: Annotated[str, doc("The zone of `cron`, such as Europe/Berlin.")] = "UTC"

    def __str__(self) -> str:
        return f'"{self.cron}" in {self.time_zone}, for {format_duration(self.lasting)}'

    def window(self, at: float) -> Window:
        """The one that is open at that time, or else the next. If none is to come, an empty one."""
        opens = _next_start(self.cron, self.time_zone, math.floor((at - self.lasting) / 60))
        return Window(at, at) if opens is None else Window(opens, opens + self.lasting)

    def problems(self) -> Problems:
        if not self.lasting:
            yield ("for",), "`for` must be longer than 0s"
        if problem := _zone_problem(self.time_zone):
            yield ("timeZone",), problem
        elif self.cron not in _MACROS and len(self.cron.split()) != 5:
            yield ("cron",), f"`cron` takes {_FORM}; not {quoted(self.cron)}"
        else:
            try:
                if _next_start(self.cron, self.time_zone, 0) is None:
                    yield ("cron",), f"{quoted(self.cron)} names a day that never comes"
            except ValueError as error:
                yield ("cron",), f"{quoted(self.cron)} has a {error}; `cron` takes {_FORM}"
