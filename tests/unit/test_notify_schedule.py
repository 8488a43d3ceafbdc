"""The notifier's schedule, against simulated receivers and a simulated clock."""

import random
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from argand.kafka.ports import Partition
from argand.notify.events import Event
from argand.notify.lanes import Pending
from argand.notify.receiver import DEADLINE_S
from argand.notify.schedule import LIMITS, Schedule

STYLES = list(LIMITS)
OK, ERROR, HANG, LIMITED = ("accepted", 0.01), ("failed", 0.01), ("failed", DEADLINE_S), (1, 0.01)


class Run:
    """`arrivals` are (time, key, incident). `receiver(time, incidents)` gives an outcome and how long it takes.

    A post of counts shows the receiver no incident. It ends an event's delay, but does not put it in `accepted`.
    """

    def __init__(self, style, arrivals, receiver, until_s=600):
        schedule, under_way, now_s = Schedule(LIMITS[style]), [], 0.0
        self.accepted, self.given_up, self.posts, self.delays = [], [], [], {}
        self.messages = 0
        coming = [
            Pending(Partition("t", 0), offset, Event("opened", incident, key), at_s)
            for offset, (at_s, key, incident) in enumerate(arrivals)
        ][::-1]
        while (coming or schedule.lanes) and now_s < until_s:
            while coming and coming[-1].read_s <= now_s:
                schedule.add(coming.pop())
            for _, outcome, post in [each for each in under_way if each[0] <= now_s]:
                if outcome == "accepted":
                    schedule.accepted(post, now_s)
                    self.messages += 1
                    self.accepted += [pending.event for pending in post.events if not post.is_counts_only]
                    for pending in post.events:
                        self.delays.setdefault(pending.event.incident, now_s - pending.read_s)
                elif outcome == "failed":
                    self.given_up += schedule.failed(post, now_s, 0)
                else:
                    self.given_up += schedule.limited(post, now_s, outcome)
            under_way = [each for each in under_way if each[0] > now_s]
            for post in schedule.start_posts(now_s):
                self.posts.append((now_s, len(post.events)))
                shown = [] if post.is_counts_only else [pending.event.incident for pending in post.events]
                outcome, seconds = receiver(now_s, shown)
                under_way.append((now_s + seconds, outcome, post))
            now_s = min([now_s + 0.25, *(each[0] for each in under_way)])
        self.incidents = [event.incident for event in self.accepted]

    def assert_complete_and_in_order(self, arrivals):
        expected, found = defaultdict(list), defaultdict(list)
        for _, key, incident in arrivals:
            expected[key].append(incident)
        for event in self.accepted:
            found[event.key].append(event.incident)
        assert found == expected

    def assert_paged_within_a_minute(self, arrivals, style):
        assert max(self.delays[incident] for _, _, incident in arrivals) < 60
        counted = {pending.event.incident for pending in self.given_up if style == "slack"}
        self.assert_complete_and_in_order([each for each in arrivals if each[2] not in counted])


def storm(machines, at_s=0, name="good"):
    return [(at_s, f"{name}{number}", f"{name}{number}@{at_s}") for number in range(machines)]


def failing_bad_ones(failure):
    return lambda now_s, incidents: failure if any(each.startswith("bad") for each in incidents) else OK


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("failure", "count"), [(ERROR, 1), (ERROR, 300), (HANG, 1), (HANG, 100)])
def test_bad_events_hold_up_no_other_machine(style, failure, count):
    good = storm(3) + storm(3, at_s=5) + storm(200, at_s=70)
    run = Run(style, storm(count, name="bad") + good, failing_bad_ones(failure), until_s=130)
    run.assert_paged_within_a_minute(good, style)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("failure", [LIMITED, (20, 0.01)])
def test_an_event_that_is_always_rate_limited_lets_the_others_by(style, failure):
    good = [(at_s, f"good{at_s}", str(at_s)) for at_s in range(5, 200, 30)]
    run = Run(style, storm(1, name="bad") + good, failing_bad_ones(failure), until_s=260)
    run.assert_paged_within_a_minute(good, style)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("failure", "count"), [(ERROR, 1), (ERROR, 10), (HANG, 1), (HANG, 10), (LIMITED, 1)])
