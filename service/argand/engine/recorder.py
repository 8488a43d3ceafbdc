"""Keeps the history of one map's machines, and cuts out of it what belongs to their incidents."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from argand.engine.alerts import Alert
from argand.engine.incidents import MAX_REASONS, IncidentLog
from argand.engine.output import Excerpt, Output
from argand.model.history import History, Recording


class Recorder:
    def __init__(self, incidents: IncidentLog) -> None:
        self._incidents, self.history = incidents, History(len(incidents.sensors))

    def follow(
        self,
        readings: Recording,
        machines: NDArray[np.int64],
        modes: NDArray[np.int64],
        events: Sequence[tuple[int, Alert]],
        indices: Mapping[str | None, int],
        output: Output,
    ) -> None:
        """The `events` come in order, each with the row that made it."""
        start, cut_to = 0, dict[str, int]()

        def cut(alert: Alert, end: int) -> None:
            first = cut_to.get(alert.incident, 0)
            if len(rows := first + np.flatnonzero(machines[first:end] == indices[alert.key])):
                output.excerpts.append(Excerpt(alert.incident, self._incidents.sensors, readings, rows))

        for row, alert in events:
            self.history.step(readings, machines, modes, start, start := row + 1)
            if alert.event != "opened":
                cut(alert, start)
            cut_to[alert.incident] = start
            self.lead_up(alert, indices[alert.key], output)
        self.history.step(readings, machines, modes, start, len(machines))
        present = set(machines.tolist()) if self._incidents.open else ()
        for (key, kind), alert in self._incidents.open.items():
            if kind != "silent" and indices[key] in present:
                cut(alert, len(machines))

    def lead_up(self, alert: Alert, machine: int, output: Output) -> None:
        """What came before, for the sensors that an event names. A silence names none, so any will do."""
        sensors = self._incidents.sensors
        named = [reason.sensor for reason in alert.reasons] or sensors[:MAX_REASONS]
        rates = {sensor: sensor in self._incidents.totals for sensor in named}
        output.excerpts.append(Excerpt(alert.incident, sensors, self.history.recording(machine), rates))
