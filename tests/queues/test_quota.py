import asyncio
import random

import pytest

from queues.alarm import now
from queues.quota import GRACE, Limit, Quota

pytestmark = pytest.mark.looptime

ONE = Limit("total", 1, 60)


async def test_history_outlives_a_change_of_limit_and_is_then_forgotten():
    quota = Quota(print)
    quota.take([ONE])
    assert quota.blocking([Limit("other", 1, 60), ONE]) == ONE
    assert quota.blocking([ONE._replace(allowed=2)]) is None
    assert quota.blocking([none := Limit("none", 0, 60)]) == none
    await asyncio.sleep(59)
    assert quota.blocking([ONE]) == ONE
    await asyncio.sleep(2)
    assert not quota._buckets


async def test_a_refunded_slot_goes_down_the_line_until_it_is_used():
    woken = []
    quota = Quota(woken.append)
    receipt = quota.take([ONE])
    for key in "abcda":
        quota.park(key, ONE)
    quota.unpark("b")
    quota.refund(receipt)
    await asyncio.sleep(GRACE / 2)
    assert woken == ["a"]
    await asyncio.sleep(GRACE)
    quota.take([ONE])
    await asyncio.sleep(59)
    assert woken == ["a", "c"]


@pytest.mark.parametrize("seed", range(5))
async def test_every_key_is_served_within_the_limits_with_few_wakeups(seed):
    rng, served, gave_up, tries = random.Random(seed), [], [], []
    limits = {key: [Limit("total", 7, 10), Limit(rng.randrange(4), 3, 10)] for key in range(300)}

    def attempt(key):
        tries.append(key)
        if rng.random() < 0.1:
            gave_up.append(key)
        elif full := quota.blocking(limits[key], key):
            quota.park(key, full)
        else:
            quota.take(limits[key])
            served.append((now(), key))

    quota = Quota(attempt)
    for key in limits:
        attempt(key)
    await asyncio.sleep(1000)
    assert sorted(gave_up + [key for _, key in served]) == list(limits)
    assert len(tries) < 4 * len(limits)
    for limit in {limit for each in limits.values() for limit in each}:
        times = [time for time, key in served if limit in limits[key]]
        assert all(b - a > limit.window - 1e-5 for a, b in zip(times, times[limit.allowed :], strict=False))
    assert not quota._buckets
    assert not quota._places