def test_bad_events_within_a_storm_make_no_page_late(style, failure, count):
    arrivals = storm(2000)
    for number, bad in enumerate(storm(count, name="bad")):
        arrivals.insert(100 + 200 * number, bad)

    def receiver(now_s, incidents):
        return failure if any(each.startswith("bad") for each in incidents) else ("accepted", 0.3)

    Run(style, arrivals, receiver, until_s=120).assert_paged_within_a_minute(storm(2000), style)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("failure", [ERROR, HANG])
def test_pages_that_follow_a_bad_storm_are_not_late(style, failure):
    later = storm(300, at_s=10) + storm(300, at_s=40) + storm(3, at_s=45, name="other") + storm(300, at_s=70)
    run = Run(style, storm(3, name="bad") + storm(300) + later, failing_bad_ones(failure), until_s=200)
    run.assert_paged_within_a_minute(storm(300) + later, style)


def test_slack_gets_the_counts_of_a_bad_storm_once_and_is_then_left_alone():
    run = Run("slack", storm(10, name="bad") + storm(2000), failing_bad_ones(ERROR))
    assert run.messages == 1
    assert run.posts[-1][0] < 70
    assert len(run.given_up) == len(run.delays) == 2010


@pytest.mark.parametrize("failure", [ERROR, HANG, LIMITED])
@pytest.mark.parametrize("outage_s", [0.1, 2, 3, 100])
def test_slack_gets_the_names_of_a_storm_after_an_outage(failure, outage_s):
    run = Run("slack", storm(100), lambda now_s, _: failure if now_s < outage_s else OK)
    run.assert_complete_and_in_order(storm(100))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("failure", [ERROR, HANG])
def test_an_outage_of_hours_loses_nothing_and_keeps_the_order(style, failure):
    arrivals = storm(5) + storm(5, at_s=100) + storm(5, at_s=7000)
    run = Run(style, arrivals, lambda now_s, _: failure if now_s < 7300 else OK, until_s=7360)
    run.assert_complete_and_in_order(arrivals)


@pytest.mark.parametrize("style", STYLES)
def test_a_storm_during_an_outage_is_retried_gently_and_delivered_soon_after(style):
    arrivals = storm(500) + storm(500, at_s=30)
    run = Run(style, arrivals, lambda now_s, _: ERROR if now_s < 120 else OK, until_s=180)
    run.assert_complete_and_in_order(arrivals)
    assert sum(60 <= at_s < 120 for at_s, _ in run.posts) <= 4 * 60


@pytest.mark.parametrize("style", STYLES)
def test_a_receiver_that_fails_half_its_posts_gets_everything_in_order(style):
    arrivals, coin = storm(100) + storm(100, at_s=1) + storm(100, at_s=2), random.Random(0)
    Run(style, arrivals, lambda *_: coin.choice([OK, ERROR])).assert_complete_and_in_order(arrivals)


@given(st.sampled_from(STYLES), st.lists(st.sampled_from("ab"), max_size=8), st.lists(st.integers(0, 25), max_size=6))
@settings(deadline=None)
def test_whenever_the_receiver_comes_back_nothing_is_lost_and_the_latest_event_is_last(style, keys, outages):
    answers = iter([answer for length in outages for answer in [ERROR] * length + [OK]])
    arrivals = [(0, key, f"{key}{number}") for number, key in enumerate(keys)]
    run = Run(style, arrivals, lambda *_: next(answers, OK), until_s=3000)
    for key in set(keys):
        posted = [event.incident for event in run.accepted if event.key == key]
        assert list(dict.fromkeys(posted[::-1]))[::-1] == [incident for _, own, incident in arrivals if own == key]


