"""The order in which the records of several partitions are taken."""

from hypothesis import given
from hypothesis import strategies as st

from argand.kafka.runtime.merge import Merge

NOW_MS, YEAR_2099_MS, PLENTY = 10**12, 4 * 10**12, 10**9
STREAMS = 4

owners = st.lists(st.integers(0, STREAMS - 1), max_size=60)
chunk_sizes = st.integers(1, 9)


def spread(owners):
    """Deal the times 1000, 1001 and so on out to the streams."""
    return [[time for time, owner in enumerate(owners, 1000) if owner == stream] for stream in range(STREAMS)]


def merged(streams, chunk, step):
    """Feed each stream in chunks as the merge asks for more, and return the stream and time of each record taken."""
    merge, fed, order = Merge(len(streams)), [0] * len(streams), []
    while len(order) < sum(map(len, streams)):
        unfinished = {stream for stream, times in enumerate(streams) if fed[stream] < len(times)}
        order += (turns := merge.take(step, PLENTY, unfinished, [0] * len(streams))[0])
        if not turns:
            stream = min(unfinished, key=lambda each: fed[each] - order.count(each))
            times = streams[stream][fed[stream] : fed[stream] + chunk]
            merge.add(stream, times, [NOW_MS] * len(times), [1] * len(times))
            fed[stream] += len(times)
    left = [iter(times) for times in streams]
    return [(stream, next(left[stream])) for stream in order]


@given(owners, chunk_sizes, chunk_sizes)
def test_ordered_streams_come_out_in_order_however_they_are_cut(owners, chunk, step):
    assert [stream for stream, _ in merged(spread(owners), chunk, step)] == owners


@given(st.lists(st.lists(st.none() | st.integers(0, YEAR_2099_MS), max_size=15), min_size=2, max_size=5), chunk_sizes)
def test_every_record_is_taken_whatever_the_times(streams, chunk):
    taken = merged(streams, chunk, 7)
    assert [[time for own, time in taken if own == stream] for stream in range(len(streams))] == streams


@given(owners, st.integers(0, 60), st.sampled_from([0, 5000, YEAR_2099_MS, None]), chunk_sizes, chunk_sizes)
def test_one_wrong_or_missing_time_leaves_the_others_in_order(owners, place, wrong_ms, chunk, step):
    """Of only two records that disagree, nothing tells which is right, so the stream has at least three."""
    streams = spread([0, *owners, 0])
    streams[0].insert(place % (len(streams[0]) + 1), wrong_ms)
    times = [time for _, time in merged(streams, chunk, step) if time != wrong_ms]
    assert times == list(range(1000, 1002 + len(owners)))


def test_a_clock_that_is_ahead_goes_by_the_times_of_sending():
    merge = Merge(2)
    merge.add(0, [YEAR_2099_MS + n for n in range(3)], [10, 30, 50], [1] * 3)
    merge.add(1, [20, 40, 60], [20, 40, 60], [1] * 3)
    assert merge.take(PLENTY, PLENTY, set(), [0, 0])[0] == [0, 1] * 3


def test_it_stops_at_its_limits_and_when_only_recent_records_are_left():
    merge = Merge(2)
    for stream in range(2):
        merge.add(stream, range(stream, 12, 2), [NOW_MS] * 6, [10] * 6)
    assert merge.take(3, PLENTY, set(), [0, 0]) == ([0, 1, 0], 30)
    assert merge.take(PLENTY, 15, set(), [0, 0]) == ([1, 0], 20)
    assert merge.take(PLENTY, PLENTY, set(), [3, 2]) == ([1, 0, 1], 30)
