"""A short cut for the commonest record: a standard reading whose features are all real numbers.

One typed decode checks what `FieldMapping` would check field by field. Whatever it is unsure of goes the
long way, which also finds the reason for a rejection.
"""

import struct
from array import array
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

from msgspec import Meta, MsgspecError, Struct, json

from argand.model.settings import MAX_FEATURES
from argand.readings.reading import (
    MAX_MESSAGE_BYTES,
    MAX_TEXT_LENGTH,
    Layout,
    Offset,
    Reading,
    Record,
    clean_key,
    layout_of,
)
from argand.readings.times import epoch_ms

Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]


class Plain(Struct, forbid_unknown_fields=True, gc=False):
    features: list[float] | dict[str, float]
    id: Text | Annotated[int, Meta(ge=0, le=2**62)] | None = None
    key: Text | None = None
    ts: int | float | str | None = None


_decode = json.Decoder(Plain).decode


def read_plain(record: Record) -> Reading | None:
    message, key = record.value, record.key
    if message is None or len(message) > MAX_MESSAGE_BYTES or (key is not None and len(key) > MAX_TEXT_LENGTH):
        return None
    try:
        plain = _decode(message)
        if isinstance(features := plain.features, list):
            layout, pack = _shape(len(features))
            values = array("d", pack(*features))
        else:
            layout, pack = _shape(len(features), tuple(features))
            values = array("d", pack(*features.values()))
        own_key = plain.key if plain.key is not None or key is None else key.decode()
        ts = record.timestamp if plain.ts is None else epoch_ms(plain.ts)
    except (MsgspecError, ValueError):
        return None
    source = Offset(record.partition, record.offset)
    return Reading(layout, values, plain.id, own_key and clean_key(own_key), ts, source)


@lru_cache(maxsize=256)
def _shape(count: int, names: tuple[str, ...] | None = None) -> tuple[Layout, Callable[..., bytes]]:
    if not 0 < count <= MAX_FEATURES or "key" in (names or ()):
        raise ValueError("not plain")
    return layout_of(count, names, False), struct.Struct(f"{count}d").pack
