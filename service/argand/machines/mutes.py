"""A mute takes a machine, or one of its sensors, out of the alarms for a time that an operator gives.

To the detector the muted values are unknown, so they neither alarm nor teach. The map and the clusters still see them.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from argand.machines.frame import Sensors
from argand.model.ticks import Ticks
from argand.readings.batch import Batch


class Mute(Struct, frozen=True, omit_defaults=True):
    key: str | None
    sensor: str | None  # None mutes the whole machine.
    until_ms: int  # This is by the machine's clock, so that a replay ends the mute at the same reading.
    from_ms: int | None = None  # It is None for a mute that began when it was given.

    def covers(self, time_ms: float) -> bool:
        return (self.from_ms is None or self.from_ms <= time_ms) and time_ms < self.until_ms

    def overlaps(self, other: "Mute") -> bool:
        starts = [each for each in (self.from_ms, other.from_ms) if each is not None]
        return self.sensor == other.sensor and all(start < min(self.until_ms, other.until_ms) for start in starts)

    def moved(self, by_ms: int) -> "Mute":
        from_ms = None if self.from_ms is None else self.from_ms + by_ms
        return replace(self, from_ms=from_ms, until_ms=self.until_ms + by_ms)


class Mutes:
    def __init__(self, sensors: Sensors) -> None:
        self._sensors = sensors
        self._by_key: dict[str | None, list[Mute]] = {}

    def all(self) -> list[Mute]:
        return [mute for mutes in self._by_key.values() for mute in mutes]

    def drop_unknown_sensors(self) -> None:
        for key, mutes in list(self._by_key.items()):
            self._keep(key, [mute for mute in mutes if mute.sensor is None or mute.sensor in self._sensors.names])

    def add(self, mute: Mute) -> None:
        if mute.sensor is not None and mute.sensor not in self._sensors.names:
            raise ValueError(f"the muted sensor {mute.sensor!r} is not among the map's")
        self._by_key[mute.key] = [*(old for old in self._by_key.get(mute.key, ()) if not old.overlaps(mute)), mute]

    def of(self, key: str | None) -> list[Mute]:
        return self._by_key.get(key, [])

    def lift(self, key: str | None, sensor: str | None) -> bool:
        """End the mute of one sensor, or with None all of a machine's. Say whether there was any."""
        mutes = self._by_key.get(key, [])
        kept = [mute for mute in mutes if sensor not in (None, mute.sensor)]
        self._keep(key, kept)
        return len(kept) < len(mutes)

    def mask(self, batch: Batch, ticks: Ticks) -> NDArray[np.bool_] | None:
        """Return which values of each reading are muted, or None if there are no mutes. Drop those that are over."""
        if not self._by_key:
            return None
        names = self._sensors.names
        muted = np.zeros((len(batch), len(names)), np.bool_)
        for row, key in enumerate(batch.keys.tolist()):
            if key in self._by_key:
                mutes, tick = self._by_key[key], ticks[row]
                if jump_ms := int(tick["jump_ms"]):  # A mute keeps its length when the machine's clock is set.
                    mutes = [mute.moved(jump_ms) for mute in mutes]
                self._keep(key, mutes := [mute for mute in mutes if tick["time_ms"] < mute.until_ms])
                for mute in (each for each in mutes if each.covers(tick["time_ms"])):
                    muted[row, slice(None) if mute.sensor is None else names.index(mute.sensor)] = True
        return muted

    def _keep(self, key: str | None, mutes: list[Mute]) -> None:
        if mutes:
            self._by_key[key] = mutes
        else:
            self._by_key.pop(key, None)
