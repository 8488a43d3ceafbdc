"""This module splits a decoded message into its outline and a flat list of its values.

The outline has the names and the kinds of the fields. Messages with the same outline can share a plan (see `plan.py`).
A field's place is the index of its value in the list.
"""

import base64
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from argand.readings.formats import debezium
from argand.readings.names import TIME_NAMES, may_be_time, normalised
from argand.readings.reading import MAX_TEXT_LENGTH, Rejected, quoted
from argand.readings.times import CLOCK, DATE, ORDERS, PARTS, is_plausible_time, time_or_none
from argand.readings.values import number_in

# A message that is nested deeper, or has more fields, is rejected as `too_large`.
MAX_DEPTH = 32
MAX_FIELDS = 8192
MAX_SHORT_TEXT = 64  # A text of more characters is never read as a number or a time.

# A field's kind is what its value looks like.
Kind = Literal[
    "number",
    "quoted",  # It is a number in text.
    "quoted or encoded",  # It is a number such as +200, which is also base64.
    "part",  # It is a number that could be part of a time, such as 3 in a field named `month`.
    "empty",  # It is a null in a field where that affects the plan. Any other null is an unknown "number".
    "time",
    "day",  # It is a date with no time of day.
    "clock",  # It is a time of day with no date.
    "unread date",  # It could be read if the order of its day, month and year were known.
    "packed",  # It is text that holds JSON, perhaps in base64.
    "encoded",  # It is other base64.
    "text",
    "list",  # It is a list of objects, which may be readings or sensors.
    "vector",  # It is the list of features of a standard message.
]
# An outline is a tuple. It has an object's names or a list's length, and the place of its first value. Then, for each
# member that is not a number, it has the place and either the kind or a nested outline.
Outline = tuple[Any, ...]

NUMBERS = frozenset({float, int, bool, type(None)})
_ISO_START = re.compile(r"\d{4}-[\dW]|\d{8}T\d")
_PACKED = re.compile(r'\s*(\[\s*)?\{\s*"|eyJ[A-Za-z0-9+/]{5,}={0,2}$')


class Field(Struct, frozen=True, gc=False):
    parts: tuple[str, ...]
    kind: Kind
    place: int  # This is the index of its value among the record's values.


class Walk:
    """A walk visits one message and collects its `values`. The members of each object or list lie together."""

    __slots__ = ("_opens_lists", "_time_format", "values")

    def __init__(self, time_format: str | None, opens_lists: bool) -> None:
        self.values: list[Any] = []
        self._time_format, self._opens_lists = time_format, opens_lists

    def outline(self, node: Any, depth: int = 1, features_field: str | None = None) -> Outline:
        """Collect the values in an object or a list, and return its outline.

        The member named `features_field` is not searched further, because a list among its values is one complex
        number.
        """
        names: Any
        names, members = (tuple(node), node.values()) if type(node) is dict else (len(node), node)
        values, start = self.values, len(self.values)
        values += members
        if depth > MAX_DEPTH or len(values) > MAX_FIELDS:
            raise Rejected("too_large", f"the message has over {MAX_FIELDS} fields, or is nested over {MAX_DEPTH} deep")
        outline: list[Any] = [names, start]
        for place, member in enumerate(members, start):
            if type(member) is float and not features_field:
                continue
            if features_field and features_field == names[place - start]:
                kind: Any = (tuple(member), len(values)) if type(member) is dict else "vector"
                if type(member) is dict:
                    values += member.values()
            elif type(member) is str:
                kind = kind_of_text(member, self._time_format)
            elif type(member) in NUMBERS:
                continue
            else:
                kind = self._kind_of_other(member, place, depth)
            outline += place, kind
        return tuple(outline)

    def _kind_of_other(self, member: Any, place: int, depth: int) -> Kind | Outline:
        if type(member) is dict:
            if len(member) > 3 or (scalar := as_scalar(member)) is member:
                return self.outline(member, depth + 1)
            member = self.values[place] = scalar
        kind = kind_of_member(member, self._time_format)
        return self.outline(member, depth + 1) if kind is None or (kind == "list" and self._opens_lists) else kind


