import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from policies.base.causes import Cause
from policies.base.times import format_time, parse_time
from policies.decision.changes import widens
from policies.spec.schedule import Schedule
from policies.spec.writes import DELETE, MARK
from tests.decisions.world import DAY, HOUR, NOW, marked, pod, policy, verdict

BERLIN = "Europe/Berlin"
# NOW is 08:00 UTC.
TEN_TO_NOON = {"schedule": {"cron": "0 10 * * *", "for": "2h"}}
OPENS, CLOSES = NOW + 2 * HOUR, NOW + 4 * HOUR
EAGER = {"finished": {"after": 0}}


@pytest.mark.parametrize(
    ("cron", "hours", "zone", "at", "opens", "closes"),
    [
        ("0 22 * * *", 8, "UTC", "2027-01-05T21:59:59", "2027-01-05T22:00", "2027-01-06T06:00"),
        ("0 22 * * *", 8, "UTC", "2027-01-06T05:59:59", "2027-01-05T22:00", "2027-01-06T06:00"),
        ("0 22 * * *", 8, "UTC", "2027-01-06T06:00:00", "2027-01-06T22:00", "2027-01-07T06:00"),
        # Friday's night runs into Saturday, and the next is Monday's.
        ("0 22 * * 1-5", 8, "UTC", "2027-01-09T01:00:00", "2027-01-08T22:00", "2027-01-09T06:00"),
        ("0 22 * * 1-5", 8, "UTC", "2027-01-09T23:00:00", "2027-01-11T22:00", "2027-01-12T06:00"),
        ("0 9 * * *", 8, BERLIN, "2027-03-27T16:00:00", "2027-03-28T07:00", "2027-03-28T15:00"),
        ("0 9 * * *", 8, BERLIN, "2027-10-30T15:00:00", "2027-10-31T08:00", "2027-10-31T16:00"),
        # 02:30 is skipped in spring, and comes twice in autumn.
        ("30 2 * * *", 1, BERLIN, "2027-03-27T12:00:00", "2027-03-28T01:00", "2027-03-28T02:00"),
        ("30 2 * * *", 0.25, BERLIN, "2027-10-30T12:00:00", "2027-10-31T00:30", "2027-10-31T00:45"),
        ("30 2 * * *", 0.25, BERLIN, "2027-10-31T01:35:00", "2027-11-01T01:30", "2027-11-01T01:45"),
        ("0 22 * * *", 8, BERLIN, "2027-03-28T03:00:00", "2027-03-27T21:00", "2027-03-28T05:00"),
        ("0 22 * * *", 8, BERLIN, "2027-10-31T03:00:00", "2027-10-30T20:00", "2027-10-31T04:00"),
        ("0 0 * * *", 1, "America/Santiago", "2027-09-04T12:00:00", "2027-09-05T04:00", "2027-09-05T05:00"),
        ("@daily", 1, "Asia/Kathmandu", "2027-01-05T12:00:00", "2027-01-05T18:15", "2027-01-05T19:15"),
    ],
)
def test_windows_cross_midnight_and_changes_of_daylight_time(cron, hours, zone, at, opens, closes):
    window = Schedule(cron=cron, lasting=hours * HOUR, time_zone=zone).window(parse_time(f"{at}Z"))
    assert [*map(format_time, window)] == [f"{opens}:00Z", f"{closes}:00Z"]


@pytest.mark.parametrize("zone", [BERLIN, "America/New_York", "Australia/Sydney"])
def test_office_hours_follow_the_wall_clock_all_year(zone):
    schedule, pick = Schedule(cron="0 9 * * 1-5", lasting=8 * HOUR, time_zone=zone), random.Random(zone)
    for _ in range(1000):
        at = NOW + pick.uniform(0, 365 * DAY)
        local, (opens, closes) = datetime.fromtimestamp(at, ZoneInfo(zone)), schedule.window(at)
        assert at < closes
        assert (opens <= at) == (local.weekday() < 5 and 9 <= local.hour < 17)


def test_a_time_beyond_the_calendar_has_no_window():
    window = Schedule(cron="0 9 * * *", lasting=HOUR).window(at := parse_time("9999-12-31T23:00:00Z"))
    assert not window.opens <= at < window.closes


@pytest.mark.parametrize(
    ("after", "due"), [("0s", OPENS), ("4h", OPENS + HOUR), ("5h", OPENS + DAY), ("2d", OPENS + 2 * DAY)]
)
def test_due_is_the_first_moment_inside_a_window_and_the_label_says_so(after, due):
    found = verdict(pod(phase="Failed"), policy({"finished": {"after": after}} | TEN_TO_NOON))
    assert (found.write, found.due, found.mark.delete_after) == (MARK, due, due)


@pytest.mark.parametrize(
    ("now", "write", "cause", "due"),
    [
        (OPENS - 0.001, None, Cause.SCHEDULE, OPENS),
        (OPENS, DELETE, None, OPENS),
        (CLOSES - 0.001, DELETE, None, OPENS),
        (CLOSES, None, Cause.SCHEDULE, OPENS + DAY),
    ],
)
def test_a_backlog_stops_when_its_window_closes_and_is_not_labelled_anew(now, write, cause, due):
    waiting = marked(pod(phase="Failed"), NOW, delete_after=OPENS)
    found = verdict(waiting, policy(EAGER | TEN_TO_NOON), now=now)
    assert (found.write, found.cause, found.due) == (write, cause, due)
    assert found.closes == CLOSES if write else found.again == due


def test_a_notice_does_not_start_again_for_the_wait_until_the_window():
    waiting = marked(pod(phase="Failed"), NOW, delete_after=OPENS)
    rules = policy(EAGER | TEN_TO_NOON | {"notice": "1h"})
    assert verdict(waiting, rules, now=OPENS - 60).write is None
    assert verdict(waiting, rules, now=OPENS).write is DELETE


def test_taking_a_schedule_out_widens_and_gives_new_notice():
    waiting, now = marked(pod(phase="Failed"), NOW - DAY + 5 * HOUR, delete_after=OPENS), NOW
    before, after = (verdict(waiting, policy(EAGER | {"notice": "1h"} | keys)) for keys in (TEN_TO_NOON, {}))
    assert (after.due, widens(before, after, now)) == (now + HOUR, True)
