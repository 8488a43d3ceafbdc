"""This module recognises envelopes, which are the wrappers that Telegraf, Kafka Connect and Debezium put round data."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from argand.readings.formats import debezium


@dataclass(frozen=True, eq=False)
class Envelope:
    """An envelope says which part of a message holds the measurements, and where the key and the time may be."""

    body: str = ""  # Only fields whose paths begin with this are features by default.
    scopes: tuple[str, ...] = ("",)  # A field directly below one of these may be the key, the time and so on.
    times: tuple[str, ...] = ()  # These paths give the time if the body does not.
    # If no field is the key, the measurement's name and the fields below this path name the machine.
    tags: str | None = None
    is_row: bool = False  # The message is a database's row, so its Kafka key names the row and not the machine.
    lacks_scales: bool = False  # The message has no schema that would give the scales of its decimals.
    is_listed: bool = False  # The record is an item of a list, beside other sensors of one machine.
    declared_time: str | None = None  # The format defines this path as the time, so even a value before 1990 is one.


FLAT, LISTED = Envelope(), Envelope(is_listed=True)
LABELS_ONLY = Envelope("\0")  # No path begins with this, so no field is a feature.
STANDARD = Envelope("features.")  # This is Argand's own form of message.
TELEGRAF = Envelope("fields.", ("", "tags.", "fields."), tags="tags.", declared_time="timestamp")
CONNECT = Envelope("payload.", ("", "payload."))
CONNECT_DEBEZIUM = Envelope(
    "payload.after.", ("payload.after.",), ("payload.source.ts_ms", "payload.ts_ms"), None, True
)
DEBEZIUM = Envelope("after.", ("after.",), ("source.ts_ms", "ts_ms"), is_row=True, lacks_scales=True)
UNWRAPPED_DEBEZIUM = Envelope(times=("__source_ts_ms",), lacks_scales=True)
BODIES = [each.body for each in (FLAT, STANDARD, TELEGRAF, CONNECT, CONNECT_DEBEZIUM, DEBEZIUM)]
# A message with none of these fields has no envelope.
_MARKER_FIELDS = frozenset({"features", "fields", "schema", "op", *debezium.UNWRAPPED_FIELDS})


@lru_cache(maxsize=64)
def packed_in(field: str) -> Envelope:
    """Return the envelope of JSON that came as the text of this field."""
    return Envelope(f"{field}.", (f"{field}.",))


def is_told_by_shape(message: dict[str, Any], envelope: Envelope) -> bool:
    """Say whether every message with the same outline has this envelope too, and needs no opening."""
    return "features" in message or envelope is TELEGRAF or _MARKER_FIELDS.isdisjoint(message)


def open_envelope(message: dict[str, Any]) -> tuple[dict[str, Any] | None, Envelope]:
    """Return the message without its schema, and its envelope. The message is None if it tells of a deleted row."""
    if _MARKER_FIELDS.isdisjoint(message):
        return message, FLAT
    if "features" in message:
        return message, STANDARD
    if type(message.get("fields")) is dict and type(message.get("tags", {})) is dict:
        return message, TELEGRAF
    if "schema" in message and "payload" in message:
        if debezium.is_deletion(payload := debezium.with_decimals(message["payload"], message["schema"])):
            return None, CONNECT
        rest = {name: value for name, value in message.items() if name != "schema"}
        if type(payload) is list and payload and type(payload[0]) is not dict:
            return rest | {"features": payload}, STANDARD
        envelope = CONNECT_DEBEZIUM if debezium.is_change(payload) else CONNECT if type(payload) is dict else FLAT
        return rest | {"payload": payload}, envelope
    if debezium.is_deletion(message):
        return None, DEBEZIUM
    if debezium.is_change(message):
        return message, DEBEZIUM
    return message, FLAT if message.keys().isdisjoint(debezium.UNWRAPPED_FIELDS) else UNWRAPPED_DEBEZIUM
