"""The decimals of Debezium and Kafka Connect, which JSON has as the base64 of a whole number."""

import base64
import re
from typing import Any

from argand.readings.reading import Rejected, quoted

DECIMAL = "org.apache.kafka.connect.data.Decimal"
BASE64 = re.compile(r"(?=.{4,172}$)(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
# What no word, name or number in quotes looks like.
_NO_WORD = re.compile(r"(?![a-z/]+$)[+/].*|.*=|A[A-Z][a-z].|A[a-z][A-Z].")


def decimal(text: Any, scale: Any) -> float | None:
    if type(text) is str and BASE64.fullmatch(text):
        whole = int.from_bytes(base64.b64decode(text), signed=True)
    elif type(text) is bytes and len(text) <= 128:
        whole = int.from_bytes(text, signed=True)
    else:
        return text if type(text) in (int, float) else None
    return float(f"{whole}e{-int(scale)}") if re.fullmatch(r"-?[0-9]{1,4}", str(scale)) else None


def is_scaled(node: Any) -> bool:
    """A column with no fixed scale brings its own."""
    return type(node) is dict and node.keys() == {"scale", "value"} and type(node["value"]) in (str, bytes)


def with_decimals(row: dict[str, Any], schema: Any) -> dict[str, Any]:
    """Decode the columns whose scales Connect's schema gives."""
    scales = {
        column.get("field"): column["parameters"].get("scale")
        for column in fields_in(schema)
        if column.get("name") == DECIMAL and type(column.get("parameters")) is dict
    }
    return row | {name: decimal(row[name], scale) for name, scale in scales.items() if name in row} if scales else row


def fields_in(schema: Any) -> list[dict[str, Any]]:
    fields = schema.get("fields") if type(schema) is dict else None
    return (
        [each for each in fields if type(each) is dict and type(each.get("field")) is str]
        if type(fields) is list
        else []
    )


def may_be_decimal(value: Any) -> bool:
    return bool(type(value) is str and BASE64.fullmatch(value) and _NO_WORD.fullmatch(value))


def check_for_decimals(name: str, value: Any) -> None:
    """For a column of a row that came with no schema."""
    if may_be_decimal(value):
        raise Rejected(
            "bad_field",
            f"{quoted(name)} looks like a decimal in base64, and the message lacks its scale: set "
            "decimal.handling.mode=double or value.converter.schemas.enable=true in the connector, or --ignore it",
        )
