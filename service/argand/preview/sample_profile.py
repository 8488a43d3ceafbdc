"""A profile records what a sample of messages holds, and whether each would be mapped or rejected."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from argand.engine.layout import sensor_names
from argand.preview.dry_run import DryRun
from argand.preview.feature_warnings import MIN_ROWS_TO_JUDGE, feature_warning
from argand.preview.rhythm import period_of
from argand.readings.fields import MAX_FIELDS
from argand.readings.formats.debezium import may_be_decimal
from argand.readings.names import COMPANIONS, normalised
from argand.readings.plan import Plan, Role
from argand.readings.reading import Entry, Offset, Reading, Rejected, Source
from argand.readings.values import number_in

SAMPLE_ROWS = 1000  # This is the default size of a sample.
MAX_TEXTS = 1000  # This many distinct texts are counted for each field.
MAX_RUN_LENGTH = 1000  # A run is one machine's values of one feature, in order. It keeps this many.
MAX_DECIMAL_LENGTH = 12  # Longer base64 text is not taken for a decimal from Debezium.
LIST_PREFIX = "features["  # The items of an unnamed list of features have names that begin with this.
TYPES = {bool: "boolean", int: "number", float: "number", str: "text", datetime: "time"}


@dataclass
class FieldSummary:
    """This sums up the values that one field has had."""

    role: Role = "left out"
    types: Counter[str] = field(default_factory=Counter)  # This counts the known values by type.
    low: float = math.inf
    high: float = -math.inf
    texts: Counter[str] = field(default_factory=Counter)
    latest: Any = None
    changes: int = 0  # This counts the values that differed from the one before.

    def add(self, value: Any, role: Role) -> None:
        if self.role == "left out":
            self.role = role
        if value is None:
            return
        self.latest, self.changes = value, self.changes + (value != self.latest)
        kind = TYPES.get(type(value), "other")
        if kind == "text" and role in ("feature", "value") and (number := number_in(value)) is not None:
            kind, value = "number as text", number
        self.types[kind] += 1
        if kind in ("number", "number as text", "boolean"):
            if not self.low <= value <= self.high:
                with suppress(OverflowError):
                    self.low, self.high = min(self.low, float(value)), max(self.high, float(value))
        elif len(self.texts) < MAX_TEXTS or str(value) in self.texts:
            self.texts[str(value)] += 1


class SampleProfile:
    def __init__(self, max_age_s: float, rows: float = math.inf) -> None:
        self._rows, self._described = rows, 0
        self.taken = 0
        self.fields: defaultdict[str, FieldSummary] = defaultdict(FieldSummary)
        # This is filled only where each message has one sensor.
        self.sensors: defaultdict[str, FieldSummary] = defaultdict(FieldSummary)
        self.keys: Counter[str | None] = Counter()
        self.times: list[int] = []
        self.mapped = self.skipped = 0
        self.rejections: defaultdict[str, list[tuple[Source, Rejected]]] = defaultdict(list)  # These are by kind.
        self._dry_run = DryRun(max_age_s)
        # A counter rises only within one machine, and order holds only within one partition.
        self._runs: defaultdict[str, defaultdict[object, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add_fields(self, plan: Plan, values: Sequence[Any]) -> bool:
        """Record the raw fields of one message, and return whether the sample wants more messages."""
        for slot in plan.slots:
            value = values[slot.place]
            if slot.kind == "list":
                continue
            is_vector = slot.kind == "vector" and type(value) is list
            named = [(str(at), each) for at, each in enumerate(value)] if is_vector else [(slot.name, value)]
            for name, each in named:
                if name in self.fields or len(self.fields) < MAX_FIELDS:
                    self.fields[name].add(each, slot.role)
        self._described += 1
        return self._described < self._rows

    def add_entry(self, source: Source, entry: Entry) -> None:
        """Record what one message was read as, and what an engine would do with that."""
        self.taken += 1
        if isinstance(entry, Reading):
            self._add_reading(entry)
        outcome = self._dry_run.outcome(entry)
        if isinstance(outcome, Rejected):
            self.rejections[outcome.kind].append((source, outcome))
        self.mapped += isinstance(outcome, Reading)
        self.skipped += outcome is None

    def feature_warnings(self) -> dict[str, str]:
        """Return the features that do not look like measurements on any machine, each with the reason."""
        last, found = next(reversed(self.fields), None), {}
        for name, runs in self._named_runs().items():
            long_runs = [run for run in runs.values() if len(run) >= MIN_ROWS_TO_JUDGE] or [[]]
            verdicts = {feature_warning(name, run, is_last=name == last) for run in long_runs}
            if len(verdicts) == 1 and (why := verdicts.pop()):
                found[name] = why
        return found

    def periods(self) -> dict[str, int]:
        """Return the features that oscillate in their longest run, each with its period in readings."""
        found = {name: period_of(max(runs.values(), key=len)) for name, runs in self._runs.items()}
        return {name: period for name, period in found.items() if period}

    def unused_features(self) -> list[str]:
        """Return the features that came too seldom to join any map."""
        used = self._dry_run.features()
        return [name for name in self._named_runs() if name not in used] if self.mapped else []

    def possible_decimals(self) -> list[str]:
        """Return the fields that are left out as text, but may be a database's decimals in base64.

        LoRaWAN's raw payloads are base64 too, so their usual names are skipped.
        """
        return [
            name
            for name, summary in self.fields.items()
            if summary.role == "left out" and name.rpartition(".")[2] not in ("data", "frm_payload")
            if sum(len(text) <= MAX_DECIMAL_LENGTH and may_be_decimal(text) for text in summary.texts) * 2
            > len(summary.texts)
        ]

    def possible_keys(self) -> list[str]:
        """If no reading has a key, return the text fields that most readings have and whose values repeat."""
        if set(self.keys) != {None}:
            return []
        return [
            name
            for name, summary in self.fields.items()
            if summary.role == "left out" and summary.types["text"] * 2 > self.keys[None]
            if normalised(name) not in COMPANIONS
            if 1 < len(summary.texts) <= min(summary.types["text"] / 3, MAX_TEXTS - 1)
        ]

    def likely_key(self) -> str | None:
        """Return the one possible key whose value changes often, if there is just one and the readings have times.

        Machines take turns to report, whereas a field that holds a state would keep its value for long.
        """
        names = [name for name in self.possible_keys() if self.fields[name].changes * 3 > self.keys[None]]
        return names[0] if self.times and len(names) == 1 else None

    def _named_runs(self) -> dict[str, defaultdict[object, list[float]]]:
        """Return the runs of named features. --ignore cannot drop an item of a list, so those get no warnings."""
        return {name: runs for name, runs in self._runs.items() if not name.startswith(LIST_PREFIX)}

    def _add_reading(self, reading: Reading) -> None:
        self.keys[reading.key] += 1
        if reading.ts is not None:
            self.times.append(reading.ts)
        machine = reading.key, reading.source.partition if isinstance(reading.source, Offset) else None
        reals = reading.values[::2] if reading.layout.is_complex else reading.values
        for name, value in zip(sensor_names(replace(reading.layout, is_complex=False)), reals, strict=True):
            if reading.is_partial:
                self.sensors[name].add(None if math.isnan(value) else value, "feature")
            if not math.isnan(value) and len(run := self._runs[name][machine]) < MAX_RUN_LENGTH:
                run.append(value)
