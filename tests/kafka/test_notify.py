import signal
import threading

import pytest

from tests.kafka.harness import wait_for
from tests.kafka.paging import SECRET, Alertmanager, Notifier, Webhook, alert, publish

OK = (200, {})


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


def incident(name, key="pump-7"):
    return alert("opened", name, key), alert("closed", name, key)


def of_release_0_1(event, name):
    old = {field: value for field, value in alert(event, name).items() if field not in ("kind", "since")}
    return old | {"reasons": [{"sensor": "vibration", "value": 7.1, "usual": 2.3}]}


def test_a_first_start_pages_for_what_is_open_even_if_it_is_killed(pipeline, webhook):
    publish(pipeline, alert("opened", "a", "1"), *incident("old"), alert("opened", "b", "2"), *incident("older"))
    webhook.answer = lambda body: OK if body["incident"] == "a" else (503, {})
    Notifier(pipeline, webhook.url).wait_log("answered 503").kill()

    publish(pipeline, alert("closed", "b", "2"), *incident("new"))
    webhook.answer = lambda body: OK
    notifier = Notifier(pipeline, webhook.url)
    assert webhook.events_until("new closed") == ["a opened", "b opened", "b closed", "new opened", "new closed"]
    notifier.stop()


def test_junk_and_aborted_alerts_are_passed_over_and_old_ones_are_not(pipeline, webhook):
    notifier = Notifier(pipeline, webhook.url, "--page-url=https://argand.example/plant/").wait_log("waiting for")
    publish(pipeline, alert("opened", "aborted"), is_aborted=True)
    junk = [None, b"\xff", b"[]", b"[" * 100_000, {"event": "opened"}, alert("opened", "x", key=7)]
    publish(pipeline, *junk, of_release_0_1("opened", "a"), alert("closed", "a", "007"))
    assert webhook.events_until("a closed") == ["a opened", "a closed"]
    link = "https://argand.example/plant/#incident=a&key=007"
    assert webhook.accepted[1] == alert("closed", "a", "007") | {"title": "007: recovered", "link": link}
    notifier.wait_log("not an alert", len(junk)).stop()


def test_order_holds_through_outages_and_rate_limits(pipeline, webhook):
    answers = iter([(500, {}), OK, (429, {"Retry-After": "1"}), OK, (302, {"Location": "/login"}), OK, (400, {})])
    webhook.answer = lambda body: next(answers, OK)
    pipeline.create(f"{pipeline.output}.alerts", partitions=2)
    notifier = Notifier(pipeline, f"{webhook.url}?sig=a%2Fb").wait_log("delivering")
    publish(pipeline, *incident("a"), *incident("b"), partition=1)
    assert webhook.events_until("b closed") == ["a opened", "a closed", "b opened", "b closed"]
    assert set(webhook.paths) == {f"/hooks/{SECRET}?sig=a%2Fb"}
    notifier.wait_log("answered 429. Nothing is lost; trying again in 1 s").stop()


@pytest.mark.parametrize("status", [400, 404])
@pytest.mark.slow
def test_a_corrected_url_goes_on_where_the_wrong_one_stopped(pipeline, webhook, status):
    publish(pipeline, *incident("old"), alert("opened", "a", "1"))
    webhook.answer = lambda body: (status, {})
    wrong = Notifier(pipeline, f"{webhook.url}x").wait_log("check --url and --style")
    publish(pipeline, *incident("b"))
    wrong.stop()

    webhook.answer = lambda body: OK
    corrected = Notifier(pipeline, webhook.url)
    assert webhook.events_until("b closed") == ["a opened", "b opened", "b closed"]
    corrected.stop()

    webhook.accepted.clear()
    publish(pipeline, alert("opened", "c"))
    Notifier(pipeline, f"{webhook.url}/unrelated")
    assert webhook.events_until("c opened") == ["a opened", "c opened"]


def test_a_new_url_is_not_paged_for_what_closed_while_a_bad_event_waited(pipeline, webhook):
    webhook.answer = lambda body: (400, {}) if body["incident"] == "bad" else OK
    pipeline.create(f"{pipeline.output}.alerts")
    failing = Notifier(pipeline, f"{webhook.url}x").wait_log("delivering")
    publish(pipeline, *incident("bad", "1"), *incident("old"), alert("opened", "open"))
    webhook.events_until("open opened")
    posts = len(webhook.paths)
    wait_for(lambda: len(webhook.paths) > posts + 1, "the bad event to fail again")
    failing.stop()

    webhook.answer = lambda body: (503, {})
    Notifier(pipeline, webhook.url).wait_log("answered 503").kill()
    webhook.accepted.clear()
    webhook.answer = lambda body: OK
    publish(pipeline, alert("closed", "open"))
    Notifier(pipeline, webhook.url).wait_log("delivered", 4).stop()
    assert sorted(webhook.events_until("open closed")) == ["bad closed", "bad opened", "open closed", "open opened"]


def test_slack_gets_the_counts_of_a_storm_while_its_summary_fails(pipeline, webhook):
    webhook.answer = lambda body: (500, {}) if "pump-7" in str(body) else OK
    publish(pipeline, *(alert("opened", str(number), f"pump-{number}") for number in range(100)))
    notifier = Notifier(pipeline, webhook.url, "--style=slack").wait_log("posted the counts of 100 events")
    webhook.answer = lambda body: OK
    notifier.wait_log("delivered 100 events").stop()
    assert [body["text"] for body in webhook.accepted] == ["100 alerts from 100 machines. unusual readings: 100"] * 2
    assert ["pump-" in str(body) for body in webhook.accepted] == [False, True]


