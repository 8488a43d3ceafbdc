"""This module reads a file with one message a line, which is JSON Lines or Influx line protocol."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from argand.readings.columns import apply_each
from argand.readings.files.blocks import Block
from argand.readings.files.lines import NumberedLine
from argand.readings.formats.influx import decode_influx
from argand.readings.messages import Decode
from argand.readings.reading import Rejected

# This matches the start of an object or a whole array, but not a title or a unit in brackets.
_JSON = re.compile(r'\s*(\{|\[\s*([-\d{\["]|null|true|false).*\]\s*$)')


def is_json_lines(sample: list[NumberedLine]) -> bool:
    return sum(bool(_JSON.match(line)) for _, line in sample) * 2 >= len(sample)


def is_influx(messages: Iterable[bytes]) -> bool:
    """Say whether most of these messages are Influx line protocol."""
    votes = [_is_point(message) for message in messages if not message.startswith(b"#")]
    return sum(votes) * 2 > len(votes)


def decoded(batches: Iterable[list[NumberedLine]], decode: Decode) -> Iterator[Block[int, Any]]:
    """Yield each line's message, or its rejection."""
    for batch in batches:
        messages = apply_each(decode, set(), [text.removeprefix("\ufeff").encode() for _, text in batch])
        yield Block([number for number, _ in batch], messages)


def _is_point(message: bytes) -> bool:
    try:
        points = decode_influx(message) if b"=" in message else []
    except Rejected:
        return False
    return any(type(point) is dict for point in points)
