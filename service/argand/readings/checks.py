"""This module checks a plan against a sample of the data, for the faults that no single record can show."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from argand.readings.applying import Applier, Labels
from argand.readings.names import COMPANIONS, VALUES, bare
from argand.readings.plan import Plan, Slot, argument, either_or
from argand.readings.reading import Entry, Line, Reading, Rejected, Source, listed, quoted
from argand.readings.settings import ReadingSettings

MAX_RECORDS = 2000
ENOUGH_RECORDS = 20
REPEATED_SHARE = 0.3  # Two series that are pooled repeat half of their times. Rows that were sent twice repeat fewer.
UNREAD_PER_READ = 4  # With more fields of changing figures than this for each feature, nearly everything is lost.
_NAMING = ("text", "an identifier", "metadata")
_UNREAD = ("text", "base64", "JSON in text, which --feature would read")


class Sample:
    """It is shown the first records, as an observer of a mapping, and then what came of them."""

    def __init__(self, settings: ReadingSettings) -> None:
        self._settings = settings
        self.records: list[tuple[Plan, Sequence[Any]]] = []
        self._rejections: list[tuple[Source, Rejected]] = []
        self._has_readings = False

    def add_fields(self, plan: Plan, values: Sequence[Any]) -> bool:
        if plan.features and not plan.lists:
            self.records.append((plan, values))
        return len(self.records) < MAX_RECORDS

    def add_entry(self, source: Source, entry: Entry) -> None:
        self._has_readings |= isinstance(entry, Reading)
        if isinstance(entry, Rejected) and len(self._rejections) < MAX_RECORDS:
            self._rejections.append((source, entry))

    @staticmethod
    def unread_time(plan: Plan, values: Sequence[Any]) -> str:
        return " ".join(str(part).strip() for slot in plan.unread_time if (part := values[slot.place]) is not None)

    def unread_times(self) -> list[str]:
        return list(filter(None, (self.unread_time(plan, values) for plan, values in self.records)))

    def constant_time(self) -> str | None:
        """Return a field that only its value suggests as the time, if it is the same in all of a machine's records."""
        seen: defaultdict[str, set[tuple[Any, ...]]] = defaultdict(set)
        for plan, values in self.records if len(self.records) >= ENOUGH_RECORDS else ():
            if plan.is_time_a_guess and (slots := [*plan.time.values()] or plan.unread_time):
                seen[slots[0].name].add((_key_of(plan, values), *(str(values[slot.place]) for slot in slots)))
        is_constant = {
            name: len(own) == len({each[0] for each in own}) <= len(self.records) / 2 for name, own in seen.items()
        }
        return next(filter(is_constant.get, is_constant), None)

    def doubt(self) -> str | None:
        """Return the first reason to think that the plan is wrong, with the option that settles it."""
        return next(
            (doubt for check in (self._all_refused, self._pooled, self._mostly_unread) for doubt in check()), None
        )

    def _all_refused(self) -> Iterator[str]:
        if not self._has_readings and self._rejections and all(" --" in each.reason for _, each in self._rejections):
            yield f"{self._rejections[0][0]}: {self._rejections[0][1].reason}"

    def _pooled(self) -> Iterator[str]:
        """Look for several machines or sensors that would be read as one, and a field that tells them apart."""
        if not self.records:
            return
        series, plan = self._series_and_times(), self.records[0][0]
        repeats = len(series) - len(set(series))
        is_timed = all(time is not None for *_, time in series)
        is_one_value = len(plan.features) == 1 and bare(plan.features[0].name) in VALUES
        is_unnamed = is_one_value and not (plan.key or plan.sensor or self._settings.feature)
        for name, column in self._left_out(_NAMING).items():
            if bare(name) in COMPANIONS or not 1 < len(set(column)) <= len(column) / 2:
                continue
            if is_unnamed:
                yield either_or(name)
            is_repeating = is_timed and len(series) >= ENOUGH_RECORDS and repeats > REPEATED_SHARE * len(series)
            if is_repeating and len(column) - len(set(zip(series, column, strict=True))) < repeats / 10:
                own = argument(name)
                remedies = [f"--key {own} if it names the machine"]
                remedies += [] if plan.sensor else [f"--sensor {own} and --value if it names the sensor"]
                cause = f"rows share their times, and {quoted(name)} tells them apart"
                yield f"{cause}: give {', '.join(remedies)}, or --ignore {own} to pool them"

    def _mostly_unread(self) -> Iterator[str]:
        """Look for measurements in a form that is not read, beside a few flags or constants that are."""
        if self._settings.feature or len(self.records) < ENOUGH_RECORDS or self.records[0][0].is_piecemeal:
            return
        features: defaultdict[str, set[str]] = defaultdict(set)
        for plan, values in self.records:
            for slot in plan.features:
                if len(features[slot.name]) <= 2:
                    features[slot.name].add(str(values[slot.place]))
        unread = [name for name, column in self._left_out(_UNREAD).items() if _are_figures(column)]
        if len(unread) > UNREAD_PER_READ * sum(len(values) > 2 for values in features.values()):
            example = quoted(self._left_out(_UNREAD)[unread[0]][0])
            yield (
                f"only {listed(features)} can be read, and not the changing values in {listed(unread)}, such as "
                f"{example}: write those as numbers, or give --feature to go on without them"
            )

    def _series_and_times(self) -> list[tuple[Any, ...]]:
        applier, found = Applier(self._settings), list[tuple[Any, ...]]()
        for plan, values in self.records:
            try:
                own = applier.labels(plan, values, Labels(Line(0)))
                key, time = own.key, own.ts
            except Rejected:
                key, time = None, len(found)
            found.append((key, str(values[plan.sensor.place]) if plan.sensor else plan.layout, time))
        return found

    def _left_out(self, reasons: tuple[str, ...]) -> dict[str, list[str]]:
        """Return the values, in every record, of each field that is left out for one of these reasons or is the id."""
        columns: defaultdict[str, list[str]] = defaultdict(lambda: [""] * len(self.records))
        for row, (plan, values) in enumerate(self.records):
            for slot in plan.slots:
                if slot.reason in reasons or (slot.role == "id" and reasons is _NAMING):
                    columns[slot.name][row] = _text(slot, values)
        return columns


def _text(slot: Slot, values: Sequence[Any]) -> str:
    return "" if (value := values[slot.place]) is None else str(value)


def _key_of(plan: Plan, values: Sequence[Any]) -> tuple[str, ...]:
    return tuple(_text(slot, values) for _, slot in plan.key)


def _are_figures(column: list[str]) -> bool:
    return len({text for text in column if re.search(r"\d|=$", text)}) * 2 > len(column)
