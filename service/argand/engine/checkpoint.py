"""The checkpoint format, the same in a file and in the state topic.

    6 bytes   "ARGAND"
    2 bytes   the format's version, big-endian
    32 bytes  SHA-256 of the rest
    the rest  a `Checkpoint` in MessagePack, with arrays as raw bytes

Opening one runs no code from it.
"""

import hashlib
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from argand.engine.alerts import Alert
from argand.engine.assembly import Machine
from argand.engine.layout import Election
from argand.engine.results import ClusterChange
from argand.readings.reading import Layout

MAGIC = b"ARGAND"
VERSION = 1
HEADER_BYTES = 40

Content = TypeVar("Content", bound=Struct)


class CheckpointError(Exception):
    """Stored state that must not be used, and must not be overwritten."""


class SavedArray(Struct):
    dtype: str
    shape: tuple[int, ...]
    data: bytes


class SavedMachines(Struct):
    keys: list[str | None]  # in the order of the arrays' rows
    arrays: dict[str, SavedArray]
    incidents: int
    open: list[Alert]
    inherited: list[Alert]
    recent: list[Alert]


class SavedMap(Struct):
    id: str
    layout: Layout
    election: Election | None
    arrays: dict[str, SavedArray]
    last_seen_ts: dict[int, int | None]
    changes: list[ClusterChange]
    cluster_names: dict[int, str]
    machines: SavedMachines
    salt: str


class Checkpoint(Struct):
    settings: dict[str, Any]
    maps: dict[str, SavedMap]
    assembling: dict[str | None, Machine] = {}


def seal(content: Struct) -> bytes:
    body = msgspec.msgpack.encode(content)
    return MAGIC + VERSION.to_bytes(2) + hashlib.sha256(body).digest() + body


def unseal(sealed: bytes, kind: type[Content]) -> Content:
    if not sealed.startswith(MAGIC):
        raise CheckpointError("it is not an Argand checkpoint")
    body = memoryview(sealed)[HEADER_BYTES:]
    if hashlib.sha256(body).digest() != sealed[8:HEADER_BYTES]:
        raise CheckpointError("it is damaged: the checksum does not match")
    if (version := int.from_bytes(sealed[6:8])) != VERSION:
        raise CheckpointError(f"it has format version {version}, and this release reads version {VERSION}")
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except msgspec.DecodeError as error:
        raise CheckpointError(f"it is damaged: {error}") from None


def check_settings(saved: dict[str, Any], wanted: dict[str, Any]) -> None:
    differences = [
        f"--{name.replace('_', '-')} {saved.get(name)} (now {value})"
        for name, value in wanted.items()
        if saved.get(name) != value
    ]
    if differences:
        raise CheckpointError(f"it was made with other model settings: {', '.join(differences)}")


def pack_arrays(arrays: dict[str, np.ndarray]) -> dict[str, SavedArray]:
    return {name: SavedArray(array.dtype.str, array.shape, array.tobytes()) for name, array in arrays.items()}


def unpack_arrays(saved: dict[str, SavedArray]) -> dict[str, np.ndarray]:
    return {name: np.frombuffer(one.data, one.dtype).reshape(one.shape).copy() for name, one in saved.items()}
