"""The body of a post, in each style. Keys and sensors' names come from readings, so none may act as markup."""

import html
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlencode

from argand.notify.events import Event
from argand.readings.times import iso_time

NEWS = {
    "unusual": "unusual readings",
    "stuck": "a sensor is stuck",
    "missing": "a sensor is missing",
    "silent": "it has gone silent",
}
ENDINGS = {
    "recovered": "recovered",
    "new_mode": "closed, as this has proved to be routine",
    "persisted": "NOT repaired. The change has persisted, and now counts as normal",
    "accepted": "closed, as an operator has accepted it as normal",
    "muted": "closed, as an operator has muted it",
    "reset": "closed by an operator's reset",
}
TITLE_KEY_LENGTH = 200
SLACK_LENGTH = 3000  # of a text object
FIRING_MS = 24 * 3600 * 1000  # so that a notifier that is down does not look like a recovery
CLOCK_MARGIN_MS = 5000  # Alertmanager ignores an earlier end that is still in its future


def title(event: Event) -> str:
    """One line.

    >>> title(Event("updated", "3f9c-1", "pump-7"))
    'pump-7: unusual readings, now worse'
    """
    machine = _clipped(event.key, TITLE_KEY_LENGTH) if event.key else "The machine with no key"
    if event.event == "closed":
        news = ENDINGS.get(event.resolution or "", "closed")
    else:
        news = NEWS.get(event.kind, "an incident") + ", now worse" * (event.event == "updated")
    return re.sub(r"\s", " ", f"{machine}: {news}")


def link(page_url: str, incident: str, key: str | None) -> str:
    place = {"incident": incident} | ({} if key is None else {"key": key})
    return f"{page_url.rstrip('/')}/#{urlencode(place, quote_via=quote)}"


def as_json(event: Event, page_url: str) -> dict[str, Any]:
    # Not `text`, which Slack would take, and read as markup.
    return event.original | {"title": title(event), "link": link(page_url, event.incident, event.key)}


def as_slack(event: Event, page_url: str) -> dict[str, Any]:
    anchors = (
        f"<{html.escape(url, quote=False)}|Open in Argand>"
        for url in (link(page_url, event.incident, event.key), link(page_url, event.incident, None), page_url)
    )
    anchor = next(anchor for anchor in anchors if len(anchor) <= SLACK_LENGTH)
    details = [f"Incident {event.incident}", *(f"{name} {time}" for name, time in _times(event).items())]
    return {
        "text": _for_slack(". ".join(filter(None, (title(event), event.summary)))),  # what a phone shows
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            *({"type": "section", "text": _plain(text)} for text in (title(event), event.summary) if text.strip()),
            {"type": "context", "elements": [_plain(", ".join(details))]},
            {"type": "section", "text": {"type": "mrkdwn", "text": anchor, "verbatim": True}},
        ],
    }


def as_alertmanager(events: Sequence[Event], page_url: str, topic: str, now_ms: int) -> list[dict[str, Any]]:
    """Alertmanager judges by its own clock, so the readings' times are only annotations."""
    alerts = []
    for event in events:
        starts_ms = now_ms - CLOCK_MARGIN_MS * (event.event == "closed")
        labels = {"alertname": "ArgandIncident", "severity": "warning", "topic": topic}
        labels |= {"incident": event.incident, "kind": event.kind} | ({"key": event.key} if event.key else {})
        notes = {"summary": title(event), "description": event.summary, "resolution": event.resolution}
        alerts.append(
            {
                "labels": labels,
                "annotations": {name: text for name, text in notes.items() if text} | _times(event),
                "startsAt": iso_time(starts_ms),
                "endsAt": iso_time(starts_ms + FIRING_MS * (event.event != "closed")),
                "generatorURL": link(page_url, event.incident, event.key),
            }
        )
    return alerts


def _times(event: Event) -> dict[str, str]:
    times = {"since": event.since, event.event: None if event.ts == event.since else event.ts}
    return {name: iso_time(ms) for name, ms in times.items() if ms is not None}


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": _for_slack(text), "emoji": False}


def _for_slack(text: str) -> str:
    """Half the limit, in case an emoji counts as two. A cut leaves no part of an entity."""
    return re.sub(r"&[a-z]*…$", "…", _clipped(html.escape(text, quote=False), SLACK_LENGTH // 2))


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
