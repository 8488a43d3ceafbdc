"""What the engine publishes, in the form that is quick to encode. `wire.py` defines the format."""

import base64
from typing import Literal

import msgspec
from msgspec import Struct

from argand.readings.reading import Rejected, Source

# Leaves room for base64 and the envelope inside a broker's default limit of 1 MiB a record.
MAX_ORIGINAL_BYTES = 720 * 1024

Status = Literal["warming", "ok", "alarm"]
STATUSES: tuple[Status, ...] = ("warming", "ok", "alarm")  # as a detector numbers them
ClusterEvent = Literal["appeared", "split", "merged", "retired"]

encode = msgspec.json.Encoder().encode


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
    cluster_changes: tuple[ClusterChange, ...] = ()


Outcome = Result | Rejected | None  # None is a skip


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
