"""Runs an engine for one stream, which counts as one machine and has one map."""

import math
import sys
import warnings
from array import array
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from argand.engine.engine import Engine
from argand.engine.layout import are_alike, as_matrix, conform, in_order
from argand.engine.output import Output
from argand.engine.roster import SETTLED_READINGS
from argand.engine.settings import WHOLE_TOPIC, EngineSettings
from argand.engine.state.codec import seal, unseal
from argand.engine.state.compatibility import check_settings
from argand.engine.state.snapshot import CheckpointError, Snapshot, StoredMapGroup
from argand.engine.view import MapView
from argand.library.inputs import Table
from argand.library.options import with_keyword_hint
from argand.model.map.online_map import OnlineMap, Placements
from argand.model.settings import ModelSettings
from argand.readings.reading import Layout, Line, Reading, Rejected
from argand.readings.settings import ReadingSettings

MAX_QUEUED = 256
ANY_NUMBER_OF_KEYS = EngineSettings(max_keys=sys.maxsize)
KEYS_LISTED = 5


class Learner:
    """Queues single readings and learns them together, because a call on the engine costs far more than a row.

    Every question first learns what is queued, and batches change no result, so the queue affects only speed.
    """

    def __init__(self, settings: ModelSettings, key: str | None = None) -> None:
        self.settings = settings
        self._engine = Engine(settings, ANY_NUMBER_OF_KEYS, most_kinds=1)
        self._key = key  # The whole stream counts as this machine.
        self._map: MapView | None = None
        self._layout: Layout | None = None  # The map and the queued rows have this layout.
        self._queued: list[array[float]] = []

    @classmethod
    def from_checkpoint(cls, snapshot: Snapshot, settings: ModelSettings, key: str | None) -> Self:
        """Continue as one machine of a checkpoint, on the map that has most of that machine's readings."""
        check_settings(snapshot.settings | {"map_per": "topic"}, settings, ANY_NUMBER_OF_KEYS)
        if not snapshot.maps:
            return cls(settings)
        stored = snapshot.maps.get((key or "") if snapshot.settings.get("map_per") == "key" else WHOLE_TOPIC)
        if stored is None or (key and key not in stored.roster.machines):
            keys = [name for each in snapshot.maps.values() for name in each.roster.machines]
            raise CheckpointError(f"it has no map for the key {key!r}; its keys include {keys[:KEYS_LISTED]}")
        if len(stored.roster.machines) == 1:
            (key,) = stored.roster.machines
        elif key not in stored.roster.machines:
            key = None
        kind, main = max(
            zip(stored.roster.kinds, stored.maps, strict=True),
            key=lambda both: (both[0].machines.get(key, 0), both[0].readings),
        )
        learner = cls(settings, key)
        learner._engine.restore_map_group(WHOLE_TOPIC, StoredMapGroup(replace(stored.roster, kinds=[kind]), [main]))
        learner._follow_map()
        return learner

    def __getstate__(self) -> tuple[dict[str, Any], str | None, bytes]:
        """Pickle and copy the state in the checkpoint's format, which later releases can open."""
        return self.settings.model_dump(), self._key, seal(self.snapshot())

    def __setstate__(self, state: tuple[dict[str, Any], str | None, bytes]) -> None:
        settings, key, sealed = state
        Learner.__init__(self, ModelSettings(**settings), key)
        self._engine.restore(unseal(sealed, Snapshot))
        self._follow_map()

    def snapshot(self) -> Snapshot:
        self._learn_queue()
        return self._engine.snapshot()

    def reconfigure(self, settings: ModelSettings) -> None:
        """Continue under other settings. Raise `CheckpointError` if they would change what the coordinates mean."""
        self._learn_queue()
        self._engine.reconfigure(settings, ANY_NUMBER_OF_KEYS, ReadingSettings())
        self.settings = settings

    def map(self) -> MapView | None:
        """Return the map with everything learned, or None before the first reading."""
        self._learn_queue()
        return self._map

    def learn_reading(self, layout: Layout, values: "array[float]") -> None:
        if self._layout is None or not self._has_the_maps_features(layout):
            self._learn_at_once(layout, values)
            return
        self._queued.append(values if layout is self._layout else conform(values, layout, self._layout))
        if len(self._queued) == MAX_QUEUED:
            self._learn_queue()

    def learn_table(self, table: Table) -> None:
        """Learn row by row until the map has the table's features, and then learn the remaining rows in one call."""
        layout = table.real_layout
        if not table.is_valid_array():
            for reading in table.readings():  # All are read first, so a table with a bad value teaches nothing.
                self.learn_reading(*reading)
            return
        for index in range(len(table.rows)):
            if layout and self._layout and self._has_the_maps_features(layout):
                remaining = Table(table.names, table.rows[index:]).arranged_as(self._layout)
                self._learn_queue()
                _warn(self._engine.learn_rows(self._layout, remaining, self._key))
                return
            self.learn_reading(*table.reading(index))

    def locate(self, table: Table) -> Placements:
        if learned := self.map():
            return learned.locate(table.arranged_as(learned.layout), self._key)
        # River asks before the first reading is learned. Every reading then gets the place of one with no known value.
        blank = OnlineMap(self.settings.model_copy(update={"window": None}), 1, False)
        return blank.locate(np.full((len(table.rows), 1), math.nan))

    def score(self, table: Table) -> NDArray[np.float64]:
        if learned := self.map():
            return learned.score(table.arranged_as(learned.layout), self._key)
        return np.zeros(len(table.rows))

    def _has_the_maps_features(self, layout: Layout) -> bool:
        return layout is self._layout or (self._layout is not None and are_alike(layout, self._layout))

    def _learn_queue(self) -> None:
        if self._queued and self._layout:
            rows, self._queued = as_matrix(self._queued), []
            _warn(self._engine.learn_rows(self._layout, rows, self._key))

    def _learn_at_once(self, layout: Layout, values: "array[float]") -> None:
        """Learn a reading that may start the map or change its features."""
        learned, is_introduction = self.map(), False
        if learned and _has_only_new_sensors(learned, layout):
            # With the map's sensors added as unknown, the engine lets the new ones join at their second sighting.
            names = (*(layout.names or ()), *(learned.layout.names or ()))
            values = values + array("d", [math.nan] * learned.layout.count * (1 + layout.is_complex))
            layout, is_introduction = Layout.shared(len(names), names, layout.is_complex), True
        elif learned and not _may_turn_complex(learned, layout):
            # This raises if the reading does not fit the map. The engine would take it for another kind of machine.
            conform(values, layout, learned.layout)
        output = self._engine.process([Reading(layout, values, None, self._key, None, Line(0))])
        self._follow_map()
        _warn(output)
        (outcome,) = output.outcomes
        if isinstance(outcome, Rejected) and not is_introduction:
            raise outcome

    def _follow_map(self) -> None:
        self._map = self._engine.view.map_for(self._key)
        self._layout = self._map.layout if self._map else None


def _warn(output: Output) -> None:
    """Pass on the engine's advice about the settings, such as a `context` that names no sensor."""
    for notice in output.notices:
        if notice.kind == "sensor_hint":
            warnings.warn(with_keyword_hint(notice.text), stacklevel=2)


def _has_only_new_sensors(learned: MapView, layout: Layout) -> bool:
    """Return whether a young map, which may not have met all its sensors yet, has none of a reading's."""
    if learned.readings_learned >= SETTLED_READINGS or not (layout.names and learned.layout.names):
        return False
    return set(layout.names).isdisjoint(learned.layout.names)


def _may_turn_complex(learned: MapView, layout: Layout) -> bool:
    """Return whether a young map of real features is being given the same features with complex values."""
    has_same_features = (
        layout.count == learned.layout.count and in_order(layout).names == in_order(learned.layout).names
    )
    return layout.is_complex and has_same_features and learned.readings_learned < SETTLED_READINGS
