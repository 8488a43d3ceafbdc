from argand.engine.results import Result
from argand.readings.reading import Line, Rejected
from argand.telemetry.sampler import MAX_FROM_BATCH, MAX_TRAILS, SAMPLE_KEPT, TRAIL_KEPT, TRAIL_LIFE, Sampler


def results(count, machines=10):
    fields = {"ts": None, "re": 0, "im": 0, "error": 0, "cluster": None, "novelty": 0, "status": "ok", "map": "m"}
    return [Result(id=n, key=f"k{n % machines}", source=Line(n), mode=None, **fields) for n in range(count)]


def test_a_small_batch_is_kept_whole_without_its_rejections():
    sampler, batch = Sampler(), results(MAX_FROM_BATCH - 2)
    sampler.observe([None, *batch, Rejected("malformed", "")])
    assert sampler.sample() == batch


def test_large_batches_are_thinned_without_missing_a_machine():
    sampler, batch = Sampler(), results(5000)
    sampler.observe(batch)
    assert len(sampler.sample()) <= MAX_FROM_BATCH
    assert len({result.key for result in sampler.sample()}) == 10
    for _ in range(30):
        sampler.observe(batch)
    assert len(sampler.sample()) == SAMPLE_KEPT
    assert len({result.key for result in sampler.sample()}) == 10


def test_a_trail_starts_from_the_sample_and_then_misses_nothing():
    sampler, batch = Sampler(), results(5000)
    sampler.observe(batch[:20])
    assert [result.id for result in sampler.trail("k3")] == [3, 13]
    sampler.observe(batch[20:])
    assert sampler.trail("k3") == batch[3::10]
    sampler.observe(batch)
    assert len(sampler.trail("k3")) == TRAIL_KEPT


def test_trails_that_nobody_asks_for_are_dropped():
    sampler, batch = Sampler(), results(5000, machines=100)
    for machine in range(MAX_TRAILS + 1):
        sampler.trail(f"k{machine}")
    sampler.observe(batch)
    sampler.observe([None] * MAX_FROM_BATCH)
    for _ in range(SAMPLE_KEPT // MAX_FROM_BATCH):  # empties the sample, so only a kept trail has anything
        sampler.observe([None] * MAX_FROM_BATCH)
    assert (len(sampler.trail("k1")), len(sampler.trail("k0"))) == (50, 0)
    sampler.observe([None] * (TRAIL_LIFE + 1))
    assert sampler.trail("k3") == []
