import pytest

from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.model.settings import ModelSettings
from tests.page import START_MS, pumps
from tests.support import closed_incidents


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
    engine.execute(Command("1", "reset"), START_MS + 1_000_000)
    assert engine.view.map_count == 0
    assert [alert.resolution for alert in closed_incidents(engine.view)] == ["reset"]


def test_only_the_latest_closed_ones_are_kept(monkeypatch):
    monkeypatch.setattr("argand.engine.recent_incidents.MAX_CLOSED", 2)
    engine = Engine(ModelSettings())
    faults = {name: range(start, start + 30) for name, start in (("vib", 900), ("temp", 1400), ("flow", 1900))}
    closed = [alert for alert in engine.process(pumps(2400, **faults)).alerts if alert.event == "closed"]
    assert len(closed) == 3
    assert closed_incidents(engine.view) == closed[:0:-1]
