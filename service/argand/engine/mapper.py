"""A `Mapper` is one map at work: its id, its layout, its model, and the fleet of machines that share it."""

import hashlib
import math
from collections import deque
from collections.abc import Container, Iterable, Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from argand.engine.fleet import Fleet
from argand.engine.interventions import Intervention
from argand.engine.layout import in_order, origins, sensor_names, table_of
from argand.engine.modes import ModeChange, ModeReporter
from argand.engine.output import Output, Trace
from argand.engine.profiles import Profile, profile_of
from argand.engine.result_columns import MapColumns, ResultColumns
from argand.engine.results import ClusterChange
from argand.engine.state.snapshot import (
    CheckpointError,
    StoredArray,
    StoredFleet,
    StoredMap,
    pack_arrays,
    unpack_arrays,
)
from argand.engine.stored_fleet import restore_fleet
from argand.machines.frame import NO_ROW, Frame
from argand.machines.table import Key
from argand.model.map.online_map import OnlineMap, Placements
from argand.model.map.state import NO_CLUSTER
from argand.model.settings import MAP_DEFINING, ModelSettings
from argand.model.ticks import LATE, PARTIAL, Ticks
from argand.readings.batch import Batch
from argand.readings.reading import Layout

CHANGES_KEPT = 100  # A map remembers this many of the latest changes to its clusters.


def new_map_id(settings: ModelSettings, salt: str, first: Batch) -> str:
    """Return a hash of the settings and the first reading, so that the same readings give the same id anywhere.

    A reset changes the `salt`, and so the id.
    """
    defining = {name: value for name in MAP_DEFINING if (value := getattr(settings, name)) is not None}
    layout = in_order(first.layouts[0])
    origin = msgspec.json.encode([first.keys[0], first.ids[0], table_of(first, layout)[0].tolist()])
    return _digest(msgspec.json.encode([defining, salt, layout]) + origin)


