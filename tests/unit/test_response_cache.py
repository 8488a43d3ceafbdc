import asyncio

import pytest

from argand.web.response_cache import BURST_S, FRESH_S, TIME_SHARE, ResponseCache


class Clock:
    """Time passes only in building and in sleeping."""

    now_s = 1000.0
    builds = 0

    async def build(self):
        self.now_s += 0.01
        self.builds += 1
        return str(self.builds).encode()


@pytest.fixture
def clock(monkeypatch):
    clock, real_sleep = Clock(), asyncio.sleep

    async def sleep(delay_s):
        clock.now_s += delay_s
        await real_sleep(0)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    return clock


async def test_many_browsers_share_one_answer_until_it_is_stale(clock):
    snapshots = ResponseCache(lambda: clock.now_s)
    assert set(await asyncio.gather(*(snapshots.get("plane", clock.build) for _ in range(50)))) == {b"1"}
    clock.now_s += 2 * FRESH_S
    assert await snapshots.get("plane", clock.build) == b"2"


async def test_different_questions_get_no_more_than_their_share_of_the_time(clock):
    snapshots, start_s = ResponseCache(lambda: clock.now_s), clock.now_s
    await asyncio.gather(*(snapshots.get(n, clock.build) for n in range(500)))
    assert clock.builds == 500
    assert pytest.approx(BURST_S + TIME_SHARE * (clock.now_s - start_s), abs=0.02) == 500 * 0.01


async def test_waiting_for_a_commit_is_not_charged_and_work_done_meanwhile_is(clock):
    cache, start_s = ResponseCache(lambda: clock.now_s), clock.now_s

    def work():
        clock.now_s += 0.01

    async def build():
        with cache.waiting():
            await asyncio.sleep(0.1)
            cache.charged(work)()
        return b""

    await asyncio.gather(*(cache.get(n, build) for n in range(500)))
    assert pytest.approx(BURST_S + TIME_SHARE * (clock.now_s - start_s), abs=0.02) == 500 * 0.01