def test_bad_events_hold_up_no_other_machine_and_outlast_a_restart(pipeline, webhook):
    failures = {"500": 500, "400": 400, "403": 403, "reset": None}
    webhook.answer = lambda body: (failures.get(body["incident"], 200), {})
    publish(pipeline, *(alert("opened", name, name) for name in failures), alert("opened", "a"))
    notifier = Notifier(pipeline, webhook.url).wait_log("delivered 'a'")
    publish(pipeline, alert("closed", "500", "500"), alert("closed", "a"))
    notifier.wait_log("delivered 'a' closed").stop()

    notifier = Notifier(pipeline, webhook.url, "--http-port=0").wait_metric("waiting_events", 5)
    publish(pipeline, alert("opened", "b"))
    assert webhook.events_until("b opened") == ["a opened", "a closed", "b opened"]
    assert notifier.get("/healthz") == "ok\n"

    failures.clear()
    notifier.wait_metric('events_total{outcome="delivered"}', 6).wait_metric("waiting_events", 0)
    mended = webhook.events_until("500 closed")[3:]
    assert sorted(mended) == ["400 opened", "403 opened", "500 closed", "500 opened", "reset opened"]
    assert mended.index("500 opened") < mended.index("500 closed")
    notifier.stop()


def test_a_post_that_is_never_answered_holds_up_no_other_machine(pipeline, webhook):
    others = [alert("opened", str(number), str(number)) for number in range(20)]
    answer_now = threading.Event()

    def answer(body):
        if body["incident"] == "hangs":
            answer_now.wait()
        return OK

    webhook.answer = answer
    publish(pipeline, alert("opened", "hangs"), *others)
    notifier = Notifier(pipeline, webhook.url).wait_log("delivered", len(others))
    answer_now.set()
    assert webhook.events_until("hangs opened")[len(others)] == "hangs opened"
    notifier.stop()


def test_a_storm_reaches_slack_as_one_summary_across_restarts(pipeline, webhook):
    webhook.answer = lambda body: (429, {"Retry-After": "60"})
    publish(pipeline, *(alert("opened", str(number), f"pump-{number}") for number in range(2000)))
    Notifier(pipeline, webhook.url, "--style=slack").wait_log("answered 429").stop()

    webhook.answer = lambda body: OK
    Notifier(pipeline, webhook.url, "--style=slack").wait_log("delivered 2000 events").stop()
    publish(pipeline, alert("closed", "7"))
    Notifier(pipeline, webhook.url, "--style=slack").wait_log("delivered").stop()
    assert [body["text"] for body in webhook.accepted] == [
        "2,000 alerts from 2,000 machines. unusual readings: 2,000",
        "pump-7: recovered. vibration 7.1, usually 2.3",
    ]


def test_each_receiver_gets_each_event_once_however_many_notifiers_it_has(pipeline, webhook):
    with Webhook() as slack:
        first = Notifier(pipeline, webhook.url).wait_log("waiting for")
        Notifier(pipeline, slack.url, "--style=slack").wait_log("waiting for")
        publish(pipeline, alert("opened", "a"))
        first.wait_log("delivered")
        second = Notifier(pipeline, webhook.url).wait_log("standing by")
        first.process.send_signal(signal.SIGSTOP)
        publish(pipeline, alert("updated", "a"))
        second.wait_log("delivered").stop()
        first.process.send_signal(signal.SIGCONT)
        publish(pipeline, alert("closed", "a"))
        assert webhook.events_until("a closed") == ["a opened", "a updated", "a closed"]
        wait_for(lambda: len(slack.accepted) == 3, "Slack's messages")
        news = ["unusual readings", "unusual readings, now worse", "recovered"]
        assert [body["blocks"][0]["text"]["text"] for body in slack.accepted] == [f"pump-7: {each}" for each in news]


def test_alertmanager_fires_for_just_as_long_as_an_incident_is_open(pipeline, tmp_path):
    far_ahead, long_ago = {"ts": 2**62, "since": 4_000_000_000_000}, {"ts": 0, "since": -(2**62)}
    key = '<!channel> {{ . }} "é"\n'
    with (alertmanager := Alertmanager(tmp_path)):
        publish(pipeline, of_release_0_1("opened", "a"), alert("opened", "b", key, **far_ahead))
        notifier = Notifier(pipeline, alertmanager.url, "--style=alertmanager")
        publish(pipeline, alert("updated", "a", kind="stuck", summary="worse"), alert("opened", "c", None, **long_ago))
        notifier.wait_log("delivered 'c'")
        a, b, c = alertmanager.wait_firing("a", "b", "c")
        assert (a["annotations"]["description"], b["labels"]["key"], c["labels"].get("key")) == ("worse", key, None)
        notifier.stop()

        notifier = Notifier(pipeline, alertmanager.url, "--style=alertmanager")
        publish(pipeline, alert("closed", "a", kind="stuck"), alert("closed", "b", key, **far_ahead))
        alertmanager.wait_firing("c")
    with alertmanager:  # it has forgotten, and so had the notifier
        alertmanager.wait_firing("c")
    notifier.stop()
