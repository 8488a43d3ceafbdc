"""This module encodes a stored value, for a file and for Kafka alike.

    6 bytes   "ARGAND"
    2 bytes   the format's version, big-endian
    32 bytes  SHA-256 of the rest
    the rest  the value in MessagePack, with arrays as raw bytes; from version 2, as one Zstandard frame

Unlike a pickle, a stored value cannot run code when it is opened.
"""

import hashlib
from typing import TypeVar

import cramjam
from msgspec import DecodeError, msgpack

from argand.engine.state.migrations import VERSION, migrate
from argand.engine.state.snapshot import CheckpointError, Storable

MAGIC = b"ARGAND"
HEADER_BYTES = 40

Content = TypeVar("Content", bound=Storable)


def seal(content: Storable) -> bytes:
    """Encode and compress a value, and put the header before it."""
    body = bytes(cramjam.zstd.compress(msgpack.encode(content), level=1))
    return MAGIC + VERSION.to_bytes(2) + hashlib.sha256(body).digest() + body


def unseal(sealed: bytes, kind: type[Content]) -> Content:
    """Open a value of this release's format or any earlier one."""
    if not sealed.startswith(MAGIC):
        raise CheckpointError("it is not an Argand checkpoint")
    version, body = int.from_bytes(sealed[6:8]), memoryview(sealed)[HEADER_BYTES:]
    if hashlib.sha256(body).digest() != sealed[8:HEADER_BYTES] or version == 0:
        raise CheckpointError("it is damaged: the checksum does not match")
    if version > VERSION:
        raise CheckpointError(
            f"a newer release of Argand wrote it, in format version {version}, and this one reads up to {VERSION}"
        )
    try:
        body = memoryview(cramjam.zstd.decompress(body)) if version > 1 else body
        if version < VERSION:
            body = memoryview(msgpack.encode(migrate(msgpack.decode(body), kind.KIND, version)))
        return msgpack.decode(body, type=kind)
    except (DecodeError, cramjam.DecompressionError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise CheckpointError(f"it is damaged: it holds no {kind.KIND} ({error})") from None
