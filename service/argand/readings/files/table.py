"""This module reads a table's rows by the plan that a message with its columns would get."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from argand.readings.applying import Observer
from argand.readings.columns import LabelColumns, Readings, apply_distinct, as_objects
from argand.readings.fields import Field, Kind, kind_of_text, time_probe
from argand.readings.files.dates import compact_format
from argand.readings.files.errors import FileError
from argand.readings.files.head import Head
from argand.readings.files.notes import field_notes, options_given
from argand.readings.files.numbers import NumberReader, is_number, is_unknown, values_by_mark
from argand.readings.files.regular_lines import RegularLines
from argand.readings.files.settings import FileSettings
from argand.readings.formats.envelopes import FLAT
from argand.readings.labels import Labels
from argand.readings.mapping import FieldMapping
from argand.readings.plan import Plan, decide
from argand.readings.reading import Entry, Rejected, Source, listed, quoted

SURE_AFTER_ROWS = 10  # If the columns were judged by fewer rows, those of text are watched for numbers.


class Table(FieldMapping):
    """This mapping's messages are rows of cells. Each column's kind is judged once, by the first rows."""

    def __init__(
        self, head: Head, carry: str | None, notes: list[str], settings: FileSettings, observe: Observer | None = None
    ) -> None:
        self._names, self._notes = _distinct(head.names), notes
        columns = [
            [row[at].strip() for _, row in head.sample if not is_unknown(row[at])] for at in range(len(head.names))
        ]
        unused = {
            name: "empty"
            for name, own, cells in zip(self._names, head.names, columns, strict=True)
            if not (own or cells)
        }
        if head.names[0].startswith("Unnamed: ") or not head.names[0]:
            unused[self._names[0]] = "row names"
        super().__init__(settings, carry, unused if any(head.names) else {}, observe and self._as_numbers(observe))
        fields = [Field((name,), _kind(name, columns[at], settings), at) for at, name in enumerate(self._names)]
        self._plan = plan = decide(fields, FLAT, settings, carry, unused if any(head.names) else {})
        self._check(carry)
        self._numbers = NumberReader(settings.decimal, head.separator)
        self._numbers.infer_mark((line, row[slot.place]) for line, row in head.sample for slot in plan.features)
        self._tidiers = {
            slot.place: _as_word if slot.role in ("time", "quality") else _as_label
            for slot in plan.slots
            if slot.role in ("key", "id", "sensor", "time", "quality") or slot is plan.carried
        }
        self._perhaps_numeric = [
            slot for slot in plan.slots if slot.reason == "text" and len(head.sample) < SURE_AFTER_ROWS
        ]

    def entries(self, message: Any, source: Source, key: str | None = None, ts: int | None = None) -> list[Entry]:
        plan, cells = self._plan, message
        if plan.packed or type(cells) is not list:
            return super().entries(dict(zip(self._names, cells, strict=True)) if type(cells) is list else cells, source)
        values = cells.copy() if self._tidiers else cells
        for place, tidy in self._tidiers.items():
            values[place] = tidy(cells[place])
        if self._perhaps_numeric:
            self._warn_of_numbers(cells, source)
        try:
            own = plan.pick(cells)
            features: Sequence[Any] = self._numbers.read_plain(own) or [
                self._numbers.read(s.name, cells[s.place]) for s in plan.features
            ]
            return [self.applier.reading(plan, values, Labels(source), features)]
        except Rejected as rejected:
            return [rejected.detached()]

    def entries_of_many(self, messages: Sequence[Any], outer: LabelColumns) -> Readings | list[list[Entry]]:
        fallback = set[int]()
        readings = self._read_columns(messages, outer, fallback) if isinstance(messages, RegularLines) else None
        if readings is None:
            return list(map(self.entries, messages, outer.source))
        if not fallback:
            return readings
        return [
            self.entries(messages[row], each.source) if row in fallback else [each] for row, each in enumerate(readings)
        ]

    def _read_columns(self, lines: RegularLines, outer: LabelColumns, fallback: set[int]) -> Readings | None:
        plan, numbers_at = self._plan, [slot.place for slot in self._plan.features]
        if self._perhaps_numeric or not (
            self.applier.suits_columns(plan) and self._tidiers.keys().isdisjoint(numbers_at)
        ):
            return None
        if (found := lines.columns(numbers_at, list(self._tidiers), self._numbers.decimal)) is None:
            return None
        found |= {at: apply_distinct(tidy, fallback, as_objects(found[at])) for at, tidy in self._tidiers.items()}
        columns = [found.get(place, ()) for place in range(len(self._names))]
        return self.applier.readings(plan, columns, plan.pick(columns), outer, fallback)

    def _check(self, carry: str | None) -> None:
        """Raise `FileError` if an option matches no column, or the plan cannot read any row."""
        plan, settings, columns = self._plan, self.settings, f"the columns are {listed(self._names)}"
        given = options_given(settings, carry)
        if plan.sensor and not plan.features:
            given[settings.value] = "--value"
        for name, option in given.items():
            may_name_sensor = (plan.sensor or plan.packed) and option in ("--feature", "--ignore")
            if name not in plan.matched and not may_name_sensor and not (plan.packed and option != "--sensor"):
                raise FileError(f"{option} {quoted(name)} matches no column; {columns}")
        if plan.problem:
            raise FileError(plan.problem.reason)
        if not (plan.features or plan.packed):
            self.applier.note(plan)
            notes = field_notes(self.applier, settings, carry)
            raise FileError(" ".join([f"none of the columns is a feature: {listed(self._names)}.", *notes]))

    def _as_numbers(self, observe: Observer) -> Observer:
        """Wrap an observer, so that it is shown numbers and nulls in place of the text of cells."""

        def typed(cell: Any, is_label: bool) -> Any:
            if cell is None or type(cell) is not str or is_label:
                return cell
            return (
                None if is_unknown(cell) else values_by_mark(cell).get(self._numbers.decimal or "point", cell.strip())
            )

        def show(plan: Plan, cells: Sequence[Any]) -> bool:
            # A wide table has millions of cells in its sample, and nearly all are plain numbers.
            plain = plan is self._plan and self._numbers.read_plain(plan.pick(cells))
            numbers = {slot.place: value for slot, value in zip(plan.features, plain or (), strict=False)}
            is_label = [
                slot.role in ("key", "id") or slot.kind not in ("number", "empty", "part") or slot in plan.unread_time
                for slot in plan.slots
            ]
            return observe(
                plan,
                [
                    numbers[place] if place in numbers and not own else typed(cell, own and bool(cell))
                    for place, (cell, own) in enumerate(zip(cells, is_label, strict=False))
                ],
            )

        return show

    def _warn_of_numbers(self, cells: list[str], source: Source) -> None:
        """Warn of a number in a column that was left out as text. A pipe's columns may be judged by very few rows."""
        for slot in [slot for slot in self._perhaps_numeric if is_number(cells[slot.place])]:
            self._perhaps_numeric.remove(slot)
            if not any(quoted(slot.name) in note for note in self._notes):
                self._notes.append(f"Warning: {quoted(slot.name)} was left out as text, but has a number on {source}.")


