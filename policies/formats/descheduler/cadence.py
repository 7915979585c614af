"""When descheduler runs, which is no part of its policy, as a `schedule` and the window of `limits`."""

from itertools import pairwise
from typing import NamedTuple

import yaml
from msgspec.structs import replace

from policies.base.durations import LONGEST, format_duration, parse_go_duration
from policies.base.text import quoted
from policies.formats.descheduler.criteria import CYCLE
from policies.formats.descheduler.notes import Notes, Topic
from policies.formats.descheduler.wrappers import Runs
from policies.formats.documents import line_of
from policies.formats.errors import PolicyError
from policies.spec.schedule import Schedule

# A run takes seconds, but podsweep evicts an owner's pods one at a time.
_LONGEST_WINDOW = 3600.0
_A_NEW_YEAR = 1_767_225_600.0
_DAY_OF_MINUTES = 1440


class Cadence(NamedTuple):
    cycle: float = CYCLE  # what a limit per cycle counts in
    schedule: Schedule | None = None


def _every(text: str, node: yaml.Node, source: str) -> Cadence:
    seconds = 0.0 if text == "0" else parse_go_duration(text)
    if seconds is None or seconds > LONGEST:
        raise PolicyError(source, line_of(node), f"the interval {quoted(text)} is not a duration such as 5m")
    return Cadence(seconds or CYCLE)  # 0 runs it once


def _gaps(schedule: Schedule) -> set[float]:
    """By the wall clock, which is why the zone is left out."""
    instants, starts = replace(schedule, lasting=1.0, time_zone="UTC"), [_A_NEW_YEAR]
    for _ in range(_DAY_OF_MINUTES + 1):
        starts.append(instants.window(starts[-1] + 1).opens)
        if len(starts) > 2 and starts[-1] > starts[1] + 60 * _DAY_OF_MINUTES:
            break
    return {later - sooner for sooner, later in pairwise(starts[1:])}


def _by_cron(cron: yaml.Node, zone: yaml.Node | None, source: str, notes: Notes) -> Cadence:
    words, named = str(cron.value).split(), zone and str(zone.value)
    if words and words[0].startswith(("TZ=", "CRON_TZ=")):
        named = words.pop(0).partition("=")[2]
    if len(words) == 2 and words[0] == "@every":
        return _every(words[1], cron, source)
    schedule = Schedule(cron=" ".join(words), lasting=_LONGEST_WINDOW, time_zone=named or "UTC")
    for path, cause in schedule.problems():
        node = zone if zone and path == ("timeZone",) else cron
        raise PolicyError(source, line_of(node), f"descheduler's `schedule`: {cause}")
    gaps = _gaps(schedule)
    cycle = min(*gaps, _LONGEST_WINDOW)
    if len(gaps) == 1 and (words == ["@hourly"] or words[1:] == ["*"] * 4):
        return Cadence(cycle)
    notes.add(Topic.PACE, f"each run becomes a window of {format_duration(cycle)}; no pod goes outside one.")
    if not named:
        notes.add(Topic.CHECK, "`schedule` is in UTC. If the control plane's clock is not, set `timeZone`.")
    return Cadence(cycle, replace(schedule, lasting=cycle))


def cadence(runs: list[Runs], source: str, notes: Notes) -> Cadence:
    found = {
        _by_cron(each.node, each.zone, source, notes)
        if each.interval is None
        else _every(each.interval, each.node, source): each.node
        for each in runs
    }
    if len(found) > 1:
        first, second, *_ = map(line_of, found.values())
        cause = f"this says when descheduler runs, and line {first} says otherwise; take one of them out"
        raise PolicyError(source, second, cause)
    return next(iter(found), Cadence())