def fields_in(outline: Outline, above: tuple[str, ...] = ()) -> Iterator[Field]:
    """Yield the fields in an outline, each with its whole path. `above` is the path of the outline itself."""
    names, start, *others = outline
    kinds, room = dict(zip(others[::2], others[1::2], strict=True)), MAX_TEXT_LENGTH - sum(map(len, above)) - len(above)
    for place, name in enumerate(map(str, range(names)) if type(names) is int else names, start):
        parts, kind = (*above, name), kinds.get(place, "number")
        if len(name) > room:
            path = quoted(".".join(parts))
            raise Rejected("too_large", f"the field {path} has a name of over {MAX_TEXT_LENGTH} characters")
        if type(kind) is tuple:
            yield from fields_in(kind, parts)
        else:
            yield Field(parts, kind, place)


def kind_of_member(member: Any, time_format: str | None) -> Kind | None:
    """Return a value's kind, or None for an object or a list whose members are fields of their own."""
    if type(member) is str:
        return kind_of_text(member, time_format)
    if type(member) is list and (not member or type(member[0]) is dict):
        return "list"
    if type(member) in (dict, list):
        return None
    return "number" if type(member) in NUMBERS else "time" if type(member) is datetime else "text"


def kind_of_text(text: str, time_format: str | None) -> Kind:
    return _kind_of_short_text(text, time_format) if len(text) <= MAX_SHORT_TEXT else _kind_of_encoding(text)


@lru_cache(maxsize=4096)
def _kind_of_short_text(text: str, time_format: str | None) -> Kind:
    if ":" not in text and number_in(text) is not None:
        return "quoted or encoded" if text[0] == "+" and debezium.may_be_decimal(text) else "quoted"
    is_date = DATE.fullmatch(text)
    if (time_format or is_date or _ISO_START.match(text)) and time_or_none(text, time_format) is not None:
        return "day" if len(text) <= 18 and ":" not in text and "%H" not in (time_format or "") else "time"
    if is_date and any(time_or_none(text, order) is not None for order in ORDERS):
        return "unread date"
    return "clock" if CLOCK.fullmatch(text) else _kind_of_encoding(text)


def _kind_of_encoding(text: str) -> Kind:
    """Tell JSON and base64 from other text."""
    return "packed" if _PACKED.match(text) else "encoded" if debezium.may_be_decimal(text) else "text"


def time_probe(parts: tuple[str, ...], kind: Kind, time_format: str | None) -> Callable[[Any], Kind] | None:
    """If a field's name suggests a time or a part of one, return a function that tells its kind from its value."""
    name, is_timely = parts[-1], any(map(may_be_time, parts[-2:]))
    if kind in ("time", "day") and is_timely and normalised(name) not in TIME_NAMES:
        return lambda value: kind if is_plausible_time(value, time_format) else "text"  # A time long ago means "never".
    if kind in ("number", "quoted") and is_timely:
        return lambda value: "empty" if value is None else "time" if is_plausible_time(value, time_format) else kind
    if kind in ("number", "quoted") and (spans := [span for names, span in PARTS.values() if names.fullmatch(name)]):
        return lambda value: "part" if any(_as_number(value) in span for span in spans) else kind
    return None


def _as_number(value: Any) -> int | None:
    number = number_in(value) if type(value) is str else value
    return int(number) if number is not None and abs(number) < 10**4 else None


def unpacked(text: str) -> bytes:
    """Return the JSON in a packed field."""
    try:
        return base64.b64decode(text + "==") if text.startswith("eyJ") else text.encode()
    except ValueError:
        raise Rejected("malformed", f"{quoted(text)} is neither JSON nor base64") from None


def as_scalar(node: dict[str, Any]) -> Any:
    """Return the one value for which an object stands in Debezium's JSON or MongoDB's, or else the object."""
    if "scale" in node and debezium.is_scaled(node):
        return debezium.decimal(node["value"], node["scale"])
    while type(node) is dict and len(node) == 1 and str(next(iter(node))).startswith("$"):
        (node,) = node.values()
    return node