def _as_label(cell: str) -> str | None:
    return cell.strip() or None


def _as_word(cell: str) -> str | None:
    return None if is_unknown(cell) else cell.strip()


def _distinct(given: list[str]) -> list[str]:
    """Return a distinct name for each column. An unnamed one is like `column_3`, and a second `temp` is `temp_2`."""
    names: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for place, own in enumerate(given, 1):
        name = stem = own or f"column_{place}"
        while name in names:
            copies[stem] += 1
            name = f"{stem}_{copies[stem] + 1}"
        names[name] = None
    return list(names)


def _kind(name: str, cells: list[str], settings: FileSettings) -> Kind:
    """Return the kind of most of a column's cells. A repeated fault code does not outvote varied numbers."""
    if not cells:
        return "empty"
    numbers, texts = list[str](), list[str]()
    for cell in cells:
        (numbers if is_number(cell) else texts).append(cell)
    if len(numbers) >= len(texts) or len(set(numbers)) > len(set(texts)):
        if settings.time_format != "epoch" and (compact := compact_format(cells)):
            return "unread date" if settings.time_format != compact else "day" if "%H" not in compact else "time"
        if not (probe := time_probe((name,), "number", settings.time_format)):
            return "number"
        votes = Counter(map(probe, numbers))
    else:
        votes = Counter(kind_of_text(cell, settings.time_format) for cell in texts)
        if votes["time"]:  # Some programs write midnight as a date alone.
            votes["time"] += votes.pop("day", 0)
    return votes.most_common(1)[0][0]
