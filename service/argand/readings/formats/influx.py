"""This module decodes Influx line protocol into the fields that Telegraf's JSON would have."""

import re
from itertools import islice
from typing import Any

from line_protocol_parser import LineFormatError, parse_line

from argand.readings.fields import MAX_FIELDS
from argand.readings.reading import MAX_BATCH_ITEMS, Rejected, quoted

# This matches a comment or a line. Only a whole string value may run over a line break.
_LINE = re.compile(rb'#[^\n]*|(?=\S)(?:[^\n=]++|="(?:[^"\\]++|\\.)*+"(?![^,\s])|=)++', re.DOTALL)


def decode_influx(message: bytes) -> list[dict[str, Any] | Rejected]:
    """Return a message or a rejection for each line that is neither blank nor a comment."""
    found = (match[0] for match in _LINE.finditer(message))
    lines = list(islice((line for line in found if not line.startswith(b"#")), MAX_BATCH_ITEMS + 1))
    if len(lines) > MAX_BATCH_ITEMS:
        raise Rejected("too_large", f"the batch has more than {MAX_BATCH_ITEMS} lines")
    return [_metric(line.rstrip()) for line in lines]


def _metric(line: bytes) -> dict[str, Any] | Rejected:
    try:
        point = parse_line(line.decode())
    except (LineFormatError, ValueError) as error:
        return Rejected("malformed", f"{quoted(line[:60])} is not Influx line protocol: {error}")
    if len(point["fields"]) + len(point["tags"]) > MAX_FIELDS:
        return Rejected("too_large", f"the line has more than {MAX_FIELDS} fields")
    # The parser gives the last field first, and the order of the first reading becomes the map's.
    tags, fields = (dict(reversed(point[part].items())) for part in ("tags", "fields"))
    return {"name": point["measurement"], "tags": tags, "fields": fields, "timestamp": point["time"]}
