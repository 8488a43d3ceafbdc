"""This module decodes JSON, with or without a schema's id in front."""

import re
from typing import Any

import msgspec

from argand.readings.formats.framing import body_of, is_framed
from argand.readings.reading import Rejected

_decode = msgspec.json.Decoder().decode
_decode_huge = msgspec.json.Decoder(float_hook=float).decode
_TEXT_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|-?(?:NaN|Infinity|nan|inf)', re.DOTALL)
# A schema's id begins with a lower byte than this, and a comparison is the quickest test for one.
_AFTER_PREFIXES = b"\2"


def decode_json(message: bytes) -> Any:
    try:
        try:
            return _decode(message if message >= _AFTER_PREFIXES else body_of(message))
        except msgspec.DecodeError:  # It may have NaN, an infinity or a number too large for a float.
            return _decode_huge(_TEXT_OR_NOT_FINITE.sub(lambda found: found[1] or b"null", body_of(message)))
    except RecursionError:
        raise Rejected("too_large", "the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if is_framed(message) and not body_of(message).startswith(b'{"'):
            reason = "has a schema id and no JSON: Avro needs --format avro, and Protobuf needs --format protobuf"
            raise Rejected("malformed", f"the message {reason}") from None
        raise Rejected("malformed", f"the message is not JSON: {error}") from None
