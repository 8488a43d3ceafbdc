from itertools import islice

import numpy as np
import pytest

from argand.cli.demo import DemoSettings
from argand.engine.engine import Engine
from argand.model.settings import ModelSettings
from argand.readings.pumps import FLOW, simulate_pumps
from tests.support import run_argand


def opened_incidents(seconds):
    """Return the opening alerts by pump, from the demo's own readings, timed by its rate."""
    settings, incidents = DemoSettings(), {}
    readings = list(islice(settings.readings(), int(seconds * settings.rate)))
    for count, reading in enumerate(readings):
        reading.ts = int(1000 * count / settings.rate)
    for alert in Engine(ModelSettings()).process(readings).alerts:
        if alert.event == "opened":
            incidents.setdefault(int(alert.key.removeprefix("simulated-pump-")), []).append(alert)
    return incidents


def test_the_demo_opens_its_three_incidents_and_no_other():
    incidents = opened_incidents(seconds=120)
    assert incidents.keys() == {3, 5, 7}
    [bearing], [worn], [silent] = incidents[3], incidents[5], incidents[7]
    assert (bearing.kind, bearing.reasons[0].sensor) == ("unusual", "vibration_mm_s")
    assert (worn.kind, worn.reasons[0].sensor) == ("unusual", "flow_m3_h")
    assert silent.kind == "silent"
    assert bearing.source["line"] > 8 * DemoSettings().fault_after
    assert worn.source["line"] > 8 * DemoSettings().wear_after


def test_each_sensor_of_the_worn_pump_reads_what_it_does_in_health():
    healthy, worn = (
        np.array([reading.values for reading in islice(simulate_pumps(worn_from=start), 4, 40_000, 8)])
        for start in (None, 0)
    )
    middle = np.median(worn, axis=0)
    is_alike = np.isclose(healthy, middle, rtol=0.1)
    assert is_alike.mean(axis=0).min() > 0.1
    assert not is_alike.all(axis=1).any()
    assert np.delete(is_alike, FLOW, axis=1).all(axis=1).any()


@pytest.mark.parametrize(("pumps", "announced"), [(8, ["7", "3", "5"]), (4, ["3"])])
def test_the_demo_announces_the_faults_of_the_pumps_that_it_has(pumps, announced):
    lines = run_argand("demo", "--pumps", pumps, "--count", 1, "--http-port", 0).stdout.splitlines()
    assert [line.partition(", pump ")[2][0] for line in lines if line.startswith("After")] == announced
