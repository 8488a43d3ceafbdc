import asyncio
import json
import random
import re
import socket
from unittest.mock import AsyncMock, Mock
from urllib.parse import parse_qs, urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from argand.cli.notify import command
from argand.kafka.ports import GroupOffset
from argand.notify import monitoring, styles
from argand.notify.events import Event
from argand.notify.progress import MAX_METADATA, Cursor
from argand.notify.receiver import Answer, connect
from argand.notify.sender import Sender
from argand.notify.settings import NotifySettings, endpoint

PAGE, SECRET = "http://127.0.0.1:8000", "top_secret"
KEYS = ["<!channel>", "*x*", "<http://x|y>", "@here :fire:", "a&key=b#c d+e", "007", "&" * 1024, "🔥" * 1024]
DATE = "Mon, 02 Mar 2026 08:00:00 GMT"


def text_objects(message):
    return [text for block in message["blocks"] for text in block.get("elements") or [block["text"]]]


@pytest.mark.parametrize("key", [*KEYS, "", None], ids=lambda key: repr(key)[:20])
def test_the_link_gives_the_key_back(key):
    place = parse_qs(urlsplit(styles.link(PAGE, "a-1", key)).fragment, keep_blank_values=True)
    assert place == {"incident": ["a-1"]} | ({} if key is None else {"key": [key]})


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:20])
def test_slack_gets_keys_as_text_and_within_its_limits(key):
    message = styles.as_slack(Event("opened", "a-1", key, summary=key * 6), PAGE)
    *plain, anchor = text_objects(message)
    assert message["mrkdwn"] is False
    assert all(text["type"] == "plain_text" and text["emoji"] is False for text in plain)
    for text in (message, *plain):
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", text["text"])
    assert re.fullmatch(rf"<{PAGE}/#incident=a-1(&amp;key=[\w%]+)?\|Open in Argand>", anchor["text"])
    assert all(0 < len(text["text"].encode("utf-16-le")) // 2 <= 3000 for text in (message, *plain, anchor))
    assert plain[0]["text"].endswith(": unusual readings")


def test_slack_is_given_the_reasons_and_no_empty_text():
    event = Event("opened", "a-1", "pump-7", summary="flow 1, usually 9")
    assert "flow 1, usually 9" in [text["text"] for text in text_objects(styles.as_slack(event, PAGE))]
    assert all(text["text"] for text in text_objects(styles.as_slack(Event("opened", "", None), PAGE)))


@pytest.mark.parametrize("key", KEYS, ids=lambda key: key[:20])
def test_a_summary_accounts_for_every_machine_within_slack_s_limits(key):
    events = [Event("opened", "a-1", f"{number}{key}", summary=key) for number in range(2000)]
    message = styles.as_slack_summary(events, PAGE)
    heading, tally, *names, note, anchor = texts = [text["text"] for text in text_objects(message)]
    assert (heading, tally) == ("2,000 alerts from 2,000 machines", "unusual readings: 2,000")
    named = "\n".join(names).splitlines()
    assert named
    assert all(line.endswith(": unusual readings") for line in named)
    assert note.endswith(f"Machines not named here: {2000 - len(named):,}.")
    assert anchor == f"<{PAGE}|Open in Argand>"
    assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", "".join(texts[:-1]))
    lengths = [len(text.encode("utf-16-le")) // 2 for text in texts]
    assert max(lengths) <= 3000
    assert sum(lengths) <= 12_000


def test_a_summary_names_rare_headlines_first_and_keeps_a_machine_s_order():
    silent = [Event("opened", "s", str(number), kind="silent") for number in range(2000)]
    own = [Event("opened", "a", "pump-7", summary="flow 1"), Event("closed", "a", "pump-7", resolution="persisted")]
    names = text_objects(styles.as_slack_summary([*silent, *own], PAGE))[2]["text"].splitlines()
    assert names[:3] == [*map(styles.title, own), "0: it has gone silent"]
    few = text_objects(styles.as_slack_summary(own, PAGE))[2]["text"].splitlines()
    assert few == ["pump-7: unusual readings. flow 1", styles.title(own[1])]


def test_the_counts_hold_no_text_from_any_event():
    events = [Event(event, "BAD", "BAD", "BAD", "BAD", resolution="BAD", label="BAD") for event in ("opened", "closed")]
    message = styles.as_slack_counts(events, PAGE)
    assert "BAD" not in json.dumps(message)
    assert message["text"] == "2 alerts from 1 machine. an incident: 1\nclosed: 1"
    assert text_objects(message)[-1]["text"] == f"<{PAGE}|Open in Argand>"


def test_no_style_passes_a_persisted_change_off_as_a_recovery():
    event = Event("closed", "a-1", "pump-7", resolution="persisted")
    for body in (
        styles.as_json(event, PAGE),
        styles.as_slack(event, PAGE),
        styles.as_slack_summary([event, event], PAGE),
        styles.as_alertmanager([event], PAGE, "t", 0),
    ):
        assert "NOT repaired" in json.dumps(body)


def test_alertmanager_keeps_an_alert_while_the_notifier_is_down():
    [alert] = styles.as_alertmanager([Event("opened", "a-1", "pump-7", ts=5, since=5)], PAGE, "t", 1_772_438_400_000)
    assert (alert["startsAt"], alert["endsAt"]) == ("2026-03-02T08:00:00Z", "2026-03-03T08:00:00Z")


def test_each_receiver_has_a_group_of_its_own():
    def group(url, style):
        return NotifySettings(style=style).group(endpoint(SecretStr(url), style))

    assert len({group("http://h/a", "json"), group("http://h/b", "json"), group("http://h/a", "slack")}) == 3
    assert group("http://h:9093", "alertmanager") == group("http://h:9093/api/v2/alerts\n", "alertmanager")


@given(st.frozensets(st.integers(0, 2**62), max_size=50), st.integers(1, 100), st.integers(0, 2**62))
def test_a_cursor_survives_a_commit(waiting, beyond, history_end):
    cursor = Cursor(max(waiting, default=0) + beyond, history_end, waiting)
    assert Cursor.from_group_offset(cursor.as_group_offset()) == cursor


def test_a_cursor_too_large_for_a_commit_repeats_events_and_loses_none():
    waiting = frozenset(random.Random(0).sample(range(10**6), 20_000))
    mark = Cursor(10**6, 5, waiting).as_group_offset()
    restored = Cursor.from_group_offset(mark)
    assert len(mark.metadata) <= MAX_METADATA
    assert restored.read_end > mark.offset == min(waiting)
    assert not any(map(restored.is_done, waiting))


@pytest.mark.parametrize(("note", "history_end"), [("12", 12), ("", 0), ("reset by hand", 0), ("7 é", 0)])
def test_an_offset_from_an_older_release_or_another_tool_is_followed(note, history_end):
    assert Cursor.from_group_offset(GroupOffset(9, note)) == Cursor(9, history_end)


async def test_the_health_check_fails_after_a_minute_without_kafka_or_without_an_accepted_post(monkeypatch):
    monitor = monitoring.Monitor()
    async with TestClient(TestServer(monitoring.build_app(monitor))) as client:

        async def health():
            reply, metrics = await client.get("/healthz"), await (await client.get("/metrics")).text()
            assert f"argand_notify_healthy {reply.ok:.1f}" in metrics
            return reply.status, await reply.text()

        for outcome in ("failed", "limited"):
            monitor.note_post("accepted")
            monitor.note_post(outcome)
            assert await health() == (200, "ok\n")
            monitor.failing_since_s -= 100
            monitor.note_post(outcome)
            assert (await health())[0] == 503
        monitor.stand_by()
        assert await health() == (200, "ok\n")
        monkeypatch.setattr(monitoring, "UNHEALTHY_AFTER_S", 0)
        assert (await health())[1].startswith("Kafka has not been read")


async def test_a_failed_resend_to_alertmanager_counts_against_health(monkeypatch):
    monkeypatch.setattr(monitoring, "UNHEALTHY_AFTER_S", 0)
    monitor, receiver = monitoring.Monitor(), Mock(now_ms=lambda: 0, post=AsyncMock(return_value=Answer("failed")))
    sender = Sender(NotifySettings(style="alertmanager"), receiver, AsyncMock(starts={}), monitor, asyncio.Event())
    sender._open.note(Event("opened", "a-1", "pump-7"))
    await sender._resend_open()
    assert "no post has been accepted" in "".join(monitor.problems())


async def answer_to(status, text="", **headers):
    async def respond(request):
        return web.Response(status=status, text=text, headers={"Date": DATE} | headers)

    app = web.Application()
    app.router.add_post(f"/{SECRET}", respond)
    async with TestServer(app) as server, connect(SecretStr(str(server.make_url(f"/{SECRET}")))) as receiver:
        return await receiver.post({}), receiver


@pytest.mark.parametrize(
    ("header", "seconds"), [("30", 30), (DATE.replace("08:00", "08:02"), 120), ("soon", 0), ("9" * 400, 3600)]
)
async def test_retry_after_is_read_in_both_forms(header, seconds):
    answer, _ = await answer_to(429, **{"Retry-After": header})
    assert (answer.outcome, answer.retry_after_s) == ("limited", pytest.approx(seconds, abs=10))


async def test_times_are_by_the_receiver_s_clock():
    _, receiver = await answer_to(200)
    assert receiver.now_ms() == pytest.approx(1_772_438_400_000, abs=3_600_000)


async def test_a_receiver_that_is_away_is_not_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        async with connect(SecretStr(f"http://127.0.0.1:{unused.getsockname()[1]}/{SECRET}")) as receiver:
            assert await receiver.post({}) == ("failed", "the receiver cannot be reached: Connection refused", 0)


async def test_an_error_code_is_passed_on_unless_it_is_part_of_the_url():
    assert "410 (channel_is_archived)" in (await answer_to(410, "channel_is_archived"))[0].why
    assert SECRET not in (await answer_to(404, SECRET))[0].why


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        [f"http://127.0.0.1/{SECRET}"],
        [f"--url=127.0.0.1/{SECRET}"],
        [f"--url=http://127.0.0.1:{SECRET}/"],
        [f"--url=http://[{SECRET}]/"],
        [f"--url=http://127.0.0.1/{SECRET}", "--style=teams"],
    ],
)
def test_neither_help_nor_a_usage_error_shows_the_url(arguments):
    outcome = CliRunner().invoke(command, arguments, env={"ARGAND_URL": f"http://127.0.0.1/{SECRET}"})
    assert outcome.exit_code == (0 if arguments == ["--help"] else 2)
    assert SECRET not in outcome.output
