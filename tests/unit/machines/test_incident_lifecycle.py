from hypothesis import given
from hypothesis import strategies as st

from argand.machines.alerts import Subject
from argand.machines.frame import Sensors
from argand.machines.incidents import Evidence, Incidents, Moment, Signal
from argand.machines.reasons import with_latest_values
from argand.model.novelty.verdicts import ALARM, Finding, MachineSnapshot

STEPS = st.tuples(st.sampled_from("ab"), st.sampled_from(Signal), st.sampled_from(["unusual", "stuck", "missing"]))


@given(st.lists(STEPS, max_size=40))
def test_any_evidence_gives_each_incident_one_opening_first_and_nothing_after_its_closing(steps):
    incidents, events = Incidents("map", Sensors(["x"])), {}
    for ts, (key, signal, kind) in enumerate(steps):
        resolution = "recovered" if signal is Signal.ENDED else None
        for alert in incidents.apply(key, Evidence(signal, kind, resolution=resolution), Moment(ts)):
            events.setdefault(alert.incident, []).append(alert.event)
    for own in events.values():
        assert own[0] == "opened" and "opened" not in own[1:] and "closed" not in own[:-1]
    unfinished = {incident for incident, own in events.items() if own[-1] != "closed"}
    is_open_here = {alert.incident for alert in incidents.open_alerts()}
    has_moved = any(signal is Signal.MOVED for _, signal, _ in steps)
    assert is_open_here <= unfinished if has_moved else is_open_here == unfinished


def test_an_incident_that_moves_opens_under_a_new_id_when_its_machine_reports():
    incidents, finding = Incidents("old", Sensors(["x"])), Finding(0, 9.0, 2.0, 9.0, 2.0)
    (first,) = incidents.apply("a", Evidence(Signal.FOUND, "unusual", [finding]), Moment(1))
    incidents.apply("b", Evidence(Signal.FOUND, "silent", since=0), Moment(1))
    incidents.move_to("new")
    assert (incidents.open_alerts(), incidents.is_in_alarm("a"), incidents.is_in_alarm("b")) == ([], True, False)
    (second,) = incidents.apply("a", Evidence(Signal.REPORTED, "unusual"), Moment(5))
    assert (second.event, second.map, second.since, second.summary) == ("opened", "new", 5, "x 9, usually 2")
    assert second.incident != first.incident


def test_a_sensors_name_cannot_make_another_look_stuck():
    sensors = Sensors(["x", "x stuck at 9"])
    incidents = Incidents("map", sensors)
    findings = [Finding(0, 9.0, 2.0, 9.0, 2.0), Finding(1, 5.0, 1.0, 5.0, 1.0)]
    incidents.apply("a", Evidence(Signal.FOUND, "unusual", findings), Moment(1))
    incident, machine = (
        incidents.current[Subject("a", "unusual")],
        MachineSnapshot(3, ALARM, 1, [9, 5], [2, 1], [3, 3], []),
    )
    assert with_latest_values(incident.alert, machine, sensors).summary.startswith("x 9, usually 2;")
