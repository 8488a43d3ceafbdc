"""An intervention is a change to a fleet that an operator or a change of sensors causes, and no reading's values.

Each tells the monitors first, and then ends the incidents that rested on their evidence.
"""

import numpy as np

from argand.engine.fleet import Fleet
from argand.engine.notices import Notice
from argand.engine.output import Output
from argand.machines.alerts import Kind, Resolution, subjects_of
from argand.machines.incidents import Evidence, Moment, Signal
from argand.machines.mutes import Mute
from argand.machines.table import Key, Origins
from argand.machines.transforms.columns import IS_IN_RADIANS, MAY_BE_TOTAL, TYPE_TEXTS
from argand.readings.reading import quoted


class Intervention:
    """An intervention acts on one fleet at the time `ts`, and adds its alerts to the `output`."""

    def __init__(self, fleet: Fleet, ts: int | None, output: Output) -> None:
        self._fleet, self._ts, self._output = fleet, ts, output

    def accept(self, key: Key) -> list[str]:
        """Take what a machine is doing as normal. Return its missing sensors that no other machine has."""
        fleet, machine = self._fleet, self._fleet.row_to_change(key)
        self.accept_values(key)
        self._end_all(key, "accepted")
        return [fleet.sensors.names[j] for j in fleet.missing.retire(machine)]

    def accept_values(self, key: Key) -> None:
        self._end(key, "unusual", "accepted", self._fleet.novelty.accept(self._fleet.row_to_change(key)))

    def mute(self, mute: Mute) -> None:
        """Add a mute, and end the incidents that name what it covers. Other faulty sensors will open a new one."""
        fleet, key, machine = self._fleet, mute.key, self._fleet.row_to_change(mute.key)
        fleet.mutes.add(mute)
        sensor = None if mute.sensor is None else fleet.sensors.names.index(mute.sensor)
        if sensor is None or sensor in fleet.novelty.describe(machine).blamed:
            self._end(key, "unusual", "muted", fleet.novelty.dismiss(machine))
        if fleet.missing.dismiss(machine, sensor):
            self._end(key, "missing", "muted")
        if sensor is None:
            self._end(key, "silent", "muted")

    def give_up(self, key: Key, resolution: Resolution) -> None:
        """End the incidents of a machine whose readings may never come here again, and learn nothing from them."""
        machine = self._fleet.row_to_change(key)
        self._fleet.novelty.dismiss(machine)
        self._fleet.missing.retire(machine)
        self._end_all(key, resolution)

    def reset(self, key: Key) -> None:
        """Make a machine warm up again."""
        self._end_all(key, "reset")
        if key in self._fleet.watched.rows:
            self._fleet.watched.reset(key)

    def remove(self, key: Key) -> None:
        """Drop a machine that has been reset."""
        self._fleet.mutes.lift(key, None)
        for table in (self._fleet.known, self._fleet.watched):
            if key in table.rows:
                table.remove(key)

    def end_every_incident(self) -> None:
        for key, kind in list(self._fleet.incidents.current):
            self._end(key, kind, "reset")

    def retype(self) -> Origins | None:
        """Apply the proposed types of sensor. Return the origins of the columns, or None if those are the same.

        Where the evidence leaves a doubt, the sensor stays a level and a notice suggests `--total`.
        """
        fleet, types = self._fleet, self._fleet.types
        old, proposed = types.columns, types.proposals()
        blamed = {j for sensors in fleet.novelty.blamed().values() for j in sensors}
        declined = [j for j in proposed if types.is_in_doubt(j, j in blamed)]
        self._dismiss_blamed(set(proposed).difference(declined))
        types.decide(declined)
        for j in proposed:
            name, new = quoted(fleet.sensors.names[j]), types.columns.types[j]
            if j in declined:
                self._output.notices.append(Notice("sensor_hint", f"{name} {MAY_BE_TOTAL}"))
            else:
                text = IS_IN_RADIANS if new == old.types[j] else TYPE_TEXTS[new]
                self._output.notices.append(Notice("sensor_type", f"{name} {text}"))
        origins = fleet.follow_columns(old, np.arange(len(fleet.sensors.names)))
        if origins is not None:
            fleet.novelty.detector.relearn_young()
        return origins

    def change_sensors(self, names: list[str], origins: Origins) -> Origins | None:
        """Give the fleet other sensors. Return the origins of the columns, or None if those are the same."""
        self.stop_expecting(set(range(len(self._fleet.sensors.names))).difference(origins.tolist()))
        return self._fleet.follow_sensors(names, origins)

    def stop_expecting(self, sensors: set[int]) -> None:
        """Stop expecting these sensors, and end the incidents that rest on them."""
        fleet = self._fleet
        fleet.watched.note_changes()
        self._dismiss_blamed(sensors)
        fleet.missing.forget(sorted(sensors))
        for key, kind in list(fleet.incidents.current):
            if kind == "missing" and not fleet.missing.has_missing(fleet.row_to_change(key)):
                self._end(key, kind, "reset")

    def _dismiss_blamed(self, sensors: set[int]) -> None:
        fleet, keys = self._fleet, list(self._fleet.watched.rows)
        for machine, blamed in fleet.novelty.blamed().items():
            if sensors.intersection(blamed):
                self._end(keys[machine], "unusual", "reset", fleet.novelty.dismiss(fleet.row_to_change(keys[machine])))

    def _end_all(self, key: Key, resolution: Resolution) -> None:
        for subject in subjects_of(key):
            if subject in self._fleet.incidents.current:
                self._end(key, subject.kind, resolution)

    def _end(self, key: Key, kind: Kind, resolution: Resolution, found: Evidence | None = None) -> None:
        fleet, machine = self._fleet, self._fleet.row_to_change(key)
        moment = Moment(self._ts, novelty=round(float(fleet.novelty.detector.novelties()[machine]), 3))
        evidence = (found or Evidence(Signal.ENDED, kind))._replace(resolution=resolution)
        fleet.report(key, evidence, moment, self._output)
