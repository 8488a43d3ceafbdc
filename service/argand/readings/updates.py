"""This module turns an update into readings.

An update is a list of sensors' values by name, which may have different times and belong to different machines.
"""

import math
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

from argand.readings.features import units_in, value_of
from argand.readings.labels import Labels
from argand.readings.reading import Entry, Reading, Report, layout_of


class SensorValue(NamedTuple):
    name: str
    value: Any
    ts: int | None = None
    machine: str | None = None


class Update(NamedTuple):
    """This is the common form into which Sparkplug, OPC UA and SenML messages are converted."""

    samples: list[SensorValue]
    beside: dict[str, Any]  # These fields may have the key, the time or the id.
    machine: str | None = None
    report: Report | None = None


def rounds_of(
    samples: Sequence[SensorValue], beside: dict[str, Any], outer: Labels, report: Report | None
) -> list[Entry]:
    """Group samples into rounds, and return a reading for each. The values in `beside` are added to every round.

    A machine's round ends when one of its sensors comes again. Where sensors repeat, it also ends after half of the
    shortest time between repeats.
    """
    longest_round_ms = math.inf
    if len({(each.machine, each.name) for each in samples}) < len(samples):  # A history may be grouped by sensor.
        samples = sorted(samples, key=lambda each: each.ts or 0)
        longest_round_ms = _shortest_repeat_ms(samples) / 2
    rounds: list[tuple[str | None, dict[str, Any], list[int]]] = []
    latest: dict[str | None, tuple[dict[str, Any], list[int]]] = {}
    for name, value, ts, machine in samples:
        values, times = latest.get(machine, ({}, []))
        is_later = bool(ts and times and ts - times[0] > longest_round_ms)
        if machine not in latest or is_later or (name in values and name not in beside):
            latest[machine] = (dict(beside), [])
            rounds.append((machine, *latest[machine]))
        latest[machine][0][name] = value
        latest[machine][1].extend(filter(None, [ts]))
    entries: list[Entry] = []
    for machine, values, times in rounds or [(None, beside, [])]:
        layout, cells = layout_of(len(values), tuple(values), False), array("d", map(value_of, values, values.values()))
        key, ts = outer.key if machine is None else machine, max(times, default=outer.ts)
        reading = Reading(layout, cells, outer.id, key, ts, outer.source, outer.carried, True, ends_round=True)
        reading.units, reading.report = units_in(values, values.values()), report
        entries.append(reading if values or report else None)
        if report and report.kind == "birth":  # Only the first round is the birth.
            report = Report("change", in_doubt=report.in_doubt)
    return entries


def _shortest_repeat_ms(samples: Sequence[SensorValue]) -> float:
    """Return the least time between two values of one sensor. The samples are in the order of their times."""
    shortest_ms, last_ms = math.inf, dict[tuple[str | None, str], int]()
    for name, _, ts, machine in samples:
        if ts is not None:
            shortest_ms = min(shortest_ms, ts - last_ms.get((machine, name), -math.inf) or math.inf)
            last_ms[machine, name] = ts
    return shortest_ms
