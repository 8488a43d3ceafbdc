"""These are the results and rejections that the engine publishes, in a form that is quick to encode.

`wire.py` defines the format.
"""

import base64
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType
from msgspec.structs import replace

from argand.readings.reading import Rejected, Source

# This leaves room for base64 and the envelope inside a broker's default limit of 1 MiB a record.
MAX_ORIGINAL_BYTES = 720 * 1024

Status = Literal["warming", "ok", "alarm"]
STATUSES: tuple[Status, ...] = ("warming", "ok", "alarm")  # They are in the order of the detector's numbers.
ClusterEvent = Literal["appeared", "split", "merged", "retired"]

_encoder = msgspec.json.Encoder()
encode, encode_lines = _encoder.encode, _encoder.encode_lines


class ClusterChange(Struct, frozen=True):
    event: ClusterEvent
    cluster: int
    other: int | None


class Result(Struct, gc=False, omit_defaults=True):
    id: str | int | None
    key: str | None
    ts: int | None
    re: float
    im: float
    error: float
    cluster: int | None
    mode: int | None
    novelty: float
    status: Status
    map: str
    source: Source
    late: bool = False
    cluster_changes: tuple[ClusterChange, ...] = ()
    cluster_name: str | UnsetType | None = UNSET
    values: Raw | UnsetType = UNSET  # This is already JSON, which is far smaller than a dict.


Outcome = Result | Rejected | None  # None is an entry that was skipped.


def encode_each(messages: Sequence[Struct]) -> list[bytes]:
    """Encode all the messages in one call, which is far quicker, and split them. JSON has no line feed in a value."""
    return encode_lines(messages).split(b"\n")[:-1]


def encode_within(result: Result, room: int) -> bytes:
    """Encode a result, with null for its `values` if it would otherwise be longer than `room` bytes."""
    encoded = encode(result)
    return encoded if len(encoded) <= room else encode(replace(result, values=Raw(b"null")))


def encode_rejection(rejected: Rejected, source: Source, original: bytes, room: int = MAX_ORIGINAL_BYTES) -> bytes:
    return encode(
        {
            "kind": rejected.kind,
            "reason": rejected.reason,
            "source": source,
            "size": len(original),
            "truncated": len(original) > room,
            "original": base64.b64encode(original[:room]).decode(),
        }
    )
