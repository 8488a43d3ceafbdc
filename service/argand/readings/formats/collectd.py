"""This module reads collectd's JSON, in which each item has the values of one type of one plugin on one host."""

from typing import Any

MARKER_FIELD = "dsnames"
_PARTS = ("plugin", "plugin_instance", "type", "type_instance")


def is_item(message: dict[str, Any]) -> bool:
    return type(message.get(MARKER_FIELD)) is list and type(message.get("values")) is list


def sensor_messages(item: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a message with one sensor for each value. A plain gauge has the name that its user gave it."""
    is_plain = item.get("type") == "gauge" and item.get("type_instance")
    parts = [str(item[part]) for part in (_PARTS[1::2] if is_plain else _PARTS) if item.get(part)]
    labels = {"asset": item.get("host"), "host": item.get("host"), "ts": item.get("time")}
    return [
        labels | {"sensor": "/".join(parts if source == "value" else [*parts, str(source)]), "value": value}
        for source, value in zip(item[MARKER_FIELD], item["values"], strict=False)
    ]
