"""A notice is something that an operator should hear of, but that is not the fault of any one reading."""

from typing import Literal

from msgspec import Struct

NoticeKind = Literal[
    "new_field", "new_kind", "sensor_type", "sensor_hint", "kinds_full", "keys_full", "key_evicted", "feed_outage"
]
EVENTS = ("key_evicted", "feed_outage")  # These are given each time. Any other notice is given only once.


class Notice(Struct, frozen=True):
    kind: NoticeKind
    text: str
    span_ms: range = range(0)  # An outage has the times in which nothing came.
