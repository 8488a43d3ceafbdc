"""The known ways of putting a sensor's name beside its value, in a message, an item of a list or a row."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple


class Shape(NamedTuple):
    """Fields are matched in any letter case."""

    names: tuple[str, ...]
    values: tuple[str, ...]
    is_certain: bool = False  # whatever else is beside them
    may_name_machine: bool = False
    only_in_lists: bool = False


VALUES = ("value", "val", "v", "reading", "_value")
SHAPES = (
    Shape(("tag", "sensor"), VALUES),
    Shape(("entity_id",), ("state",), is_certain=True),  # Home Assistant
    Shape(("varname",), ("varvalue",), is_certain=True),  # WinCC
    Shape(("_field",), ("_value",), is_certain=True),  # InfluxDB
    Shape(("tagname", "tag_name", "tagpath", "sensor_name", "metric", "metric_name", "variable", "parameter"), VALUES),
    Shape(("signal", "measurement", "nodeid", "point", "point_name", "datapoint", "channel", "quantity"), VALUES),
    Shape(("name", "label", "type", "topic"), VALUES, may_name_machine=True),  # in a list, as Sparkplug has it
    Shape(("id", "key"), VALUES, only_in_lists=True),  # Kepware
    Shape(("n",), ("v", "vb"), only_in_lists=True),  # SenML
)
QUALITY_FIELDS = ("quality", "q", "validity")
# What goes with a pair, and is no other measurement.
COMPANIONS = frozenset({*QUALITY_FIELDS, "t", "alias", "datatype", "unit", "units", "isnull", "is_null", "table"})
NOT_SENSORS = ("$RT_", "bdSeq", "Node Control/", "Device Control/", "Properties/")  # how their names begin


class Pair(NamedTuple):
    """A shape's fields, as a sender spells them."""

    name: str
    value: str
    quality: str | None
    shape: Shape


@lru_cache(maxsize=1024)
def pairs_in(fields: tuple[str, ...], value: str = "value", is_listed: bool = False) -> list[Pair]:
    """The likeliest first. Any shape may have the `value` field that the options name."""
    spelled = {field.lower(): field for field in reversed(fields)}

    def found(names: Iterable[str]) -> list[str]:
        return [spelled[name.lower()] for name in names if name.lower() in spelled]

    quality = next(iter(found(QUALITY_FIELDS)), None)
    return [
        Pair(name, values[0], quality, shape)
        for shape in SHAPES
        if (values := found([value] if value != "value" else shape.values)) and (is_listed or not shape.only_in_lists)
        for name in found(shape.names)
    ]


def is_good(quality: Any, field: str | None = None) -> bool:
    """Numbers say nothing here, since 0 is good in OPC UA and bad in OPC DA. WinCC's validity is good at 1."""
    if field and field.lower() == "validity":
        return quality in (1, "1", None)
    if type(quality) is str and not quality.isdigit():
        return quality.lower().startswith(("good", "ok", "the operation succeeded")) or not quality
    return quality is not False


def either_or(field: str) -> str:
    return f"{field!r} could name the machine or the sensor: give --key {field} or --sensor {field}"
