"""This module simulates centrifugal pumps, for the demo and for `argand feed`. No real machine is behind them."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from argand.readings.reading import Layout, Line, Reading

SENSORS = ("vibration_mm_s", "bearing_temp_c", "pressure_pa", "flow_m3_h", "current_a", "speed_rpm")
RELATIVE_NOISE = np.array([0.05, 0.008, 0.015, 0.02, 0.015, 0.003])
MEAN_READINGS_IN_MODE = 60
FAULTY_PUMP, WORN_PUMP, SILENT_PUMP = 3, 5, 7  # Pumps are numbered from 1.
FLOW = SENSORS.index("flow_m3_h")
# This is added to the sensors once the fault has fully developed.
BEARING_FAULT = np.array([4.5, 6.0, 0.0, 0.0, 0.0, 0.0])
READINGS_TO_DEVELOP = 300


class Mode(NamedTuple):
    """An operating mode is a share of full speed, and how far the discharge valve is open."""

    speed: float
    valve: float

    def sensors(self) -> np.ndarray:
        """Apply the affinity laws: flow goes with speed, head with its square, power with its cube."""
        power = self.speed**3 * (0.45 + 0.55 * self.valve)
        vibration = 0.5 + 2.2 * self.speed + 2.0 * self.speed * (1 - self.valve) ** 2
        pressure = 101_000 + 520_000 * self.speed**2 * (1.25 - 0.45 * self.valve**2)
        flow = 120 * self.speed * self.valve
        return np.array([vibration, 35 + 34 * power, pressure, flow, 6 + 46 * power, 2950 * self.speed])


MODES = {
    "idling": Mode(speed=0.3, valve=0.6),
    "part load": Mode(speed=0.65, valve=1.0),
    "full load": Mode(speed=1.0, valve=1.0),
    "throttled": Mode(speed=0.95, valve=0.35),
}


def simulate_pumps(
    pumps: int = 8,
    seed: int = 0,
    fault_from: int | None = None,
    worn_from: int | None = None,
    silent_from: int | None = None,
) -> Iterator[Reading]:
    """Yield readings without end, from each pump in turn. Each pump switches between the modes at random.

    After `fault_from` readings of the stream, pump 3 develops a bearing fault: its vibration and bearing temperature
    rise over 300 of its own readings, and stay high. After `worn_from`, pump 5 runs at full load and gives only the
    flow of part load, so no sensor leaves its usual range. After `silent_from`, pump 7's readings are left out, though
    they still count towards `fault_from` and `worn_from`.
    """
    random = np.random.default_rng(seed)
    layout = Layout.shared(len(SENSORS), SENSORS, False)
    typical = np.array([mode.sensors() for mode in MODES.values()])
    worn = MODES["full load"].sensors()
    worn[FLOW] = MODES["part load"].sensors()[FLOW]
    build = 1 + RELATIVE_NOISE * random.normal(0, 0.5, (pumps, len(SENSORS)))  # No two pumps are built quite alike.
    modes = np.arange(pumps) % len(MODES)
    count = faulty_readings = 0

    def has_begun(start: int | None, pump: int) -> bool:
        return start is not None and pumps >= pump and count + pump > start

    while True:
        switching = random.random(pumps) < 1 / MEAN_READINGS_IN_MODE
        modes = np.where(switching, random.integers(len(MODES), size=pumps), modes)
        levels = typical[modes]
        if has_begun(worn_from, WORN_PUMP):
            levels[WORN_PUMP - 1] = worn
        rows = levels * build * (1 + RELATIVE_NOISE * random.normal(size=build.shape))
        if has_begun(fault_from, FAULTY_PUMP):
            faulty_readings += 1
            rows[FAULTY_PUMP - 1] += BEARING_FAULT * min(faulty_readings / READINGS_TO_DEVELOP, 1.0)
        silent = SILENT_PUMP if has_begun(silent_from, SILENT_PUMP) else None
        for pump, row in enumerate(rows.round(3).tolist(), start=1):
            count += 1
            if pump != silent:
                yield Reading(layout, array("d", row), None, f"simulated-pump-{pump}", None, Line(count))
