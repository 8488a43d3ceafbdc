"""An *event* is one record of the alerts topic: an incident has opened, been updated or closed.

Parsing is lenient, because any release may have written the record, and so may any other program.
"""

from typing import Literal

import msgspec


class Event(msgspec.Struct, frozen=True):
    event: Literal["opened", "updated", "closed"]
    incident: str
    key: str | None
    summary: str = ""
    kind: str = "unusual"  # Alerts from 0.1.0 have no kind.
    ts: int | None = None
    since: int | None = None
    resolution: str | None = None
    label: str | None = None
    original: dict[str, msgspec.Raw] = {}  # This has every field as it was written.


def parse(value: bytes | None) -> Event | None:
    """Return the event in a record, or None if the record is not an alert."""
    try:
        original = msgspec.json.decode(value or b"", type=dict[str, msgspec.Raw])
        return msgspec.structs.replace(msgspec.json.decode(value or b"", type=Event), original=original)
    except (ValueError, RecursionError):
        return None


class OpenIncidents(dict[str, Event]):
    """This maps the id of each open incident to its latest event."""

    def note(self, event: Event) -> Event:
        """Record the event, and return it with the kind that its incident opened with."""
        event = msgspec.structs.replace(event, kind=self.get(event.incident, event).kind)
        if event.event == "closed":
            self.pop(event.incident, None)
        else:
            self[event.incident] = event
        return event
