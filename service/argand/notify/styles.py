"""This module builds the body of a post in each style. Keys and sensors' names are input, so none may act as markup."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from argand.notify.events import Event
from argand.readings.times import iso_time

HEADLINES = {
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
SLACK_LENGTH = 3000  # Slack allows this many characters in a text object.
SUMMARY_SECTIONS = 4  # Slack is reported to refuse blocks of more than about 13,000 characters in all.
FIRING_MS = 24 * 3600 * 1000  # An alert fires for this long, so that a stopped notifier is not taken for a recovery.
CLOCK_MARGIN_MS = 5000  # An end is backdated, as Alertmanager ignores an earlier end that is still in its future.


def title(event: Event) -> str:
    """Return one line that names the machine and says what has happened.

    >>> title(Event("updated", "3f9c-1", "pump-7"))
    'pump-7: unusual readings, now worse'
    """
    machine = _clipped(event.key, TITLE_KEY_LENGTH) if event.key else "The machine with no key"
    return re.sub(r"\s", " ", f"{machine}: {_headline(event)}")


def _headline(event: Event) -> str:
    if event.event == "closed":
        return ENDINGS.get(event.resolution or "", "closed")
    what = _clipped(event.label, TITLE_KEY_LENGTH) if event.label else HEADLINES.get(event.kind, "an incident")
    return f"{what}, now worse" if event.event == "updated" else what


def link(page_url: str, incident: str, key: str | None) -> str:
    place = {"incident": incident} | ({} if key is None else {"key": key})
    return f"{page_url.rstrip('/')}/#{urlencode(place, quote_via=quote)}"


def as_json(event: Event, page_url: str) -> dict[str, Any]:
    # The field is not called `text`, because Slack would accept that and read it as markup.
    return event.original | {"title": title(event), "link": link(page_url, event.incident, event.key)}


def as_slack(event: Event, page_url: str) -> dict[str, Any]:
    details = [f"Incident {event.incident}", *(f"{name} {time}" for name, time in _times(event).items())]
    links = [link(page_url, event.incident, event.key), link(page_url, event.incident, None), page_url]
    return _slack_message([title(event), event.summary], ", ".join(details), links)


def as_slack_summary(events: Sequence[Event], page_url: str) -> dict[str, Any]:
    """Count the events by headline, and name as many as fit. The rarest headline goes first, so a flood hides none.

    A machine's events stay together and in order. They are given with their reasons if all of them fit in that form.
    """
    counts = Counter(map(_headline, events))
    by_machine: dict[str | None, list[Event]] = {}
    for event in events:
        by_machine.setdefault(event.key, []).append(event)
    machines = sorted(by_machine.values(), key=lambda own: min(counts[_headline(event)] for event in own))
    sections, named = _fill("\n".join(map(_line, own)) for own in machines)
    if named < len(machines):
        sections, named = _fill("\n".join(map(title, own)) for own in machines)
    note = "These were sent together, so that none would wait its turn."
    if named < len(machines):
        note += f" Machines not named here: {len(machines) - named:,}."
    return _slack_message([*_counts(events), *sections], note, [page_url])


def as_slack_counts(events: Sequence[Event], page_url: str) -> dict[str, Any]:
    """Return a message of counts alone. It holds no text from any event, so no event can make it fail."""
    note = "These could not be posted at the first try. The machines' names follow if they can be posted."
    return _slack_message(_counts([replace(event, label=None) for event in events]), note, [page_url])


def _counts(events: Sequence[Event]) -> list[str]:
    machines = len({event.key for event in events})
    heading = f"{len(events):,} alerts from {machines:,} {'machines' if machines > 1 else 'machine'}"
    return [heading, "\n".join(f"{what}: {count:,}" for what, count in Counter(map(_headline, events)).most_common())]


def _line(event: Event) -> str:
    return " ".join(". ".join(filter(None, (title(event), event.summary))).split())


def _fill(paragraphs: Iterable[str]) -> tuple[list[str], int]:
    """Pack paragraphs into Slack's sections, leaving out those that do not fit, and say how many went in."""
    sections, count = [""] * SUMMARY_SECTIONS, 0
    for paragraph in paragraphs:
        for at, section in enumerate(sections):
            if len(html.escape(joined := f"{section}\n{paragraph}".lstrip("\n"), quote=False)) <= SLACK_LENGTH // 2:
                sections[at], count = joined, count + 1
                break
    return sections, count


def _slack_message(texts: Sequence[str], footnote: str, links: Sequence[str]) -> dict[str, Any]:
    """Build a Slack message. A phone's notification shows the first two texts. The first link that fits is used."""
    anchors = (f"<{html.escape(url, quote=False)}|Open in Argand>" for url in links)
    anchor = next(anchor for anchor in anchors if len(anchor) <= SLACK_LENGTH)
    return {
        "text": _for_slack(". ".join(filter(None, texts[:2]))),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            *({"type": "section", "text": _plain(text)} for text in texts if text.strip()),
            {"type": "context", "elements": [_plain(footnote)]},
            {"type": "section", "text": {"type": "mrkdwn", "text": anchor, "verbatim": True}},
        ],
    }


def as_alertmanager(events: Sequence[Event], page_url: str, topic: str, now_ms: int) -> list[dict[str, Any]]:
    """Return an alert for each event. Alertmanager goes by its own clock, so readings' times are only annotations."""
    alerts = []
    for event in events:
        if event.event == "closed":
            starts_ms = ends_ms = now_ms - CLOCK_MARGIN_MS
        else:
            starts_ms, ends_ms = now_ms, now_ms + FIRING_MS
        labels = {"alertname": "ArgandIncident", "severity": "warning", "topic": topic}
        labels |= {"incident": event.incident, "kind": event.kind} | ({"key": event.key} if event.key else {})
        notes = {"summary": title(event), "description": event.summary, "resolution": event.resolution}
        alerts.append(
            {
                "labels": labels,
                "annotations": {name: text for name, text in notes.items() if text} | _times(event),
                "startsAt": iso_time(starts_ms),
                "endsAt": iso_time(ends_ms),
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
    """Escape a text and cut it to half of Slack's limit, in case an emoji counts as two. No entity is cut in half."""
    return re.sub(r"&[a-z]*…$", "…", _clipped(html.escape(text, quote=False), SLACK_LENGTH // 2))


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
