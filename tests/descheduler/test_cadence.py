"""When descheduler runs is carried over."""

import pytest

from policies.formats.errors import PolicyError
from policies.spec.schedule import Schedule
from tests.decisions.world import HOUR, NOW
from tests.descheduler.samples import converted, written
from tests.descheduler.test_victims import OLD, decided
from tests.descheduler.test_wrappers import under

POLICY = written({"PodLifeTime": OLD}, maxNoOfPodsToEvictPerNamespace=1)
VALUES = under("deschedulerPolicy:", POLICY.split("\n", 2)[2])
BESIDE = f"{POLICY}---\n"


def cron_job(command, schedule="0 4 * * *"):
    return f"kind: CronJob\nspec:\n  schedule: {schedule}\n  jobTemplate: {{args: [{command}]}}\n"


@pytest.mark.parametrize(
    ("text", "window", "cron", "zone"),
    [
        (VALUES, 300, None, None),
        (VALUES + "schedule: 0 4 * * *", HOUR, "0 4 * * *", "UTC"),
        (VALUES + "schedule: '@weekly'\ntimeZone: Asia/Tokyo", HOUR, "@weekly", "Asia/Tokyo"),
        (VALUES + "schedule: CRON_TZ=Asia/Tokyo 0 4 * * *", HOUR, "0 4 * * *", "Asia/Tokyo"),
        (VALUES + "schedule: '*/10 9-17 * * 1-5'", 600, "*/10 9-17 * * 1-5", "UTC"),
        (VALUES + "schedule: '0,45 3,4 * * *'", 900, "0,45 3,4 * * *", "UTC"),
        (VALUES + "schedule: '*/30 * * * *'", 1800, None, None),
        (VALUES + "schedule: '0,5 * * * *'", 300, "0,5 * * * *", "UTC"),
        (VALUES + "schedule: '@every 2h'", 2 * HOUR, None, None),
        (VALUES + "kind: Deployment\nschedule: 0 4 * * *\ndeschedulingInterval: 6h", 6 * HOUR, None, None),
        (VALUES + "kind: CronJob\nschedule: 0 4 * * *\ndeschedulingInterval: 6h", HOUR, "0 4 * * *", "UTC"),
        (BESIDE + cron_job("--policy-config-file=/p"), HOUR, "0 4 * * *", "UTC"),
        (BESIDE + cron_job("backup"), 300, None, None),
        (BESIDE + "args: [--policy-config-file, /p, --descheduling-interval, 1h]", HOUR, None, None),
        (BESIDE + "args: [--policy-config-file=/p, --descheduling-interval=10m]", 600, None, None),
    ],
)
def test_a_cycle_becomes_the_window_of_the_limits_and_a_cron_line_a_schedule(text, window, cron, zone):
    policy = converted(text).policy
    assert (policy.limits.window, policy.limits.evictions.per_namespace) == (window, 1)
    assert {rule.schedule for rule in policy.rules} == {
        cron and Schedule(cron=cron, lasting=window, time_zone=zone)
    }


def test_a_nightly_run_evicts_nothing_by_day():
    assert decided(converted(VALUES + "schedule: 0 4 * * *")).due == NOW + 20 * HOUR


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("schedule: '{{ .Values.when }}'", ":1: descheduler's `schedule`: `cron` takes five fields"),
        ("schedule: [a]", ":1: descheduler's `schedule`"),
        ("schedule: 0 4 * * *\ntimeZone: Mars/Base", ":2: .*unknown time zone"),
        ("deschedulingInterval: daily", ":1: the interval 'daily' is not a duration"),
        (cron_job("--policy-config-file") + "---\nschedule: 0 5 * * *", ":6: .* line 3 says otherwise"),
    ],
)
def test_a_cadence_that_cannot_be_read_is_not_just_dropped(keys, message):
    with pytest.raises(PolicyError, match=message):
        converted(f"{keys}\n{VALUES}")
