"""This module recognises Debezium's change events, and decodes the decimals that Kafka Connect writes as base64."""

import base64
import re
from typing import Any

DECIMAL = "org.apache.kafka.connect.data.Decimal"
UNWRAPPED_FIELDS = ("__deleted", "__op", "__source_ts_ms", "__table")
BASE64 = re.compile(r"(?=.{4,172}$)(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
NO_SCALE = (
    "looks like a decimal in base64, and the message lacks its scale: set decimal.handling.mode=double or "
    "value.converter.schemas.enable=true in the connector, or --ignore it"
)
_NO_WORD = re.compile(r"(?![a-z/]+$)[+/].*|.*=|A[A-Z][a-z].|A[a-z][A-Z].")  # Base64 like this cannot be a word.


def is_change(node: Any) -> bool:
    if type(node) is not dict or "op" not in node:
        return False
    return "after" in node or (type(node.get("source")) is dict and "connector" in node["source"])


def is_deletion(node: Any) -> bool:
    """Say whether a message tells of a deleted row or a truncated table, so that there is nothing to map."""
    if is_change(node):
        return node.get("after") is None
    return node is None or (type(node) is dict and node.get("__deleted") in (True, "true"))


def decimal(text: Any, scale: Any) -> float | None:
    """Decode a decimal from its unscaled value, which is big-endian bytes or their base64. Return None if it is bad."""
    if type(text) is str and BASE64.fullmatch(text):
        whole = int.from_bytes(base64.b64decode(text), signed=True)
    elif type(text) is bytes and len(text) <= 128:
        whole = int.from_bytes(text, signed=True)
    else:
        return text if type(text) in (int, float) else None
    return float(f"{whole}e{-int(scale)}") if re.fullmatch(r"-?[0-9]{1,4}", str(scale)) else None


def is_scaled(node: dict[str, Any]) -> bool:
    """Say whether an object is a decimal with its own scale, as Debezium's `VariableScaleDecimal` is."""
    return type(node.get("value")) in (str, bytes) and node.keys() - {"precision"} == {"scale", "value"}


def may_be_decimal(text: str) -> bool:
    return bool(BASE64.fullmatch(text) and _NO_WORD.fullmatch(text))


def with_decimals(row: Any, schema: Any) -> Any:
    """Decode the columns whose scales Connect's schema gives, in a row or in a change's `after`."""
    columns = schema.get("fields") if type(schema) is dict and type(row) is dict else None
    if type(columns) is not list:
        return row
    for column in columns:
        if type(column) is dict and type(name := column.get("field")) is str and name in row:
            if column.get("name") == DECIMAL and type(column.get("parameters")) is dict:
                row = row | {name: decimal(row[name], column["parameters"].get("scale"))}
            elif name == "after" and is_change(row) and not is_change(row[name]):
                row = row | {name: with_decimals(row[name], column)}
    return row
