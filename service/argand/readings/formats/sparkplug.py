"""This module reads Sparkplug B payloads (Eclipse Sparkplug 3.0), from their binary form or from JSON.

A birth gives each metric's name, alias and type, and later messages have only what has changed. Reading one message
must not depend on another, so this module only reports what a message says. The engine, whose state is checkpointed,
remembers the birth and applies it.
"""

import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from argand.readings.fields import MAX_DEPTH
from argand.readings.labels import label
from argand.readings.names import TYPED_VALUES, normalised
from argand.readings.reading import Rejected, Report, quoted
from argand.readings.times import time_or_none
from argand.readings.updates import SensorValue, Update

MARKER_FIELDS = ("metrics", "payload", "seq", "topic", "online")
# These are data types. The specification's "unknown" type, 0, marks a metric that is left out.
LEFT_OUT, UINT_64, DATE_TIME = 0, 8, 13
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # These types are sent as unsigned numbers.
GOOD_QUALITIES = range(192, 256)  # The specification has 0 for bad, 192 for good and 500 for stale.

_TYPE_NAMES = {"Int8": 1, "Int16": 2, "Int32": 3, "Int64": 4, "UInt64": UINT_64, "DateTime": DATE_TIME}
_TOPIC = re.compile(r"spBv1\.0/(?:STATE/.*|([^/]+)/([ND](?:BIRTH|DATA|DEATH|CMD))/(.+))", re.DOTALL)
is_alias = re.compile(r"alias \d+(/|$)").match  # A metric is named like `alias 7` until the engine looks it up.


def updates(message: dict[str, Any], record_key: str | None, is_wanted: Callable[[str], bool]) -> list[Update] | None:
    """Return a message's updates, or None if it is not Sparkplug. Commands and the states of hosts give none."""
    payload = message["payload"] if type(message.get("payload")) is dict else message
    topic = topic_in(_topic_text(message)) or topic_in(record_key or "")
    if type(metrics := payload.get("metrics", [])) is not list or not (topic or _looks_like_one(payload, metrics)):
        return None
    kind = (topic[2] or "") if topic else "DDATA"
    if not kind.endswith(("BIRTH", "DATA", "DEATH")):
        return []
    report = Report("birth" if kind.endswith("BIRTH") else "death" if kind.endswith("DEATH") else "change")
    if payload.get("uuid") == "SPBV1.0_COMPRESSED":
        raise Rejected("malformed", "the Sparkplug payload is compressed; turn compression off in the edge node")
    live: list[SensorValue] = []
    past: list[SensorValue] = []
    for name, alias, metric in _flattened(metrics, None, None, 0):
        value = _value(metric, name or alias, report)
        if name and alias:
            report.aliases[alias] = name
        if name == "bdSeq" and type(value) is int:
            report.session = value % 256
        elif name:
            datatype = _datatype(metric) if is_wanted(name) else LEFT_OUT
            if datatype is not None:
                report.types[name] = LEFT_OUT if datatype == DATE_TIME else datatype
        if type(value) not in (dict, list, bytes) and _datatype(metric) != DATE_TIME:
            # At birth, a metric's own time is that of its last change, which may be long ago.
            ts = None if report.kind == "birth" else time_or_none(metric.get("timestamp"))
            (past if metric.get("ishistorical") else live).append(SensorValue(name or alias, value, ts))
    beside = {name: value for name, value in (message | payload).items() if name not in ("metrics", "payload")}
    machine = f"{topic[1]}/{topic[3]}" if topic else None
    now = [Update(live, beside, machine, report)] if live or not past else []
    history = Update(past, beside, machine, Report("data", report.aliases, report.types, report.in_doubt))
    return [history, *now] if past else now


def as_type(value: float, datatype: int | None) -> float:
    """Give a whole number the sign that its type implies. To do so twice changes nothing."""
    if not math.isfinite(value) or value % 1:
        return value
    if datatype in SIGNED_BITS:
        half: int = 2 ** (SIGNED_BITS[datatype] - 1)
        return (int(value) + half) % (2 * half) - half
    return value % 2**64 if datatype == UINT_64 else value


