"""This module turns the columns that the models learn back into the user's sensors.

A level has one column. A running total has one too, which holds its rate. An angle has two: its cosine and its sine.
"""

import math

import numpy as np
from numpy.typing import NDArray

from argand.model.novelty.verdicts import Finding, MachineSnapshot

LEVEL, TOTAL, ANGLE = range(3)
TYPE_NAMES = ("level", "total", "angle")
TYPE_TEXTS = (  # In a notice, each of these texts and of the next two follows a sensor's name.
    "is a level, and is learned by its value",
    "is a running total, and is learned by its rise in an hour (with no times, in a reading); --level overrules that",
    "is an angle, and wraps; --level overrules that",
)
IS_IN_RADIANS = "wraps at 2π, so it is in radians"
MAY_BE_TOTAL = "only rises, and is still watched as a level; if it is a running total, name it with --total"

Values = NDArray[np.float64]


class Columns:
    def __init__(self, sensors: NDArray[np.void]) -> None:
        """Lay out the columns of `sensors`, which are records with a `type`, and an angle's `turn` and `is_signed`.

        Only `is_signed` may change afterwards.
        """
        self._sensors = sensors
        self.types: list[int] = sensors["type"].tolist()
        self.turns: list[float] = np.where(sensors["type"] == ANGLE, sensors["turn"], 0.0).tolist()
        self.are_levels = not any(self.types)
        self._is_angle = sensors["type"] == ANGLE
        self.sensor_of = np.repeat(np.arange(len(sensors)), 1 + self._is_angle)
        self._firsts = np.searchsorted(self.sensor_of, np.arange(len(sensors)))
        self._lasts = self._firsts + self._is_angle
        self.partners = np.zeros(len(self), np.int8)  # This is the offset from an angle's column to its other one.
        self.partners[self._firsts[self._is_angle]], self.partners[self._lasts[self._is_angle]] = 1, -1

    def __len__(self) -> int:
        return len(self.sensor_of)

    def origins_in(self, old: "Columns", origins: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return each column's index among the `old` ones, or −1 if it is new. `origins` is the same for sensors."""
        is_kept = (
            (origins >= 0) & (np.array(old.types)[origins] == self.types) & (np.array(old.turns)[origins] == self.turns)
        )
        return np.where(is_kept[self.sensor_of], old._firsts[origins][self.sensor_of] + (self.partners < 0), -1)

    def names(self, sensors: list[str]) -> list[str]:
        """Return a name for each column, given the sensors' names."""
        parts = {0: "", 1: " cosine", -1: " sine"}
        described = zip(self.sensor_of.tolist(), self.partners.tolist(), strict=True)
        return [f"{sensors[j]}: {TYPE_NAMES[self.types[j]]}{parts[partner]}" for j, partner in described]

    def values(self, columns: Values) -> Values:
        values = columns[self._firsts]
        for j in np.flatnonzero(self._is_angle).tolist():
            values[j] = self._angle(j, values[j], columns[self._lasts[j]])
        return values

    def tables(self, rows: Values, columns: Values, usual: Values) -> tuple[Values, Values]:
        """Return the values and the usual values, by reading and sensor.

        A total is given as its rate, and a usual angle lies within half a turn of its value.
        """
        if self.are_levels:
            return rows, usual
        values = np.where(self._sensors["type"] == TOTAL, columns[:, self._firsts], rows)
        expected, angles = usual[:, self._firsts], self._is_angle
        turn = self._sensors["turn"][angles]
        away = np.arctan2(usual[:, self._lasts[angles]], expected[:, angles]) * turn / (2 * math.pi) - rows[:, angles]
        expected[:, angles] = rows[:, angles] + (away + turn / 2) % turn - turn / 2
        return np.ascontiguousarray(values), np.ascontiguousarray(expected)

    def spreads(self, spreads: Values) -> Values:
        """Return each sensor's standard deviation, given those of the columns.

        An angle's is the circular one, √(−2 ln R), where 1 − R² is the summed variance of its columns.
        """
        variances = np.minimum(spreads[self._firsts] ** 2 + spreads[self._lasts] ** 2, 1 - math.exp(-(math.pi**2)))
        circular = np.sqrt(-np.log1p(-variances)) * self._sensors["turn"] / (2 * math.pi)
        return np.where(self._is_angle, circular, spreads[self._firsts])

    def largest(self, columns: Values) -> Values:
        """Return for each sensor the value of its column, or of the larger in size of an angle's two."""
        firsts, lasts = columns[self._firsts], columns[self._lasts]
        return np.where(abs(lasts) > abs(firsts), lasts, firsts)

    def contrasts(self, centres: Values, contrasts: Values) -> Values:
        """Return each sensor's largest contrast. An angle's is positive if it lies further round than the other."""
        turning = centres[self._firsts] * contrasts[self._lasts] - centres[self._lasts] * contrasts[self._firsts]
        largest = self.largest(contrasts)
        return np.where(self._is_angle, np.copysign(largest, turning), largest)

    def snapshot(self, machine: MachineSnapshot) -> MachineSnapshot:
        return machine._replace(
            values=self.values(machine.values),
            usual=self.values(machine.usual),
            strangeness=self.largest(machine.strangeness),
            blamed=np.unique(self.sensor_of[machine.blamed]).tolist(),
        )

    def findings(self, findings: list[Finding]) -> list[Finding]:
        """Turn the detector's findings about columns into one for each sensor."""
        by_sensor: dict[int, Finding] = {}
        for each in findings:
            j, numbers = int(self.sensor_of[each.sensor]), [each.value, each.expected, each.peak, each.usual]
            if each.partner:
                order = int(self.partners[each.sensor])
                numbers = [self._angle(j, *pair[::order]) for pair in zip(numbers, each.partner, strict=True)]
            value, expected, peak, usual = numbers
            by_sensor.setdefault(j, Finding(j, value, expected, peak, usual, each.symptom, each.is_news))
        return list(by_sensor.values())

    def _angle(self, sensor: int, cosine: float, sine: float) -> float:
        turn = float(self._sensors["turn"][sensor])
        angle = round(math.atan2(sine, cosine) * turn / (2 * math.pi), 9)
        return angle if self._sensors["is_signed"][sensor] else angle % turn
