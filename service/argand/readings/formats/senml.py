"""This module resolves a SenML pack in JSON, as section 4 of RFC 8428 describes."""

import re
from typing import Any

from argand.readings.labels import label
from argand.readings.reading import Rejected, quoted
from argand.readings.times import epoch_ms
from argand.readings.updates import SensorValue, Update

RELATIVE_BELOW_S = 2**28  # A smaller time is relative to the present, which is the Kafka record's time.
_BASES = ("bn", "bt", "bu", "bv", "bs")
_LABELS = frozenset({*_BASES, "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut", "l"})
# RFC 9039 defines these names. Some devices write their address with colons.
_DEVICE_URN = re.compile(r"(urn:dev:\w+:(?:\w\w(?::\w\w){5,7}\b|[^:_;/]+))[:_;/]?(.*)", re.DOTALL)


def is_pack(items: list[Any]) -> bool:
    first = items[0] if items else None
    return type(first) is dict and ("bn" in first or (("n" in first or "bt" in first) and first.keys() <= _LABELS))


def update(records: list[Any], now_ms: int | None) -> Update:
    """Resolve a pack. A base field holds for its own record and all later ones, until another takes its place."""
    base: dict[str, Any] = {}
    samples = []
    for record in records:
        if type(record) is not dict:
            raise Rejected("bad_field", f"a SenML record is an object, not {quoted(record)}")
        # The RFC says that a reader must refuse a pack with such a field that it does not know.
        if unknown := [name for name in record if name.endswith("_")]:
            raise Rejected(
                "bad_field", f"the SenML field {quoted(unknown[0])} must be understood, and Argand does not know it"
            )
        base |= {name: record[name] for name in _BASES if name in record}
        if (value := _value(record, base)) is None:
            continue
        machine, sensor = _split(str(base.get("bn", "")), str(record.get("n", "")))
        seconds = _number(base, "bt") + _number(record, "t")
        if seconds >= RELATIVE_BELOW_S:
            ts: int | None = epoch_ms(seconds)
        else:
            ts = now_ms and now_ms + epoch_ms(seconds)
        # A value with no name is named after its unit.
        sensor = sensor or str(record.get("u", base.get("bu", "value")))
        samples.append(SensorValue(sensor, value, ts, machine and str(label("key", machine))))
    return Update(samples, {})


def _value(record: dict[str, Any], base: dict[str, Any]) -> Any:
    for name in ("v", "s"):
        if type(record.get(name)) in (int, float):
            return _number(record, name) + _number(base, f"b{name}")
    return record.get("v", record.get("vb"))


def _split(base_name: str, name: str) -> tuple[str | None, str]:
    """Return the machine and the sensor. A base name that is a path, as in LwM2M, is a part of the sensor's name."""
    if urn := _DEVICE_URN.fullmatch(base_name + name):
        return urn[1], urn[2]
    if base_name and not base_name.startswith("/"):
        return base_name.rstrip(":/._-"), name.lstrip(":/._-")
    return None, base_name + name


def _number(record: dict[str, Any], name: str) -> float:
    if type(value := record.get(name, 0)) is float or (type(value) is int and abs(value) < 2**1000):
        return value
    raise Rejected("bad_field", f"the SenML field {quoted(name)} must be a number, not {quoted(value)}")
