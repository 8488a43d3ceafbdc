"""People teach the engine what an incident was. All the pumps are simulated."""

import numpy as np
import pytest
from msgspec.structs import replace

from argand.engine.settings import EngineSettings
from argand.model.settings import ModelSettings
from argand.readings.reading import Marked
from tests.support import reading
from tests.unit.engine.test_commands import Recorded, copy_of, do, events


class Plant:
    def __init__(self, map_per="topic", **settings):
        self.engine = Recorded(ModelSettings(**settings), EngineSettings(map_per=map_per))
        self.random = np.random.default_rng(0)

    def readings(self, key, count, vibration=2.3, temp=60.0):
        rows = self.random.normal([vibration, temp, 9], [0.1, 0.5, 0.2], (count, 3)).tolist()
        return [reading({"vibration": v, "temp": t, "flow": f}, n, key=key) for n, (v, t, f) in enumerate(rows)]

    def run(self, key, count, **levels):
        """Return the alerts that the readings raise."""
        return self.engine.process(self.readings(key, count, **levels)).alerts

    def trip(self, key, length=30, **levels):
        return self.run(key, length, **(levels or {"vibration": 7.0})) + self.run(key, 600)

    def label(self, alert, name="", **arguments):
        reply = do(self.engine, "label", incident=alert.incident, name=name, by="operator", **arguments)
        assert reply.outcome == "applied", reply.message
        self.engine = copy_of(self.engine)


@pytest.fixture(params=["topic", "key"])
def plant(request):
    plant = Plant(request.param)
    assert plant.run("a", 900) + plant.run("b", 900) == []
    return plant


def test_alerts_say_how_often_the_like_has_been_seen_on_any_machine():
    plant = Plant()
    plant.run("a", 900), plant.run("b", 900)
    alerts = plant.trip("a") + plant.trip("a", temp=90) + plant.trip("a")
    plant.engine = copy_of(plant.engine)
    alerts += plant.trip("b") + plant.trip("b", vibration=-2)
    assert [each.seen_before for each in alerts] == [0, 0, 0, 0, 1, 1, 2, 2, 0, 0]


def test_a_labelled_fault_is_named_when_it_comes_back_on_another_machine_and_no_other_fault_is(plant):
    plant.label(plant.trip("a")[0], "worn bearing")
    assert [each.label for each in plant.trip("b", vibration=6.0)] == ["worn bearing"] * 2
    assert [each.label for each in plant.trip("b", temp=90) + plant.trip("b", vibration=-2)] == [None] * 4


def test_a_fault_that_had_persisted_is_unlearned(plant):
    opening, closing = plant.trip("a", length=2500)[:2]
    assert (closing.resolution, plant.trip("a")) == ("persisted", [])
    plant.label(opening, "worn bearing")
    again, ending = plant.trip("a", length=2500)
    assert (again.label, again.reasons[0].usual) == ("worn bearing", pytest.approx(2.3, abs=0.2))
    assert ending.resolution == "recovered"


def test_a_slight_fault_that_was_learned_is_unlearned(plant):
    first = plant.trip("a", vibration=2.7, length=100)[0]
    for _ in range(3):
        learned = plant.trip("a", vibration=2.7, length=100)
    plant.label(first, "loose foot")
    openings = [plant.trip("a", vibration=2.7, length=100)[0].label for _ in range(4)]
    assert (learned, openings) == ([], ["loose foot"] * 4)


def test_a_machine_that_had_the_fault_in_its_warm_up_unlearns_it_too(plant):
    assert plant.run("c", 10) + plant.run("c", 40, vibration=7.0) + plant.run("c", 900) + plant.trip("c") == []
    plant.label(plant.trip("a")[0], "worn bearing")
    assert [each.label for each in plant.trip("c")] == ["worn bearing"] * 2


def test_a_machine_that_is_built_to_run_at_anothers_faulty_level_is_left_alone(plant):
    plant.run("large", 900, vibration=7.0)
    plant.label(plant.trip("a")[0], "worn bearing")
    assert plant.run("large", 2000, vibration=7.0) + plant.run("new", 2000, vibration=7.0) == []


