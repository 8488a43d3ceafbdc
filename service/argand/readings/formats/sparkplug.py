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
from argand.readings.names import TYPED_VALUES, bare
from argand.readings.reading import Rejected, Report, quoted
from argand.readings.times import time_or_none
from argand.readings.updates import Sample, Update

SIGNS = ("metrics", "payload", "seq", "topic", "online")
LEFT_OUT, UINT_64, DATE_TIME = 0, 8, 13  # The first is the specification's "unknown" type.
SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # These types are sent as unsigned numbers.
GOOD_QUALITIES = range(192, 256)  # The specification has 0 for bad, 192 for good and 500 for stale.

_TYPE_NAMES = {"Int8": 1, "Int16": 2, "Int32": 3, "Int64": 4, "UInt64": UINT_64, "DateTime": DATE_TIME}
_TOPIC = re.compile(r"spBv1\.0/(?:STATE/.*|([^/]+)/([ND](?:BIRTH|DATA|DEATH|CMD))/(.+))", re.DOTALL)
is_alias = re.compile(r"alias \d+(/|$)").match  # A metric has such a name until the engine looks it up.


def updates(message: dict[str, Any], record_key: str | None, is_wanted: Callable[[str], bool]) -> list[Update] | None:
    """Return None if it is not such a message. Commands and the states of host applications give no update."""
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
    live: list[Sample] = []
    past: list[Sample] = []
    for name, alias, metric in _flattened(metrics, None, None, 0):
        value = _value(metric, name or alias, report)
        if name and alias:
            report.aliases[alias] = name
        if name == "bdSeq" and type(value) is int:
            report.session = value % 256
        elif name and (datatype := _datatype(metric) if is_wanted(name) else LEFT_OUT) is not None:
            report.types[name] = LEFT_OUT if datatype == DATE_TIME else datatype
        if type(value) not in (dict, list, bytes) and _datatype(metric) != DATE_TIME:
            # At birth, a metric's own time is that of its last change, which may be long ago.
            ts = None if report.kind == "birth" else time_or_none(metric.get("timestamp"))
            (past if metric.get("ishistorical") else live).append(Sample(name or alias, value, ts))
    beside = {name: value for part in (message, payload) for name, value in part.items() if name not in SIGNS[:2]}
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
    """Some bridges write an MQTT topic with dots, as a Kafka topic's name has them."""
    if text.startswith("spBv1.0."):
        text = "spBv1.0/" + text.removeprefix("spBv1.0.").replace(".", "/")
    return _TOPIC.fullmatch(text)


def _topic_text(message: dict[str, Any]) -> str:
    """Node-RED puts the topic beside the payload as text, and Cirrus Link puts its parts there."""
    topic = message.get("topic")
    if type(topic) is dict and "edgeNodeId" in topic:
        parts = topic.get("groupId", "-"), topic.get("type", "DDATA"), topic["edgeNodeId"], topic.get("deviceId")
        return "/".join(["spBv1.0", *(str(part) for part in parts if part)])
    return topic if type(topic) is str else ""


def _looks_like_one(payload: dict[str, Any], metrics: list[Any]) -> bool:
    fields = set(map(bare, metrics[0])) if metrics and type(metrics[0]) is dict else set()
    is_marked = "seq" in payload or not fields.isdisjoint(("alias", "datatype", "isnull"))
    return is_marked and not fields.isdisjoint(("name", "alias")) and "fields" not in fields


def _flattened(
    metrics: list[Any], name_above: str | None, alias_above: str | None, depth: int
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each metric with its name and its alias, of which one may be empty. Members are named after templates."""
    for given in metrics:
        metric = (
            {bare(field): value for field, value in given.items() if value is not None} if type(given) is dict else {}
        )
        name = str(label("sensor", metric.get("name", "")))
        alias = f"alias {number}" if re.fullmatch("[0-9]{1,20}", number := str(metric.get("alias"))) else ""
        if not (name or alias):
            raise Rejected("bad_field", f"the metric {quoted(given)} has neither a name nor an alias")
        if depth and name:
            name, alias = (
                (f"{name_above}/{name}" if name_above else ""),
                alias or (alias_above and f"{alias_above}/{name}") or "",
            )
        template = metric.get("templatevalue", metric.get("value"))
        if type(template) is not dict or type(template.get("metrics")) is not list:
            yield name, alias, metric
        elif not (template.get("isDefinition") or template.get("is_definition")) and depth < MAX_DEPTH:
            yield from _flattened(template["metrics"], name, alias, depth + 1)


def _value(metric: dict[str, Any], name: str, report: Report) -> Any:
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
        return _TYPE_NAMES.get(given, 10)  # Any other is read as a double is.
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
