"""This module checks a plan against a sample of the data, for mistakes that no single record can show.

The main one is pooling, in which the rows of several machines or sensors would be read as one series.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations
from statistics import median
from typing import Any

from argand.readings.applying import Applier
from argand.readings.labels import Labels
from argand.readings.names import COMPANIONS, VALUES, normalised
from argand.readings.plan import Plan, Slot, key_or_sensor_advice, shell_quoted
from argand.readings.reading import Entry, Line, Reading, Rejected, Source, listed, quoted
from argand.readings.settings import ReadingSettings

MAX_SAMPLE_RECORDS = 2000
ENOUGH_RECORDS = 20  # Most checks need at least this many.
# Rows are pooled if more than this share repeat a time. Two pooled series repeat half, and resent rows fewer.
REPEATED_SHARE = 0.3
REPEATING_NAMES = 0.9  # A column with more distinct values than this share names each row, and not its machine.
JUMPING_STEPS = 5  # Sensors take turns if the step between rows is this many times the step within one sensor.
MAX_PAIRED = 6  # The first so many columns are also tried in pairs, as a key.
UNREAD_PER_READ = 4  # If more numbers than this go unread for each changing feature, nearly everything is lost.
_NUMBER_IN_JSON = re.compile(r'":\s*-?\d')
# A field that is left out for one of these reasons could name a machine or a sensor.
_NAMING = ("text", "an identifier", "metadata", "row names")
# A field that is left out for one of these reasons could hold measurements.
_UNREAD = ("text", "base64", "JSON in text, which --feature would read")


class PlanCheck:
    """It collects the first records, through the observer `add_fields`, and the entries that came of them."""

    def __init__(self, settings: ReadingSettings) -> None:
        self._settings = settings
        self.records: list[tuple[Plan, Sequence[Any]]] = []
        self._rejections: list[tuple[Source, Rejected]] = []
        self._has_readings = False

    def add_fields(self, plan: Plan, values: Sequence[Any]) -> bool:
        if plan.features and not plan.lists:
            self.records.append((plan, values))
        return len(self.records) < MAX_SAMPLE_RECORDS

    def add_entry(self, source: Source, entry: Entry) -> None:
        self._has_readings |= isinstance(entry, Reading)
        if isinstance(entry, Rejected) and len(self._rejections) < MAX_SAMPLE_RECORDS:
            self._rejections.append((source, entry))

    @staticmethod
    def unread_time(plan: Plan, values: Sequence[Any]) -> str:
        """Return the text of a record's time that needs a `--time-format`, or an empty text if it has none."""
        return " ".join(str(part).strip() for slot in plan.unread_time if (part := values[slot.place]) is not None)

    def unread_times(self) -> list[str]:
        return list(filter(None, (self.unread_time(plan, values) for plan, values in self.records)))

    def constant_time(self) -> str | None:
        """Return the name of a field that was guessed to be the time, if it never changes for any machine."""
        if len(self.records) < ENOUGH_RECORDS:
            return None
        seen: defaultdict[str, set[tuple[Any, ...]]] = defaultdict(set)
        for plan, values in self.records:
            if plan.is_time_a_guess and (slots := [*plan.time.values()] or plan.unread_time):
                seen[slots[0].name].add((_key_of(plan, values), *(str(values[slot.place]) for slot in slots)))
        is_constant = {
            name: len(own) == len({each[0] for each in own}) <= len(self.records) / 2 for name, own in seen.items()
        }
        return next(filter(is_constant.get, is_constant), None)

    def possible_keys(self) -> dict[str, list[str]]:
        """Return the values of each field that could name the machine, if the records have no key."""
        return {} if any(plan.key for plan, _ in self.records) else self._left_out(_NAMING)

    def doubt(self) -> str | None:
        """Return the first reason to think that the plan is wrong, with the option that settles it."""
        return next(
            (doubt for check in (self._all_refused, self._pooled, self._mostly_unread) for doubt in check()), None
        )

    def _all_refused(self) -> Iterator[str]:
        """Yield the first rejection if no record gave a reading, and every rejection names an option as its remedy."""
        if not self._has_readings and self._rejections and all(" --" in each.reason for _, each in self._rejections):
            yield f"{self._rejections[0][0]}: {self._rejections[0][1].reason}"

    def _pooled(self) -> Iterator[str]:
        """Look for several machines or sensors that would be read as one, and fields that tell them apart."""
        if not self.records:
            return
        series, plan = self._series_and_times(), self.records[0][0]
        named = {
            name: column
            for name, column in self._left_out(_NAMING).items()
            if 1 < len(set(column)) < REPEATING_NAMES * len(column)
            and not (plan.sensor and normalised(name) in COMPANIONS)
        }
        has_one_layout = all(each.layout == plan.layout for each, _ in self.records)
        if len(plan.features) == 1 and has_one_layout and not (plan.is_partial or self._settings.feature):
            yield from self._one_value_for_many(plan, named)
        repeats = len(series) - len(set(series))
        is_timed = all(time is not None for *_, time in series)
        if not (is_timed and len(series) >= ENOUGH_RECORDS and repeats > REPEATED_SHARE * len(series)):
            return
        columns = named | self._numbered(max(Counter(series).values()))
        for names in chain(combinations(columns, 1), combinations(list(columns)[:MAX_PAIRED], 2)):
            if len(series) - len(set(zip(series, *map(columns.__getitem__, names), strict=True))) < repeats / 10:
                own, cause = shell_quoted(names[0]), f"rows share their times, and {listed(names)}"
                if len(names) > 1:
                    yield f"{cause} together tell them apart: join those in one column and give it as --key"
                remedies = [f"--key {own} if it names the machine"]
                if not plan.sensor:
                    remedies.append(f"--sensor {own} and --value if it names the sensor")
                yield f"{cause} tells them apart: give {', '.join(remedies)}, or --ignore {own} to pool them"

    def _one_value_for_many(self, plan: Plan, named: dict[str, list[str]]) -> Iterator[str]:
        """In records with one number, look for a text field that says which sensor or machine the number belongs to."""
        value = plan.features[0].name
        numbers = [values[each.features[0].place] for each, values in self.records]
        for name, column in named.items():
            own_steps, steps = _median_step(column, numbers), _median_step([""] * len(column), numbers)
            takes_turns = len(column) >= ENOUGH_RECORDS and steps > JUMPING_STEPS * own_steps
            is_unnamed = normalised(value) in VALUES and not plan.key and normalised(name) not in COMPANIONS
            if (takes_turns or is_unnamed) and len(set(column)) <= len(column) / 2:
                advice = f"{key_or_sensor_advice(name)} with --value {shell_quoted(value)}"
                yield f"{advice}, or else --ignore {shell_quoted(name)}"

    def _numbered(self, most: int) -> dict[str, list[str]]:
        """Return the values of each feature that could be a machine's number: it has at most `most` whole numbers."""
        columns = self._columns(lambda slot: slot.role == "feature" and slot.kind == "number")
        distinct = {name: set(column) for name, column in columns.items()}
        is_whole = {name: all(each.removesuffix(".0").isdigit() for each in own) for name, own in distinct.items()}
        return {name: columns[name] for name, own in distinct.items() if 1 < len(own) <= most and is_whole[name]}

    def _mostly_unread(self) -> Iterator[str]:
        """Look for measurements in a form that is not read, beside a few flags or constants that are."""
        if self._settings.feature or len(self.records) < ENOUGH_RECORDS or self.records[0][0].is_partial:
            return
        features: defaultdict[str, set[str]] = defaultdict(set)
        for plan, values in self.records:
            for slot in plan.features:
                if len(features[slot.name]) <= 2:
                    features[slot.name].add(str(values[slot.place]))
        texts = self._left_out(_UNREAD)
        unread = [name for name, column in texts.items() if _hold_measurements(column)]
        count = sum(max(len(_NUMBER_IN_JSON.findall(texts[name][0])), 1) for name in unread)
        if count > UNREAD_PER_READ * sum(len(values) > 2 for values in features.values()):
            example = quoted(texts[unread[0]][0])
            yield (
                f"only {listed(features)} can be read, and not the changing values in {listed(unread)}, such as "
                f"{example}: write those as numbers, or give --feature to go on without them"
            )

    def _series_and_times(self) -> list[tuple[Any, ...]]:
        """Return each record's key, its sensor or layout, and its time."""
        applier, found = Applier(self._settings), list[tuple[Any, ...]]()
        for plan, values in self.records:
            try:
                own = applier.labels(plan, values, Labels(Line(0)))
                key, time = own.key, own.ts if own.ts is not None else (self.unread_time(plan, values) or None)
            except Rejected:
                key, time = None, len(found)
            found.append((key, str(values[plan.sensor.place]) if plan.sensor else plan.layout, time))
        return found

    def _left_out(self, reasons: tuple[str, ...]) -> dict[str, list[str]]:
        """Return the values, in every record, of each field that is left out for one of these reasons or is the id."""
        return self._columns(lambda slot: slot.reason in reasons or (slot.role == "id" and reasons is _NAMING))

    def _columns(self, is_wanted: Callable[[Slot], bool]) -> dict[str, list[str]]:
        columns: defaultdict[str, list[str]] = defaultdict(lambda: [""] * len(self.records))
        for row, (plan, values) in enumerate(self.records):
            for slot in plan.slots:
                if is_wanted(slot):
                    columns[slot.name][row] = _text(slot, values)
        return columns


def _median_step(series: list[str], numbers: list[Any]) -> float:
    """Return how far a number usually is from the one before it in its series."""
    last, steps = dict[str, float](), []
    for name, number in zip(series, numbers, strict=True):
        if type(number) in (int, float) and abs(number) < 1e300:
            if name in last:
                steps.append(abs(number - last[name]))
            last[name] = number
    return float(median(steps or [0.0]))


def _text(slot: Slot, values: Sequence[Any]) -> str:
    return "" if (value := values[slot.place]) is None else str(value)


def _key_of(plan: Plan, values: Sequence[Any]) -> tuple[str, ...]:
    return tuple(_text(slot, values) for _, slot in plan.key)


def _hold_measurements(column: list[str]) -> bool:
    """Say whether most of the texts are distinct, and have digits or look like base64."""
    return len({text for text in column if re.search(r"\d|=$", text)}) * 2 > len(column)
