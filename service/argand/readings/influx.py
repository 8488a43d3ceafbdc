"""Influx line protocol, as the fields of Telegraf's JSON."""

from typing import Any

from line_protocol_parser import LineFormatError, parse_line

from argand.readings.reading import Rejected, quoted


def decode_influx(message: bytes) -> list[dict[str, Any] | Rejected]:
    """One item for each line that is neither blank nor a comment."""
    lines = (line.strip() for line in message.split(b"\n"))
    return [_metric(line) for line in lines if line and not line.startswith(b"#")]


def _metric(line: bytes) -> dict[str, Any] | Rejected:
    try:
        point = parse_line(line.decode())
    except (LineFormatError, ValueError):
        return Rejected("malformed", f"{quoted(line)} is not Influx line protocol")
    return {"name": point["measurement"], "tags": point["tags"], "fields": point["fields"], "timestamp": point["time"]}
