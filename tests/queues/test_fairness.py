"""A key is (group, number)."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from operator import itemgetter

import pytest

from queues.alarm import now
from queues.bucket import TokenBucket
from queues.congestion import CongestionWindow
from queues.quota import GRACE, Limit, Quota
from queues.retries import RetryingQueue
from queues.seats import STALLED_AFTER
from queues.workers import OVERCOMMIT, work

pytestmark = pytest.mark.looptime

GROUP = itemgetter(0)
WORKERS, QUICK = 8, 0.01


class Pool:
    def __init__(self, takes):
        self.queue, self._takes = RetryingQueue(group_of=GROUP), takes
        self.in_flight, self.done, self.peak = Counter(), Counter(), 0

    def add(self, group, count, **options):
        for number in range(count):
            self.queue.add((group, number), **options)

    async def handle(self, key):
        self.in_flight[key[0]] += 1
        self.peak = max(self.peak, self.in_flight.total())
        await asyncio.sleep(self._takes(key))
        self.in_flight[key[0]] -= 1
        self.done[key[0]] += 1

    async def drain(self, group, count, **options):
        """Returns how long it took."""
        began = now()
        self.add(group, count, **options)
        while self.done[group] < count:  # noqa: ASYNC110
            await asyncio.sleep(QUICK)
        return now() - began


@asynccontextmanager
async def working(queue, handle, window=None):
    task = asyncio.create_task(work(queue, handle, workers=WORKERS, name="", on_error=print, window=window))
    yield
    task.cancel()
    await asyncio.wait([task])


@pytest.mark.parametrize("takes", [QUICK, 10])
async def test_a_group_alone_has_every_seat_and_no_more(takes):
    pool = Pool(lambda _: takes)
    async with working(pool.queue, pool.handle):
        assert await pool.drain("a", 3 * WORKERS) == pytest.approx(3 * takes, abs=2 * QUICK)
    assert pool.peak == WORKERS
    assert not pool.queue.seats._shares


@pytest.mark.parametrize("sick", [1, 3, 12])
@pytest.mark.parametrize("hang", [3, 30])
async def test_groups_that_hang_cost_the_others_little(sick, hang):
    pool = Pool(lambda key: QUICK if key[0] == "well" else hang)
    async with working(pool.queue, pool.handle):
        for group in range(sick):
            pool.add(group, 1000)
            await asyncio.sleep(0.1)
        assert await pool.drain("well", 4000, urgent=False) < 1.5 * 4000 * QUICK / WORKERS
    assert pool.peak <= 2 * WORKERS + sick


async def test_groups_that_begin_well_and_then_hang_leave_room():
    pool = Pool(lambda key: QUICK if key[0] == "well" or key[1] < 50 else 1000)
    async with working(pool.queue, pool.handle):
        for group in range(5):
            pool.add(group, 1000)
            await asyncio.sleep(2)
        assert await pool.drain("well", 10) < STALLED_AFTER


async def test_the_ceiling_holds_when_every_group_hangs():
    pool = Pool(lambda _: 30)
    async with working(pool.queue, pool.handle):
        for group in range(100):
            pool.add(group, 3)
        await asyncio.sleep(400)
    assert (pool.peak, pool.done.total()) == (OVERCOMMIT * WORKERS, 300)


async def test_a_group_that_is_merely_slow_holds_half_of_the_seats():
    pool = Pool(lambda key: QUICK if key[0] == "well" else 0.9 * STALLED_AFTER)
    async with working(pool.queue, pool.handle):
        pool.add("slow", 1000)
        assert await pool.drain("well", 2000, urgent=False) < 2.1 * 2000 * QUICK / WORKERS


async def test_timers_that_fall_due_together_take_turns_with_other_groups():
    queue, order = RetryingQueue(group_of=GROUP), []
    for key in [*(("crowd", n) for n in range(2000)), ("other", 0), ("other", 1)]:
        queue.add_after(key, 1)
    await asyncio.sleep(2)
    for _ in range(5):
        order.append(await queue.get())
        queue.done(order[-1])
    assert order == [("crowd", 0), ("other", 0), ("crowd", 1), ("other", 1), ("crowd", 2)]


async def test_an_urgent_key_overtakes_the_backlogs_of_many_groups():
    queue = RetryingQueue(group_of=GROUP)
    for group in range(100):
        queue.add((group, 0), urgent=False)
    queue.add((99, 1))
    assert await queue.get() == (99, 1)


async def test_one_groups_failures_do_not_delay_the_retries_of_another():
    queue = RetryingQueue(group_of=GROUP)
    assert max(queue.retry(("sick", number)) for number in range(5000)) == 300
    assert queue.retry(("well", 0)) == 0.005
    await asyncio.sleep(400)
    queue.retry(("new", 0))
    assert list(queue._buckets) == ["new"]


async def test_groups_take_turns_at_a_token_bucket():
    bucket, order = TokenBucket(1, 1), []

    async def take(group):
        await bucket.take(group)
        order.append(group)

    await asyncio.gather(*map(take, "aaaaabb"))
    assert "".join(order) == "aababaa"


async def test_groups_take_turns_at_a_limit_and_no_newcomer_jumps_the_line():
    woken, limit = [], Limit("total", 4, 60)
    quota = Quota(woken.append, GROUP)
    for _ in range(4):
        quota.take([limit])
    for key in [*(("crowd", n) for n in range(100)), ("other", 0), ("other", 1)]:
        quota.park(key, limit)
    await asyncio.sleep(60 + GRACE / 2)
    assert woken == [("crowd", 0), ("other", 0), ("crowd", 1), ("other", 1)]
    assert quota.blocking([limit], ("crowd", "new")) == quota.blocking([limit], ("crowd", 50)) == limit
    await asyncio.sleep(3 * GRACE)
    assert quota.blocking([limit], ("other", 0)) is None, "a slow key keeps its turn"
    quota.unpark(("other", 0))
    assert quota.blocking([limit], ("other", 0)) == limit


@pytest.mark.parametrize("seats", [1, 3, WORKERS])
async def test_the_window_finds_what_a_server_accepts_and_opens_again(seats):
    queue, window, counts = RetryingQueue(), CongestionWindow(WORKERS), Counter()

    async def handle(key):
        await asyncio.sleep(window.rest())
        if counts["in flight"] >= seats:
            await asyncio.sleep(QUICK / 10)
            counts["rejected"] += 1
            window.rejected()
        else:
            counts["in flight"] += 1
            await asyncio.sleep(QUICK)
            counts.update({"in flight": -1, "accepted": 1})
            window.accepted()
        queue.add(key)

    for key in range(100):
        queue.add(key)
    async with working(queue, handle, window):
        await asyncio.sleep(5)
        assert counts["accepted"] > 0.9 * seats * 5 / QUICK
        assert counts["rejected"] < 0.05 * counts["accepted"]
        seats = WORKERS
        await asyncio.sleep(2)
    assert window.size == WORKERS


async def test_a_server_that_rejects_everything_is_given_ever_longer_rests():
    window, rests = CongestionWindow(1), []
    for _ in range(12):
        window.rejected()
        rests.append(window.rest())
        await asyncio.sleep(rests[-1] + 0.001)
    assert rests == pytest.approx([min(0.005 * 2**n, 2) for n in range(12)])
    window.rejected()
    window.accepted()
    assert window.rest() == 0
