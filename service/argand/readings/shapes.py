"""The known ways of putting a sensor's name beside its value, in a message, an item of a list or a row."""

import re
import shlex
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from argand.readings.names import METADATA_NAME


class Shape(NamedTuple):
    """Fields are matched as `bare` spells them."""

    names: tuple[str, ...]
    values: tuple[str, ...]
    is_certain: bool = False  # whatever else is beside them
    may_name_machine: bool = False
    only_in_lists: bool = False
    may_be_numbered: bool = False
    needs_quality: bool = False


# Sparkplug's own encoding and Ignition's tables have a field for each type.
TYPED_VALUES = ("floatvalue", "doublevalue", "intvalue", "longvalue", "booleanvalue", "templatevalue")
VALUES = ("value", "val", "v", "reading", "_value", *TYPED_VALUES)
SHAPES = (
    Shape(("entityid",), ("state",), is_certain=True),  # Home Assistant
    Shape(("varname",), ("varvalue",), is_certain=True),  # WinCC
    Shape(("_field",), ("_value",), is_certain=True),  # InfluxDB
    Shape(("tag", "sensor", "tagname", "tagpath", "sensorname", "sensortype", "metric", "metricname"), VALUES),
    Shape(("variable", "parameter", "attribute", "property", "resourcename", "signal", "measurement"), VALUES),
    Shape(("nodeid", "point", "pointname", "datapoint", "channel", "quantity"), VALUES),
    Shape(("tagid",), VALUES, may_be_numbered=True),  # Ignition
    Shape(("name", "label", "type", "topic", "path"), VALUES, may_name_machine=True),  # in a list, it is Sparkplug's
    Shape(("sensorid",), VALUES, may_name_machine=True, may_be_numbered=True),
    Shape(("id", "key"), VALUES, only_in_lists=True),
    Shape(("id",), ("v",), needs_quality=True),  # Kepware
    Shape(("n",), ("v", "vb")),  # SenML
)
QUALITY_FIELDS = ("quality", "q", "validity", "good", "dataintegrity", "statuscode")
GOOD_CODES = {"validity": 1, "dataintegrity": 192}  # of WinCC and Ignition
# What goes with a pair, and is no other measurement.
COMPANIONS = frozenset(
    {*QUALITY_FIELDS, *TYPED_VALUES, "t", "s", "unit", "units", "table", "status", "millitm"}
    | {"alias", "datatype", "isnull", "ishistorical", "istransient", "properties", "metadata"}  # Sparkplug
    | {"questionable", "substituted", "annotated", "vvalue", "qualitydetail", "opcquality"}  # PI and Wonderware
)
SPARKPLUG_FIELDS = frozenset({"alias", "datatype", "isnull"})
SPARKPLUG_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by data type; it sends them as unsigned
MAX_TEMPLATE_DEPTH = 32
SPARKPLUG_TIMES = (13, "DateTime")
NOT_SENSORS = re.compile(r"\$RT_|bdSeq|(Node|Device) Control/|Properties/|(.*\.)?_(System|Statistics)\.")


class Pair(NamedTuple):
    """A shape's fields, as a sender spells them."""

    name: str
    value: str
    quality: str | None
    shape: Shape


@lru_cache(maxsize=4096)
def bare(field: str) -> str:
    """So that `Tag Name`, `tag_name` and `tagName` are one."""
    return (field[:1] + field[1:].replace("_", "").replace(" ", "")).lower()


@lru_cache(maxsize=1024)
def pairs_in(fields: tuple[str, ...], value: str = "value", is_listed: bool = False) -> list[Pair]:
    """The likeliest first. Any shape may have the `value` field that the options name."""
    spelled = {bare(field): field for field in reversed(fields)}

    def found(names: Iterable[str]) -> list[str]:
        return [spelled[name] for name in map(bare, names) if name in spelled]

    quality = next(iter(found(QUALITY_FIELDS)), None)
    return [
        Pair(name, values[0], quality, shape)
        for shape in SHAPES
        if (values := found([value] if value != "value" else shape.values)) and (is_listed or not shape.only_in_lists)
        if quality or not shape.needs_quality
        for name in found(shape.names)
    ]


def is_named(fields: dict[str, Any], pair: Pair) -> bool:
    return type(fields[pair.name]) is str or (pair.shape.may_be_numbered and type(fields[pair.name]) is int)


@lru_cache(maxsize=4096)
def is_metadata(sensor: str) -> bool:
    return bool(NOT_SENSORS.match(sensor) or METADATA_NAME.fullmatch(re.split("[./]", sensor)[-1]))


def value_in(fields: dict[str, Any], pair: Pair) -> Any:
    """None unless its quality is good."""
    if not is_good(fields.get(pair.quality or ""), pair.quality) or fields.get("isNull") or fields.get("is_null"):
        return None
    if (value := fields.get(pair.value)) is None or bare(pair.value) in TYPED_VALUES:
        value = next((each for name, each in fields.items() if bare(name) in TYPED_VALUES and each is not None), None)
        if type(kind := fields.get("datatype")) is int and kind in SPARKPLUG_SIGNED_BITS:
            half = 2 ** (SPARKPLUG_SIGNED_BITS[kind] - 1)
            value = (int(str(value)) + half) % (2 * half) - half if re.fullmatch("[0-9]{1,20}", str(value)) else value
    return value.get("Value", value) if type(value) is dict else value  # OPC UA's DataValue


def listed_values(items: list[Any], pair: Pair, prefix: str = "") -> Iterator[tuple[Any, Any, Any]]:
    """Each item, with its name and value. The members of Sparkplug's templates are named after them."""
    for item in items:
        name, value = (item.get(pair.name), value_in(item, pair)) if type(item) is dict else (None, None)
        name = prefix + name if type(name) is str else name
        if type(value) is dict and type(value.get("metrics")) is list and prefix.count("/") < MAX_TEMPLATE_DEPTH:
            yield from () if value.get("isDefinition") else listed_values(value["metrics"], pair, f"{name}/")
        elif name is None or item.get("dataType", item.get("datatype")) not in SPARKPLUG_TIMES:
            yield item, name, value


def sparkplug_device(topic: Any) -> str | None:
    """Group, node and device, from the topic that Cirrus Link or Node-RED puts beside the payload."""
    if type(topic) is dict and "edgeNodeId" in topic:
        return "/".join(str(topic[part]) for part in ("groupId", "edgeNodeId", "deviceId") if topic.get(part))
    parts = topic.split("/") if type(topic) is str and topic.startswith("spBv1.0/") else []
    return "/".join(parts[1:2] + parts[3:]) or None


def is_good(quality: Any, field: str | None = None) -> bool:
    """Numbers say nothing here, since 0 is good in OPC UA and bad in OPC DA, unless the field's name tells whose."""
    if field and (code := GOOD_CODES.get(bare(field))):
        return quality in (code, str(code), None)
    if type(quality) is str and not quality.isdigit():
        return quality.lower().startswith(("good", "ok", "the operation succeeded")) or not quality
    return quality is not False


def either_or(field: str) -> str:
    argument = shlex.quote(field) if field.isprintable() else repr(field)
    return f"{field!r} could name the machine or the sensor: give --key {argument} or --sensor {argument}"
