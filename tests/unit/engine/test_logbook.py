import numpy as np
import pytest

from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.model.settings import ModelSettings
from argand.web.drawings import incident
from tests.support import reading

START_MS = 1_772_438_400_000


def pumps(count, keys="ab", **faults):
    """A reading a second from each. Each fault adds 3 to that sensor of the first, over a range of its readings."""
    noise = np.random.default_rng(0).normal(0, 0.1, (count, len(keys), 3))
    return [
        reading(
            {
                name: level + noise[n, k, j] + 3 * (k == 0 and n in faults.get(name, ()))
                for j, (name, level) in enumerate({"vib": 2, "temp": 60, "flow": 9}.items())
            },
            line=n * len(keys) + k,
            key=key,
            ts=START_MS + 1000 * n,
        )
        for n in range(count)
        for k, key in enumerate(keys)
    ]


def only_incident(engine):
    (record,) = engine.view.incident_records().values()
    return incident(record)


def points_of(found, sensor):
    (chart,) = [chart for chart in found["charts"] if chart["sensor"] == sensor]
    return np.array(chart["points"], float) - [START_MS, 0, 0]


def test_a_record_has_each_blamed_sensor_before_and_during_against_what_was_expected():
    engine = Engine(ModelSettings())
    engine.process(pumps(3000, vib=range(2000, 2600), temp=range(2300, 2600)))
    found = only_incident(engine)
    assert (found["event"], found["since"] // 10_000) == ("closed", (START_MS + 2_000_000) // 10_000)
    for sensor, level, begins_ms in (("vib", 2, 2_000_000), ("temp", 60, 2_300_000)):
        places, values, usual = points_of(found, sensor).T
        is_faulty = (places >= begins_ms) & (places < 2_600_000)
        assert places[0] < begins_ms - 1_000_000 and places[-1] + START_MS == found["ts"] and len(places) < 150
        assert values == pytest.approx(level + 3 * is_faulty, abs=0.5)
        assert usual == pytest.approx(np.full(len(usual), level), abs=0.5)


@pytest.mark.parametrize("map_per", ["topic", "key"])
def test_records_are_the_same_however_the_stream_is_cut_or_restored(map_per):
    stream = pumps(1800, vib=[*range(900, 1100), *range(1500, 1800)], temp=range(1000, 1100))
    whole, pieces = (Engine(ModelSettings(), EngineSettings(map_per=map_per)) for _ in range(2))
    whole.process(stream)
    for start in range(0, len(stream), 37):
        pieces.process(stream[start : start + 37])
        pieces.restore(unseal(seal(pieces.snapshot()), Snapshot))
    assert len(whole.view.incident_records()) == 2
    assert pieces.view.incident_records() == whole.view.incident_records()


def test_a_reset_closes_an_incident_and_keeps_its_record():
    engine = Engine(ModelSettings())
    engine.process(pumps(1000, vib=range(900, 1000)))
    charts = only_incident(engine)["charts"]
    engine.execute(Command("1", "reset"), START_MS + 1_000_000)
    assert engine.view.map_count == 0
    assert (only_incident(engine)["resolution"], only_incident(engine)["charts"]) == ("reset", charts)


def test_only_the_latest_closed_ones_are_kept(monkeypatch):
    monkeypatch.setattr("argand.engine.logbook.MAX_CLOSED", 2)
    engine = Engine(ModelSettings())
    faults = {name: range(start, start + 30) for name, start in (("vib", 900), ("temp", 1400), ("flow", 1900))}
    closed = [alert for alert in engine.process(pumps(2400, **faults)).alerts if alert.event == "closed"]
    assert len(closed) == 3
    assert list(engine.view.closed_incidents()) == closed[:0:-1]


def test_a_silence_has_the_last_readings_before_it():
    engine = Engine(ModelSettings())
    engine.process([each for each in pumps(1500, "abc") if each.key != "a" or each.ts < START_MS + 1_000_000])
    assert only_incident(engine)["kind"] == "silent"
    assert points_of(only_incident(engine), "vib")[-1, 0] == 999_000


def test_a_total_is_charted_as_its_rate_and_an_angle_beside_its_usual_one():
    engine = Engine(ModelSettings(total=("kwh",), angle=("wind",)))
    noise = np.random.default_rng(0).normal(size=(900, 2))
    rows = zip((10 + 0.1 * noise[:, 0]).cumsum(), 5 * noise[:, 1] % 360, strict=True)
    engine.process([reading({"kwh": a, "wind": b}, ts=START_MS + 3_600_000 * n) for n, (a, b) in enumerate(rows)])
    _, values, usual = engine.view.map_for(None).history(None)
    assert values[-20:, 0] == pytest.approx(np.full(20, 10), abs=0.5)
    assert np.ptp(values[-20:, 1]) > 300 and abs(values - usual)[-20:].max() < 25