def test_an_open_incident_takes_its_label_and_then_never_persists(plant):
    plant.label(plant.run("a", 30, vibration=7.0)[0], "worn bearing")
    assert plant.run("a", 3000, vibration=7.0) == []
    assert [(each.resolution, each.label) for each in plant.run("a", 300)] == [("recovered", "worn bearing")]


def test_what_is_marked_as_normal_stops_paging_on_that_machine_and_hides_nothing_worse(plant):
    plant.label(plant.trip("a")[0])
    assert plant.trip("a", vibration=7.0, temp=90)[0].event == "opened"
    assert plant.trip("a", vibration=70.0)[0].event == "opened"
    assert plant.trip("a") + plant.trip("a") == []
    assert len(plant.trip("b")) == 2


def test_an_open_incident_that_is_marked_as_normal_closes_as_accepted(plant):
    [opening] = plant.run("a", 30, vibration=7.0)
    do(plant.engine, "label", incident=opening.incident)
    assert events(plant.engine) == [("opened", None), ("closed", "accepted")]
    assert plant.run("a", 600, vibration=7.0) == []


def test_labels_are_listed_with_who_gave_them_outlive_a_reset_and_can_be_taken_back(plant):
    fault, habit = plant.trip("a")[0], plant.trip("a", temp=90)[0]
    plant.label(fault, "worn bearing", note="Replaced it.")
    plant.label(habit)
    assert do(plant.engine, "unlabel", name=habit.incident).outcome == "applied"
    assert len(plant.trip("a", temp=90)) == 2
    do(plant.engine, "reset")
    [label] = do(plant.engine, "labels").labels
    assert (label.incident, label.name, label.key) == (fault.incident, "worn bearing", "a")
    assert (label.note, label.by) == ("Replaced it.", "operator")
    assert (plant.run("a", 900), plant.trip("a")[0].label) == ([], "worn bearing")
    assert [do(plant.engine, "unlabel", name="worn bearing").outcome for _ in range(2)] == ["applied", "elsewhere"]
    assert plant.trip("a")[0].label is None


def test_labels_travel_with_an_import(plant):
    plant.label(plant.trip("a")[0], "worn bearing")
    other = Plant(plant.engine.view.settings.map_per)
    assert do(other.engine, "import", upload=plant.engine.snapshot()).outcome == "applied"
    assert other.trip("b")[0].label == "worn bearing"


def test_what_cannot_be_labelled_is_refused(plant):
    assert do(plant.engine, "label", incident="none", name="x").outcome == "elsewhere"
    lacking = [
        reading({"vibration": 2.3 + n % 7 / 50, "temp": None, "flow": 9 + n % 5 / 20}, n, key="a") for n in range(60)
    ]
    [missing] = plant.engine.process(lacking).alerts
    assert do(plant.engine, "label", incident=missing.incident, name="x").outcome == "refused"


@pytest.mark.parametrize("batch", [1, 37, 10_000])
@pytest.mark.parametrize("warm_up", [None, "all"])
def test_marked_rows_are_not_learned_and_name_the_fault_later(batch, warm_up):
    plant = Plant(warm_up=warm_up)
    marked = [replace(each, fault=Marked("leak", "operator")) for each in plant.readings("a", 1500, temp=75)]
    history = plant.readings("a", 200) + marked + plant.readings("a", 700)
    for start in range(0, len(history), batch):
        plant.engine.process(history[start : start + batch])
    served = Plant()
    served.engine.restore(plant.engine.snapshot())
    assert served.run("a", 300) + served.run("b", 900) == []
    assert [served.trip(key, temp=75)[0].label for key in "ab"] == ["leak"] * 2


def test_context_is_chosen_by_name():
    plant = Plant(context=("temp",))
    plant.run("a", 900)
    assert plant.trip("a", temp=90) == []
    assert [each.sensor for each in plant.trip("a", temp=40, vibration=7.0)[0].reasons] == ["vibration"]
