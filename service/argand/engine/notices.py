"""What an operator should hear of, and is no fault of any one reading."""

from typing import Literal

from msgspec import Struct

NoticeKind = Literal[
    "new_field", "new_kind", "sensor_type", "sensor_hint", "kinds_full", "keys_full", "key_evicted", "feed_outage"
]
EVENTS = ("key_evicted", "feed_outage")  # each of these is told, and any other notice once


class Notice(Struct, frozen=True):
    kind: NoticeKind
    text: str
    span_ms: range = range(0)  # An outage has the times in which nothing came.