class Mapper:
    def __init__(self, name: str, map_id: str, layout: Layout, settings: ModelSettings) -> None:
        self.name, self.id = name, map_id  # The name is that of its map group.
        self.layout = Layout.shared(layout.count, layout.names, layout.is_complex)
        self.model = OnlineMap(settings, layout.count, layout.is_complex)
        self.fleet = Fleet(map_id, self.layout, settings)
        self._last_seen_ts: dict[int, int | None] = {}  # This has the time of each cluster's last reading.
        self.cluster_names: dict[int, str] = {}
        self.changes: deque[ClusterChange] = deque(maxlen=CHANGES_KEPT)

    def map(
        self,
        batch: Batch,
        ticks: Ticks,
        learn: bool,
        admitted_keys: Container[Key],
        output: Output,
        results: ResultColumns | None,
    ) -> None:
        """Place each reading, and with `learn`, learn from it. Each must fit the layout.

        The `ticks` are changed in place. The batch is cut wherever a sensor changes type. Without `results`, only the
        state and the alerts change.
        """
        fleet, values = self.fleet, table_of(batch, self.layout)
        known, watched = fleet.rows_of(batch, admitted_keys, output)
        judged = fleet.scans.step(values, watched, ticks)
        if results and (unknown := np.isnan(values)).any():
            unknown[ticks["timeliness"] == PARTIAL] = False
            counts = zip(fleet.sensors.names, unknown.sum(axis=0).tolist(), strict=True)
            output.unknown_values.update({name: count for name, count in counts if count})
        start, may_retype = 0, learn and not self.layout.is_complex
        while start < len(values):
            columns = fleet.types.step(values[start:], watched[start:], ticks[start:], may_retype)
            rows = slice(start, start + len(columns))
            start = rows.stop
            part, own_ticks = batch.take(rows), ticks[rows]
            features = fleet.windows.step(columns, watched[rows], own_ticks) if fleet.windows else columns
            placed = self.model.step(features) if learn else self.model.locate(features)
            modes, stays = fleet.modes.step(placed, known[rows], own_ticks)
            muted = fleet.mutes.mask(part, own_ticks)
            frame = Frame(part, own_ticks, watched[rows], judged[rows], values[rows], columns, modes, muted)
            is_in_alarm = fleet.observe(frame, output)
            is_late = own_ticks["timeliness"] == LATE
            output.late_readings += int(np.count_nonzero(is_late))
            self._note_clusters(placed, own_ticks["time_ms"], ~is_late)
            if results:
                verdicts = frame.novelty, placed.warming | frame.is_warming, is_in_alarm, is_late
                found = MapColumns(placed.re, placed.im, placed.error, placed.cluster, modes, *verdicts)
                results.add(part, found, self.id, self.cluster_names)
                tables = fleet.types.columns.tables(frame.values, columns, frame.usual)
                names, totals = fleet.sensors.names, fleet.sensors.totals
                output.traces.append(Trace(self.id, names, totals, part, own_ticks, known[rows], *tables, found))
                for row, change in placed.changes:
                    results.add_cluster_change(int(part.positions[row]), ClusterChange(*change))
                if len(stays):
                    output.mode_changes += self._reporter().changes(part, modes, stays)
            if may_retype and fleet.types.proposals():
                self._rearrange_model(Intervention(fleet, part.timestamp(-1), output).retype())

    def rearrange(self, layout: Layout, ts: int | None, output: Output) -> None:
        """Change to another layout. The sensors that stay keep all that has been learned of them."""
        sensors, self.layout = np.array(origins(self.layout, layout)), layout
        self._rearrange_model(Intervention(self.fleet, ts, output).change_sensors(sensor_names(layout), sensors))

    def locate(self, rows: NDArray[np.float64], key: str | None) -> Placements:
        """Place rows as that key's next readings, and change nothing."""
        fleet, machine = self.fleet, self.fleet.watched.rows.get(key, NO_ROW)
        columns = fleet.types.preview(rows, machine)
        return self.model.locate(fleet.windows.preview(columns, machine) if fleet.windows else columns)

    def name_clusters(self, names: Mapping[int, str]) -> None:
        """Name clusters, which keeps them from merging or retiring. An empty name takes a cluster's name back."""
        living = self.model.cluster_ids()
        self.cluster_names = {c: name for c, name in (self.cluster_names | dict(names)).items() if name and c in living}
        self.model.protect(self.cluster_names)

    def reset_machine(self, key: str | None, ts: int | None, output: Output) -> None:
        self._end_modes([key], ts, output)
        Intervention(self.fleet, ts, output).reset(key)

    def retire(self, ts: int | None, output: Output) -> None:
        """End every incident and every mode, as the map is about to go."""
        self._end_modes(self.fleet.known.rows, ts, output)
        Intervention(self.fleet, ts, output).end_every_incident()

    def columns(self) -> tuple[Layout, tuple[int, ...], tuple[float, ...]]:
        """Return the layout and the sensors' types. Machines can pass between maps in which these are equal."""
        return self.layout, tuple(self.fleet.types.columns.types), tuple(self.fleet.types.columns.turns)

    def stays(self) -> list[ModeChange]:
        return [self._stay(key, None) for key in self.fleet.known.rows]

    def profiles(self) -> list[Profile]:
        sensors, columns, names = self.fleet.sensors.names, self.fleet.types.columns, self.cluster_names
        return [
            profile_of(c, self.id, sensors, columns, names.get(c.id), self._last_seen_ts.get(c.id))
            for c in self.model.clusters()
        ]

    def save(self, fleet: StoredFleet, clocks: dict[str, StoredArray]) -> StoredMap:
        return StoredMap(
            id=self.id,
            layout=self.layout,
            arrays=pack_arrays(self.model.state()),
            last_seen_ts=dict(sorted(self._last_seen_ts.items())),
            changes=list(self.changes),
            cluster_names=dict(self.cluster_names),
            fleet=fleet,
            clocks=clocks,
        )

    @classmethod
    def restore(cls, name: str, settings: ModelSettings, stored: StoredMap) -> "Mapper":
        try:
            mapper = cls(name, stored.id, stored.layout, settings)
            mapper._last_seen_ts.update(stored.last_seen_ts)
            mapper.changes.extend(stored.changes)
            mapper._rearrange_model(restore_fleet(mapper.fleet, stored.fleet))
            mapper.model.restore(unpack_arrays(stored.arrays))
            mapper.name_clusters(stored.cluster_names)
        except (ValueError, TypeError) as error:
            raise CheckpointError(f"it does not hold a map: {error}") from None
        return mapper

    def reconfigure(self, settings: ModelSettings) -> None:
        """Apply other settings. Those that define the map must be the same."""
        self.model.reconfigure(settings)
        self.fleet.reconfigure(settings)

    def adopt(self, salt: str = "") -> None:
        """Prepare a map that came from elsewhere, so that its incidents and modes are announced here afresh.

        A `salt` gives it a new id, for when the original may have gone on learning.
        """
        if salt:
            self.id = _digest(f"{self.id}{salt}".encode())
        self.fleet.incidents.move_to(self.id)
        self.fleet.modes.reenter_modes()

    def take_over_from(self, old: "Mapper", output: Output) -> None:
        """Take over the machines of a map with the same columns, and its clusters' names if it is the same map."""
        self.fleet, old.fleet.incidents.map_id = old.fleet, self.id
        self.fleet.watched.note_changes()
        if old.id == self.id:
            self.name_clusters(old.cluster_names)
        else:
            old._end_modes(self.fleet.known.rows, None, output)

    def _reporter(self) -> ModeReporter:
        return ModeReporter(self.id, self.cluster_names)

    def _stay(self, key: Key, ts: int | None) -> ModeChange:
        """Return the change that would end a machine's mode, as of its last reading."""
        return self._reporter().ending(key, self.fleet.modes.stay(self.fleet.known.rows[key]), ts)

    def _end_modes(self, keys: Iterable[Key], ts: int | None, output: Output) -> None:
        for key in keys:
            if (change := self._stay(key, ts)).left is not None:
                output.mode_changes.append(change)
            self.fleet.modes.end(self.fleet.known.rows[key])

    def _rearrange_model(self, column_origins: NDArray[np.int64] | None) -> None:
        if column_origins is not None:
            are_paired = self.fleet.types.columns.partners > 0
            are_paired[::2] |= self.layout.is_complex
            self.model.rearrange(column_origins, are_paired)

    def _note_clusters(self, placed: Placements, times_ms: NDArray[np.float64], is_live: NDArray[np.bool_]) -> None:
        sightings = zip(placed.cluster[is_live].tolist(), times_ms[is_live].tolist(), strict=True)
        for cluster, time_ms in dict(sightings).items():
            self._last_seen_ts[cluster] = None if math.isnan(time_ms) else int(time_ms)
        self._last_seen_ts.pop(NO_CLUSTER, None)
        for _, (event, cluster, other) in placed.changes:
            self.changes.append(ClusterChange(event, cluster, other))
            if event in ("merged", "retired"):
                self._last_seen_ts.pop(cluster, None)


def _digest(origin: bytes) -> str:
    return hashlib.sha256(origin).hexdigest()[:12]
