import json

import numpy as np
import pytest

from argand.engine import wire
from argand.engine.alerts import Reason
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.results import encode
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.model.settings import ModelSettings
from tests.support import reading


def pump(count, vibration=2.3, key="p7", seed=0):
    rows = np.random.default_rng(seed).normal([vibration, 60], [0.1, 0.5], (count, 2))
    return [reading({"vibration": v, "temp": t}, n, key=key) for n, (v, t) in enumerate(rows.tolist())]


class Recorded(Engine):
    """Keeps the alerts that have come out."""

    def __init__(self, *settings):
        super().__init__(*settings)
        self.alerts = []

    def process(self, entries):
        self.alerts += (output := super().process(entries)).alerts
        return output

    def execute(self, *arguments, **keywords):
        self.alerts += (output := super().execute(*arguments, **keywords)).alerts
        return output


def do(engine, action, upload=None, **arguments):
    return engine.execute(Command(f"{action}1", action, **arguments), upload=upload).reply


def copy_of(engine):
    copy = Recorded(engine.view.model, engine.view.settings)
    copy.restore(unseal(seal(engine.snapshot()), Snapshot))
    return copy


def events(engine):
    alerts, engine.alerts = engine.alerts, []
    return [(alert.event, alert.resolution) for alert in alerts]


@pytest.fixture(params=["topic", "key"])
def alarmed(request):
    engine = Recorded(ModelSettings(), EngineSettings(map_per=request.param))
    assert engine.process(pump(800, key="p1", seed=1) + pump(800) + pump(200, 7.1)).outcomes[-1].status == "alarm"
    return engine


def test_an_incident_opens_once_explains_itself_and_closes_after_a_restore(alarmed):
    (opening,) = alarmed.alerts
    (reason,) = opening.reasons
    assert (opening.key, reason.sensor, reason.usual) == ("p7", "vibration", pytest.approx(2.3, abs=0.2))
    assert reason.value > 4
    restored = copy_of(alarmed)
    assert restored.process(pump(400)).outcomes[-1].status == "ok"
    (closing,) = restored.alerts
    assert (closing.event, closing.incident, closing.resolution) == ("closed", opening.incident, "recovered")
    for alert in (opening, closing):
        defined = wire.Alert.model_validate_json(encode(alert))
        assert defined.model_dump(mode="json", exclude_unset=True) == json.loads(encode(alert))


@pytest.mark.parametrize(
    ("value", "usual", "text"),
    [
        (7.1, 2.3, "v 7.1, usually 2.3"),
        (101340.2, 101325.0, "v 101340, usually 101320"),
        (1e-7, 0.0, "v 1e-07, usually 0"),
    ],
)
def test_a_reason_has_just_enough_digits(value, usual, text):
    assert str(Reason("v", value, usual)) == text


def test_accepting_makes_both_states_normal(alarmed):
    assert do(alarmed, "accept", key="p1").outcome == "refused"
    assert do(alarmed, "accept", key="p7").outcome == "applied"
    assert {result.status for result in alarmed.process(pump(500, 7.1, seed=2) + pump(500, seed=3)).outcomes} == {"ok"}
    assert events(alarmed) == [("opened", None), ("closed", "accepted")]


def test_a_reset_changes_the_map_and_an_import_rolls_back(alarmed):
    before, old = copy_of(alarmed), alarmed.process(pump(1, 7.1)).outcomes[0]
    before.process(pump(1, 7.1))
    replaced = do(alarmed, "reset").replaced
    fresh = alarmed.process(pump(1, key="p1", seed=1) + pump(1)).outcomes[-1]
    assert (fresh.status, events(alarmed)) == ("warming", [("opened", None), ("closed", "reset")])

    assert do(alarmed, "import", replaced).replaced.maps
    back, expected = alarmed.process(pump(50, 7.1)).outcomes, before.process(pump(50, 7.1)).outcomes
    assert [(r.re, r.im, r.status) for r in back] == [(r.re, r.im, r.status) for r in expected]
    assert len({old.map, fresh.map, back[0].map}) == 3
    assert events(alarmed) == [("opened", None)]


def test_resetting_one_machine_leaves_the_other(alarmed):
    assert do(alarmed, "reset", key="p9").outcome == "elsewhere"
    assert do(alarmed, "reset", key="p7").replaced.maps
    assert [result.status for result in alarmed.process(pump(1) + pump(1, key="p1")).outcomes] == ["warming", "ok"]
    assert events(alarmed) == [("opened", None), ("closed", "reset")]


def test_freezing_stops_learning_until_resumed(alarmed):
    for action, learned in (("freeze", 1800), ("resume", 1810)):
        do(alarmed, action)
        alarmed.process(pump(10))
        assert do(alarmed, "status").status.readings_learned == learned


def test_a_name_is_stored_and_an_unknown_cluster_is_refused(alarmed):
    cluster = alarmed.process(pump(1)).outcomes[0].cluster
    assert do(alarmed, "name", key="p7", cluster=999, name="x").outcome == "refused"
    assert do(alarmed, "name", key="p7", cluster=cluster, name="steady").outcome == "applied"
    (clusters,) = do(copy_of(alarmed), "status", key="p7").status.clusters.values()
    assert {profile.id: profile.name for profile in clusters}[cluster] == "steady"


def test_an_unsuitable_import_changes_nothing(alarmed):
    other, before = Engine(ModelSettings(seed=4), alarmed.view.settings), seal(alarmed.snapshot())
    other.process(pump(20))
    reply = do(alarmed, "import", other.snapshot())
    assert (reply.outcome, seal(alarmed.snapshot())) == ("refused", before)
    assert "--seed 4" in reply.message


def test_one_machine_can_be_frozen_only_on_its_own_map(alarmed):
    assert (
        do(alarmed, "freeze", key="p7").outcome == {"topic": "refused", "key": "applied"}[alarmed.view.settings.map_per]
    )


def test_an_import_whose_parts_disagree_is_refused(alarmed):
    checkpoint = alarmed.snapshot()
    next(iter(checkpoint.maps.values())).fleet.keys.append("ghost")
    assert do(alarmed, "import", checkpoint).outcome == "refused"


def test_incidents_of_two_engines_on_one_frozen_map_have_different_ids():
    trained = Engine(ModelSettings())
    trained.process(pump(500, key="history"))
    shards = {key: copy_of(trained) for key in ("a", "b")}
    for key, shard in shards.items():
        shard.process(pump(500, key=key) + pump(200, 7.1, key))
    assert len({alert.incident for shard in shards.values() for alert in shard.alerts}) == 2
