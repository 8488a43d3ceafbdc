"""The real Alertmanager, with the shipped configuration and the manual's Slack receiver, posts to a mock of Slack."""

import json
import re
import time
import urllib.request

import pytest
import yaml

from argand.notify.events import Event
from argand.notify.styles import as_alertmanager
from tests.kafka.harness import PATIENCE_S, wait_for
from tests.kafka.paging import ALERTMANAGER_CONFIG, Alertmanager, Webhook

MANUAL = ALERTMANAGER_CONFIG.parents[2] / "docs/paging.md"
PAGE = "http://127.0.0.1:8000"


@pytest.fixture
def page(tmp_path):
    """Return a function that gives alerts to Alertmanager, and returns Slack's first message with some text in it."""
    config = yaml.safe_load(ALERTMANAGER_CONFIG.read_text())
    config["templates"] = [str(ALERTMANAGER_CONFIG.with_name(name)) for name in config["templates"]]
    config["route"] |= {"group_wait": "300ms", "group_interval": "300ms"}
    with Webhook() as slack:
        [receiver] = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])["receivers"]
        receiver["slack_configs"][0]["api_url"] = slack.url
        (path := tmp_path / "alertmanager.yml").write_text(yaml.safe_dump(config | {"receivers": [receiver]}))
        with Alertmanager(tmp_path, path) as alertmanager:

            def page(alerts, text):
                url, headers = f"{alertmanager.url}/api/v2/alerts", {"Content-Type": "application/json"}
                request = urllib.request.Request(url, json.dumps(alerts).encode(), headers)
                urllib.request.urlopen(request, timeout=PATIENCE_S).close()
                bodies = wait_for(lambda: [body for body in slack.accepted if text in str(body)], text)
                return bodies[0]["attachments"][0]

            yield page


def alerts(*events, ago_s=0):
    return as_alertmanager(events, PAGE, "coordinates", int((time.time() - ago_s) * 1000))


def test_a_message_has_the_reasons_and_the_link_and_keeps_names_as_text(page):
    key = "<!channel> & {{ . }}"
    link = f"{PAGE}/#incident=a&key=%3C%21channel%3E%20%26%20%7B%7B%20.%20%7D%7D"
    message = page(alerts(Event("opened", "a", key, summary="<http://x|flow> 1,\nusually 9")), "1 firing")
    assert message["text"].splitlines()[:3] == [
        "&lt;!channel&gt; &amp; {{ . }}: unusual readings",
        "&lt;http://x|flow&gt; 1, usually 9",
        f"<{link.replace('&', '&amp;')}|Open>",
    ]
    assert message["title_link"] == link
    assert "text" not in message["mrkdwn_in"]
    assert "<!channel>" not in str(message)
    assert "NOT repaired" in page(alerts(Event("closed", "a", key, resolution="persisted")), "1 ended")["text"]


def test_a_storm_is_one_message_and_a_later_incident_is_named_first(page):
    storm = [Event("opened", f"a{number}", f"pump-{number}") for number in range(300)]
    message = page(alerts(*storm, ago_s=600), "300 firing")
    assert "This names 10 of 300 alerts." in message["text"]
    assert message["text"].count("|Open>") == 10
    assert message["title_link"] == f"{PAGE}/"
    assert page(alerts(Event("opened", "z", "zone-1")), "301 firing")["text"].startswith("zone-1: unusual readings")


def test_an_alert_from_elsewhere_needs_no_annotations(page):
    message = page([{"labels": {"alertname": "DiskFull"}}], "DiskFull: 1 firing")
    assert message["text"].strip() == message["fallback"] == "DiskFull"
