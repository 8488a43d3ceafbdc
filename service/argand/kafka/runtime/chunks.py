"""This module stores a value of any size as Kafka records, since one of 1 MiB already exceeds a producer's request.

A value is encoded and checksummed like a checkpoint file, and cut into *chunks* with the keys NAME#0, NAME#1 and so on.
Each chunk begins with the number of chunks, in four bytes.
"""

from collections.abc import Iterable

from argand.engine.state.codec import Content, seal, unseal
from argand.engine.state.snapshot import CheckpointError, Storable
from argand.kafka.ports import KeyAndValue, Limits
from argand.readings.reading import Record

CHUNK_BYTES, MIN_CHUNK_BYTES = 480 * 1024, 512


def cut(name: str, content: Storable, limits: Limits) -> list[KeyAndValue]:
    """Encode the content, and cut it into records that fit a topic with these limits."""
    size = min(max(limits.record_bytes - len(name.encode()) - 16, MIN_CHUNK_BYTES), CHUNK_BYTES)
    sealed = memoryview(seal(content))
    parts = [sealed[start : start + size] for start in range(0, len(sealed), size)]
    return [(chunk_key(name, index), len(parts).to_bytes(4) + part) for index, part in enumerate(parts)]


def chunk_key(name: str, index: int) -> bytes:
    return f"{name}#{index}".encode()


class Chunks:
    """This keeps the latest chunk of each key that begins with `prefix`, and puts values together from them."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix.encode()
        self._latest: dict[bytes, bytes] = {}

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.key is not None and record.value is None:
                self._latest.pop(record.key, None)
            elif record.key is not None and record.value is not None and record.key.startswith(self._prefix):
                self._latest[record.key] = record.value

    def names(self) -> list[str]:
        return [key[:-2].decode() for key in self._latest if key.endswith(b"#0")]

    def is_whole(self, name: str) -> bool:
        return chunk_key(name, 0) in self._latest and all(key in self._latest for key in self._keys(name))

    def take(self, name: str, kind: type[Content]) -> Content:
        if not self.is_whole(name):
            raise CheckpointError(f"it is damaged: part of the record {name!r} is missing")
        return unseal(b"".join([self._latest[key][4:] for key in self._keys(name)]), kind)

    def _keys(self, name: str) -> Iterable[bytes]:
        return (chunk_key(name, index) for index in range(int.from_bytes(self._latest[chunk_key(name, 0)][:4])))