def topic_in(text: str) -> re.Match[str] | None:
    """Match a Sparkplug MQTT topic. Some bridges write it with dots for slashes, as in a Kafka topic's name."""
    if text.startswith("spBv1.0."):
        text = "spBv1.0/" + text.removeprefix("spBv1.0.").replace(".", "/")
    return _TOPIC.fullmatch(text)


def _topic_text(message: dict[str, Any]) -> str:
    """Return the MQTT topic beside the payload. Node-RED writes it as text, and Cirrus Link as an object of parts."""
    topic = message.get("topic")
    if type(topic) is dict and "edgeNodeId" in topic:
        parts = topic.get("groupId", "-"), topic.get("type", "DDATA"), topic["edgeNodeId"], topic.get("deviceId")
        return "/".join(["spBv1.0", *(str(part) for part in parts if part)])
    return topic if type(topic) is str else ""


def _looks_like_one(payload: dict[str, Any], metrics: list[Any]) -> bool:
    """Say whether a payload that comes with no MQTT topic has the fields of Sparkplug."""
    fields = set(map(normalised, metrics[0])) if metrics and type(metrics[0]) is dict else set()
    is_marked = "seq" in payload or not fields.isdisjoint(("alias", "datatype", "isnull"))
    return is_marked and not fields.isdisjoint(("name", "alias")) and "fields" not in fields


def _flattened(
    metrics: list[Any], name_above: str | None, alias_above: str | None, depth: int
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each metric's name, alias and fields. Either name or alias may be empty.

    A template's members are yielded in its place, with names like `Pump1/vib`.
    """
    for given in metrics:
        metric = (
            {normalised(field): value for field, value in given.items() if value is not None}
            if type(given) is dict
            else {}
        )
        name = str(label("sensor", metric.get("name", "")))
        alias = f"alias {number}" if re.fullmatch("[0-9]{1,20}", number := str(metric.get("alias"))) else ""
        if not (name or alias):
            raise Rejected("bad_field", f"the metric {quoted(given)} has neither a name nor an alias")
        if depth and name:
            if not alias and alias_above:
                alias = f"{alias_above}/{name}"
            name = f"{name_above}/{name}" if name_above else ""
        template = metric.get("templatevalue", metric.get("value"))
        if type(template) is not dict or type(template.get("metrics")) is not list:
            yield name, alias, metric
        elif not (template.get("isDefinition") or template.get("is_definition")) and depth < MAX_DEPTH:
            yield from _flattened(template["metrics"], name, alias, depth + 1)


def _value(metric: dict[str, Any], name: str, report: Report) -> Any:
    """Return a metric's value, or None if it is null or bad. Note it in the report if its sign depends on its type."""
    if metric.get("isnull") or not _has_good_quality(metric.get("properties")):
        return None
    field = next((field for field in ("value", *TYPED_VALUES, "stringvalue") if field in metric), "")
    value = metric.get(field)
    if field == "longvalue" and type(value) is str and re.fullmatch("[0-9]{1,20}", value):  # Protobuf's JSON quotes it.
        value = int(value)
    if type(value) is not int or abs(value) >= 2**64:
        return value
    if (datatype := _datatype(metric)) is not None:
        return as_type(value, datatype)
    if value >= {"intvalue": 2**31, "longvalue": 2**63}.get(field, math.inf):
        report.in_doubt.append(name)
    return value - 2**64 if value >= 2**63 else value  # A float could not tell -5 from -6 in its unsigned form.


def _datatype(metric: dict[str, Any]) -> int | None:
    given = metric.get("datatype", metric.get("type"))
    if type(given) is str:
        return _TYPE_NAMES.get(given, 10)  # Any other type is read as 10, which is Double.
    return given if type(given) is int and 0 < given < 256 else None


def _has_good_quality(properties: Any) -> bool:
    if type(properties) is not dict:
        return True
    if type(properties.get("keys")) is list and type(properties.get("values")) is list:
        properties = dict(zip(map(str, properties["keys"]), properties["values"], strict=False))
    quality = properties.get("Quality")
    if type(quality) is dict:
        quality = next(
            (each for field, each in quality.items() if field.lower().endswith("value") and each is not None), None
        )
    return type(quality) is not int or quality in GOOD_QUALITIES
