"""The fields of a message, each with the use that the mapping made of it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, Literal, NamedTuple

from argand.readings import debezium
from argand.readings.names import MACHINE_FIELDS, MACHINE_PATHS, TIME_FIELDS, TIME_PATHS, may_be_time
from argand.readings.paths import MAX_DEPTH, MAX_FIELDS, Opened, open_envelope
from argand.readings.reading import Entry, Reading, Rejected, quoted
from argand.readings.settings import ReadingSettings
from argand.readings.shapes import pairs_in
from argand.readings.times import epoch_ms

MAX_NAMES_LISTED = 40

Role = Literal["feature", "key", "time", "id", "sensor", "value", "quality", "left out"]


class Field(NamedTuple):
    value: Any
    role: Role


# Is shown the fields of each row or message, by the names that options take, until it returns False.
Observer = Callable[[dict[str, Field]], bool]


def items_of(message: Any, entries: list[Entry]) -> Iterator[tuple[Opened, Entry]]:
    """Each of a message's entries, beside the part of the message that it came from."""
    batch: Any = message.get("metrics") if type(message) is dict else message
    is_batch = type(batch) is list and len(batch) == len(entries) and isinstance(batch[0], dict | Rejected)
    is_batch = is_batch and not (isinstance(entries[0], Reading) and entries[0].ends_round)
    for item, entry in zip(batch if is_batch else [message] * len(entries), entries, strict=True):
        yield open_envelope(item if type(item) is dict else {"features": item} if type(item) is list else {}), entry


def fields_of(item: Opened, entry: Entry, settings: ReadingSettings) -> dict[str, Field]:
    roles = _roles(item, entry, settings) if isinstance(entry, Reading) else {}
    is_wide = isinstance(entry, Reading) and not entry.is_piecemeal
    fields: dict[str, Field] = {}
    message = item.scopes[0]
    if item.body_path.startswith("payload."):
        message = {name: value for name, value in message.items() if name != "schema"}
    has_list = isinstance(entry, Reading) and entry.ends_round  # which is shown as the sensors that it names
    for path, value in islice(_leaves(message, "", 0, has_list), MAX_FIELDS):
        name = path.removeprefix(item.body_path).removeprefix("tags." if item.body_path == "fields." else "payload.")
        is_listed = is_wide and item.body_path == "features." and path.startswith("features.")
        role = roles.get(name) or roles.get(path)
        # A value in a list, or a part of a complex one, has no name of its own in the reading.
        if role is None and is_listed and (type(item.body) is list or roles.get(name.rpartition(".")[0]) == "feature"):
            role = "feature"
        fields[path if name in fields else name] = Field(value, role or "left out")
    return fields


def listed(names: Iterable[str]) -> str:
    every = list(names)
    shown = ", ".join(map(quoted, every[:MAX_NAMES_LISTED]))
    return shown if len(every) <= MAX_NAMES_LISTED else f"{shown} and {len(every) - MAX_NAMES_LISTED} more"


def _roles(item: Opened, reading: Reading, settings: ReadingSettings) -> dict[str, Role]:
    """A field has a role only if the reading bears it out, so this cannot drift from the mapping."""
    names = reading.layout.names or ()
    roles: dict[str, Role] = dict.fromkeys(names, "value" if reading.is_piecemeal else "feature")

    def give(role: Role, paths: Iterable[str], is_source: Callable[[Any], bool]) -> None:
        for path in paths:
            with suppress(Rejected):
                if (value := item.find(path)) is not None and is_source(value):
                    roles.setdefault(path, role)
                    return

    fields = [name for scope in item.scopes for name in scope]
    times = [*TIME_FIELDS, "source.ts_ms", *filter(may_be_time, fields), *TIME_PATHS]
    keys = [settings.key] if settings.key else ["key", *MACHINE_FIELDS, *MACHINE_PATHS]
    give("key", keys, lambda value: str(value) == reading.key)
    give(
        "time",
        [settings.time] if settings.time else times,
        lambda value: epoch_ms(value, settings.time_format) == reading.ts,
    )
    give("id", [settings.id or "id"], lambda value: value == reading.id)
    if reading.is_piecemeal and not reading.ends_round:
        give("sensor", [settings.sensor] if settings.sensor else fields, lambda value: str(value) in names)
        roles |= {settings.value: "value", "quality": "quality"}
        for pair in pairs_in(tuple(fields), settings.value)[:1]:
            roles |= {pair.value: "value", pair.quality or "quality": "quality"}
    return roles


def _leaves(node: Any, prefix: str, depth: int, skips_lists: bool) -> Iterator[tuple[str, Any]]:
    for name, value in node.items() if type(node) is dict else enumerate(node):
        if debezium.is_scaled(value):
            yield f"{prefix}{name}", debezium.decimal(value["value"], value["scale"])
        elif type(value) not in (dict, list):
            yield f"{prefix}{name}", value
        elif depth < MAX_DEPTH and not (skips_lists and type(value) is list):
            yield from _leaves(value, f"{prefix}{name}.", depth + 1, skips_lists)