def test_a_receiver_that_comes_back_for_an_overtaking_event_gets_it_again_after_the_first():
    posted = set()

    def receiver(now_s, incidents):
        posted.update(incidents)
        return OK if "second" in posted else ERROR

    assert Run("json", [(0, "a", "first"), (0, "a", "second")], receiver).incidents == ["second", "first", "second"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("failure", [ERROR, HANG])
def test_a_bad_event_does_not_silence_its_own_machine(style, failure):
    arrivals = [(0, "a", "bad"), (1, "a", "next"), (200, "a", "bad too"), (200, "a", "last")]
    run = Run(style, arrivals, failing_bad_ones(failure))
    assert run.incidents == ["next", "last"]
    assert run.delays["next"] < 60


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("others", "outage_s"), [(0, 20), (1, 20), (1, 900)])
def test_an_event_behind_a_bad_one_is_soon_tried_again_after_an_outage(style, others, outage_s):
    def receiver(now_s, incidents):
        return ERROR if "bad" in incidents or 300 <= now_s < 300 + outage_s else OK

    run = Run(style, [(0, "a", "bad"), *storm(others, at_s=5), (300, "a", "next")], receiver, until_s=1300)
    assert run.delays["next"] < outage_s + 20
    assert "next" in run.incidents


def test_an_event_that_failed_among_others_is_not_dropped_in_a_later_outage():
    def receiver(now_s, incidents):
        return ERROR if now_s < 4000 and ("bad" in incidents or now_s >= 150) else OK

    arrivals = [(0, "a", "bad"), *((number, "b", str(number)) for number in range(140))]
    Run("json", arrivals, receiver, until_s=4100).assert_complete_and_in_order(arrivals)


@pytest.mark.parametrize(("others", "until_s", "dropped"), [(40, 3500, []), (10, 9000, []), (40, 9000, ["bad"])])
def test_an_event_is_dropped_only_after_an_hour_in_which_many_others_were_accepted(others, until_s, dropped):
    arrivals = [(0, "a", "bad"), *((60 * number, "b", str(number)) for number in range(1, others))]
    run = Run("json", [*arrivals, (3700, "b", "last")], failing_bad_ones(ERROR), until_s)
    assert [pending.event.incident for pending in run.given_up] == dropped


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("latency_s", [0.05, 1])
def test_no_page_of_a_storm_is_a_minute_late(style, latency_s):
    arrivals = storm(2000) + storm(2000, at_s=60)
    run = Run(style, arrivals, lambda *_: ("accepted", latency_s))
    run.assert_complete_and_in_order(arrivals)
    assert max(run.delays.values()) < 60


@pytest.mark.parametrize("interval_s", [1, 30])
def test_slack_is_not_late_under_a_steady_stream_and_a_rate_limit(interval_s):
    arrivals, free_s = [(number / 5, str(number % 70), str(number)) for number in range(1000)], [0]

    def receiver(now_s, _):
        if now_s < free_s[0]:
            return free_s[0] - now_s, 0.01
        free_s[0] = now_s + interval_s
        return OK

    run = Run("slack", arrivals, receiver)
    run.assert_complete_and_in_order(arrivals)
    assert max(run.delays.values()) < 60


def test_a_few_events_go_to_slack_one_by_one_and_a_second_apart():
    run = Run("slack", storm(15), lambda *_: OK)
    assert [size for _, size in run.posts] == [1] * 15
    assert run.posts[-1][0] >= 14


@pytest.mark.parametrize(("each_s", "repeats"), [(0.2, 0), (1, 0), (3, 10)])
def test_a_receiver_that_takes_posts_in_turn_is_not_swamped(each_s, repeats):
    free_s = [0]

    def receiver(now_s, _):
        free_s[0] = max(free_s[0], now_s) + each_s
        return ("accepted", free_s[0] - now_s) if free_s[0] - now_s < DEADLINE_S else HANG

    run = Run("json", arrivals := storm(200), receiver, until_s=1000)
    run.assert_complete_and_in_order(arrivals)
    assert len(run.posts) <= 200 + repeats
