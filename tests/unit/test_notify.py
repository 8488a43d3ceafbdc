import json
import re
import socket
from urllib.parse import parse_qs, urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from click.testing import CliRunner
from pydantic import SecretStr

from argand.cli.notify import command
from argand.notify import styles
from argand.notify.events import Event
from argand.notify.receiver import connect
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


def test_no_style_passes_a_persisted_change_off_as_a_recovery():
    event = Event("closed", "a-1", "pump-7", resolution="persisted")
    for body in (
        styles.as_json(event, PAGE),
        styles.as_slack(event, PAGE),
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
            assert await receiver.post({}) == ("away", "the receiver cannot be reached: Connection refused", 0)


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
