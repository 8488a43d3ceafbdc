"""This module writes a reading as a message that reads back the same with no options, as `argand feed` needs."""

import math
from typing import Any

import msgspec

from argand.readings.labels import Labels, label
from argand.readings.reading import Entry, Reading, Rejected, Report
from argand.readings.times import epoch_ms
from argand.readings.updates import SensorValue, rounds_of

REPORT = "argand_report"  # This field holds the `Report` of a Sparkplug or OPC UA reading.


class _Reported(msgspec.Struct):
    report: Report = msgspec.field(name=REPORT)
    values: dict[str, float | str | None] = {}
    id: str | int | None = None
    key: str | None = None
    ts: int | float | None = None


def encode_reading(reading: Reading) -> bytes:
    layout, units = reading.layout, reading.units or {}
    values: list[Any] = reading.values.tolist()  # NaN becomes null.
    if layout.is_complex:
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [None if math.isnan(pair[0]) else pair for pair in pairs]
    named = dict(zip(layout.names or (), values, strict=False))
    if not layout.is_complex:
        named |= {name: f"{named[name]!r} {unit}" for name, unit in units.items()}
    fields = {name: value for name in ("id", "key", "ts") if (value := getattr(reading, name)) is not None}
    if reading.ts is not None and abs(reading.ts) < 10**11:
        fields["ts"] = reading.ts / 1000  # A number this small is read as seconds.
    if reading.report:
        fields |= {REPORT: reading.report, "values": named}
    elif reading.ends_round:
        fields["values"] = [{"tagname": name, "value": value} for name, value in named.items()]
    elif reading.is_partial:
        ((fields["sensor"], fields["value"]),) = named.items()
    else:
        fields["features"] = named or values
    return msgspec.json.encode(fields)


def decode_report(message: dict[str, Any], outer: Labels) -> Entry:
    """Read a message that `encode_reading` wrote for a reading with a report."""
    try:
        fed = msgspec.convert(message, _Reported)
    except msgspec.ValidationError as error:
        raise Rejected("bad_field", f"the message is not as `argand feed` writes it: {error}") from None
    key = outer.key if fed.key is None else str(label("key", fed.key))
    own_id, ts = fed.id and label("id", fed.id), outer.ts if fed.ts is None else epoch_ms(fed.ts)
    samples = [SensorValue(name, value) for name, value in fed.values.items()]
    return rounds_of(samples, {}, Labels(outer.source, key, ts, own_id), fed.report)[0]
