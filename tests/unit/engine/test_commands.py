import json

import numpy as np
import pytest

from argand.engine import wire
from argand.engine.commands import Command
from argand.engine.engine import Engine
from argand.engine.results import encode
from argand.engine.settings import EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot
from argand.machines.alerts import Reason
from argand.model.settings import ModelSettings
from tests.support import reading

START_MS = 1_772_438_400_000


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
    assert Reason("v", value, usual, value).text() == text


def test_a_reason_gives_a_peak_that_has_passed_and_says_when_a_sensor_is_stuck():
    assert Reason("pressure", 2706.3, 2705.6, 5000).text() == "pressure 5000, usually 2710 (now 2710)"
    assert Reason("level", 50.25, 50.1, 50.25, symptom="stuck").text() == "level stuck at 50.25"


def timed(readings, first_minute):
    for minute, each in enumerate(readings, first_minute):
        each.ts = START_MS + 60_000 * minute
    return readings


def test_an_update_names_a_second_sensor_and_keeps_the_incidents_id_and_start():
    engine, readings = Recorded(ModelSettings()), timed(pump(800) + pump(200, 7.1), 0)
    for each in readings[900:]:
        each.values[1] += 20
    engine.process(readings)
    opening, update = engine.alerts
    assert (update.event, update.incident, update.since) == ("updated", opening.incident, opening.ts)
    assert {reason.sensor for reason in update.reasons} == {"vibration", "temp"}
    assert do(engine, "status").status.open_alarms == [update]


@pytest.mark.parametrize("given_at", [START_MS + 60_000 * 1000, 2 * START_MS], ids=["live", "history"])
@pytest.mark.parametrize("sensor", [None, "vibration"])
def test_a_mute_closes_the_incident_teaches_nothing_and_ends_on_time(sensor, given_at):
    engine = Recorded(ModelSettings())
    engine.process(timed(pump(800) + pump(201, 7.1), 0))
    assert (
        engine.execute(Command("1", "mute", "p7", sensor=sensor, duration_ms=60_000 * 600), given_at).reply.outcome
        == "applied"
    )
    assert events(engine) == [("opened", None), ("closed", "muted")]
    engine = copy_of(engine)
    assert [mute.sensor for mute in do(engine, "status").status.mutes] == [sensor]
    statuses = [result.status for result in engine.process(timed(pump(700, 7.1), 1001)).outcomes]
    assert statuses == ["ok"] * 600 + ["alarm"] * 100
    assert (events(engine), do(engine, "status").status.mutes) == ([("opened", None)], [])


def test_a_muted_sensor_leaves_the_others_watched_until_it_is_unmuted():
    engine, readings = Recorded(ModelSettings()), timed(pump(800) + pump(100, 7.1), 0)
    engine.process(readings[:800])
    assert do(engine, "mute", key="p7", sensor="rpm", duration_ms=10**9).outcome == "refused"
    assert do(engine, "unmute", key="p7").outcome == "refused"
    do(engine, "mute", key="p7", sensor="vibration", duration_ms=10**9)
    for each in readings[830:]:
        each.values[1] += 20
    engine.process(readings[800:860])
    assert do(engine, "unmute", key="p7").outcome == "applied"
    engine.process(readings[860:])
    assert [{reason.sensor for reason in alert.reasons} for alert in engine.alerts] == [{"temp"}, {"temp", "vibration"}]


def test_the_settings_that_tune_alarms_may_change_and_keep_the_map():
    first, second = Engine(ModelSettings(warm_up="all")), Engine(ModelSettings(sensitivity=2))
    before = first.process(pump(800)).outcomes[-1]
    second.restore(first.snapshot())
    after = second.process(pump(1)).outcomes[0]
    assert (before.status, after.status) == ("warming", "ok")
    assert before.map == after.map == Engine(ModelSettings()).process(pump(20)).outcomes[-1].map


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


def test_the_reset_of_one_machine_saves_only_that_and_can_be_undone(alarmed):
    replaced = do(alarmed, "reset", key="p7").replaced
    assert [each.fleet.keys for map_group in replaced.maps.values() for each in map_group.maps] == [["p7"]]
    assert do(alarmed, "import", replaced).outcome == "applied"
    assert [result.status for result in alarmed.process(pump(1, 7.1) + pump(1, key="p1")).outcomes] == ["alarm", "ok"]
    assert events(alarmed) == [("opened", None), ("closed", "reset"), ("opened", None)]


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
    next(iter(checkpoint.maps.values())).maps[0].fleet.keys.append("ghost")
    assert do(alarmed, "import", checkpoint).outcome == "refused"


def test_incidents_of_two_engines_on_one_frozen_map_have_different_ids():
    trained = Engine(ModelSettings())
    trained.process(pump(500, key="history"))
    shards = {key: copy_of(trained) for key in ("a", "b")}
    for key, shard in shards.items():
        shard.process(pump(500, key=key) + pump(200, 7.1, key))
    assert len({alert.incident for shard in shards.values() for alert in shard.alerts}) == 2
