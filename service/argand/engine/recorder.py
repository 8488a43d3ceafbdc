"""Keeps the history of one map's machines, and cuts out of it what belongs to their incidents."""

from collections.abc import Sequence

import numpy as np

from argand.engine.output import Excerpt, Output
from argand.machines.alerts import Alert
from argand.machines.frame import Frame, Sensors
from argand.machines.history import History, Recording
from argand.machines.incidents import Incidents
from argand.machines.reasons import MAX_REASONS
from argand.machines.table import MachineTable


class Recorder:
    def __init__(self, history: History, incidents: Incidents, sensors: Sensors, table: MachineTable) -> None:
        self._history, self._incidents, self._sensors, self._table = history, incidents, sensors, table

    def follow(self, readings: Recording, frame: Frame, events: Sequence[tuple[int, Alert]], output: Output) -> None:
        """The `events` come in order, each with the row that made it."""
        machines, rows_by_key, start, cut_to = frame.machines, self._table.rows, 0, dict[str, int]()

        def cut(alert: Alert, end: int) -> None:
            first = cut_to.get(alert.incident, 0)
            if len(rows := first + np.flatnonzero(machines[first:end] == rows_by_key[alert.key])):
                output.excerpts.append(Excerpt(alert.incident, self._sensors.names, readings, rows))

        for row, alert in events:
            self._history.step(readings, machines, frame.modes, start, start := row + 1)
            if alert.event != "opened":
                cut(alert, start)
            cut_to[alert.incident] = start
            self.lead_up(alert, output)
        self._history.step(readings, machines, frame.modes, start, len(machines))
        if self._incidents.current:
            present = set(machines.tolist())
            for alert in self._incidents.open_alerts():
                if alert.kind != "silent" and rows_by_key[alert.key] in present:
                    cut(alert, len(machines))

    def lead_up(self, alert: Alert, output: Output) -> None:
        """Record what came before an event, for the sensors that it names. A silence names none, so any will do."""
        names, recording = self._sensors.names, self._history.recording(self._table.rows[alert.key])
        named = [reason.sensor for reason in alert.reasons] or names[:MAX_REASONS]
        rates = {sensor: sensor in self._sensors.totals for sensor in named}
        output.excerpts.append(Excerpt(alert.incident, names, recording, rates))
