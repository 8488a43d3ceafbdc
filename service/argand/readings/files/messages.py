"""A file's decoded messages, read as they would be from a topic."""

from collections.abc import Iterable, Iterator
from typing import Any

from argand.model.settings import MAX_FEATURES
from argand.readings.files.errors import FileError
from argand.readings.files.fields import Observer, Role, fields_of, items_of, listed
from argand.readings.mapping import FieldMapping
from argand.readings.names import SENSOR_FIELDS, TIME_NAME
from argand.readings.paths import MAX_FIELDS, Opened
from argand.readings.reading import Entry, Layout, Line, Reading, Rejected, quoted
from argand.readings.settings import ReadingSettings


class Messages:
    def __init__(self, kind: str, settings: ReadingSettings, carry: str | None, observe: Observer | None) -> None:
        self._settings, self._carry, self._observe = settings, carry, observe
        carried = (carry,) if carry else ()
        self._mapping = FieldMapping(settings.model_copy(update={"ignore": settings.ignore + carried}))
        named = {
            "--key": settings.key,
            "--time": settings.time,
            "--id": settings.id,
            "--color, --teach or --failures": carry,
        }
        self._unseen = {name: option for option, name in named.items() if name}
        self._unseen |= dict.fromkeys(settings.feature, "--feature") | dict.fromkeys(settings.ignore, "--ignore")
        self._layouts: set[Layout] = set()
        self._roles: dict[str, Role] = {}
        self._sensors: dict[str, None] = {}
        self._kind = kind
        self._has_times = False

    def rows(self, messages: Iterable[tuple[int, Any]]) -> Iterator[tuple[Line, Entry]]:
        for number, message in messages:
            line = Line(number)
            entries = self._mapping.entries(message, line)
            if not self._layouts and isinstance(first := entries[0], Rejected) and "give --key" in first.reason:
                raise FileError(f"{line}: {first.reason}")
            if self._unseen or self._carry or self._observe or any(map(self._has_new_layout, entries)):
                for item, entry in items_of(message, entries):
                    self._look_at(item, entry)
            for entry in entries:
                yield line, entry

    def _has_new_layout(self, entry: Entry) -> bool:
        return type(entry) is Reading and entry.layout not in self._layouts and len(self._layouts) < MAX_FEATURES

    def _look_at(self, item: Opened, entry: Entry) -> None:
        if self._observe and not self._observe(fields_of(item, entry, self._settings)):
            self._observe = None
        if self._unseen:
            sensor = item.find(self._settings.sensor) if self._settings.sensor else item.first(SENSOR_FIELDS)
            for name in [name for name in self._unseen if name == str(sensor) or item.find(name) is not None]:
                del self._unseen[name]
        if entry is None or isinstance(entry, Rejected):
            return
        if self._carry and (carried := item.find(self._carry)) is not None:
            entry.carried = str(carried)
        if self._has_new_layout(entry):
            self._layouts.add(entry.layout)
            self._has_times |= entry.ts is not None
            self._sensors |= dict.fromkeys(entry.layout.names or () if entry.is_piecemeal else ())
            for name, field in fields_of(item, entry, self._settings).items():
                if self._roles.get(name, "left out") == "left out" and len(self._roles) < MAX_FIELDS:
                    self._roles[name] = field.role

    @property
    def notes(self) -> list[str]:
        """Any message may bring a new field, so only the end shows what was used and which names were wrong."""
        by_role: dict[str, list[str]] = {"feature": list(self._sensors)}
        for name, role in self._roles.items():
            by_role.setdefault(role, []).append(name)
        features = by_role.pop("feature")
        unread = [] if self._has_times else [name for name in self._roles if TIME_NAME.fullmatch(name)]
        return [
            f"Read as {self._kind}.",
            *([f"Features ({len(features)}): {listed(features)}."] if features else []),
            *(f"{role.capitalize()}: {listed(names)}." for role, names in by_role.items()),
            *(f"Warning: {quoted(name)} was not read as a time; give --time-format." for name in unread[:1]),
            *(f"Warning: {option} {quoted(name)} matched no field." for name, option in self._unseen.items()),
        ]
