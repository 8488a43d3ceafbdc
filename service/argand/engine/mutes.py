"""Machines and sensors that an operator has taken out of the watch for a time.

To the detector their values are unknown, so they neither alarm nor teach. The map and the clusters still see them.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from argand.readings.reading import Reading


class Mute(Struct, frozen=True):
    key: str | None
    sensor: str | None  # None is the whole machine
    until_ms: int  # by the readings' times, so that a replay ends it at the same reading


class Mutes:
    def __init__(self, sensors: list[str]) -> None:
        self._sensors = sensors
        self._by_key: dict[str | None, list[Mute]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def all(self) -> list[Mute]:
        return [mute for mutes in self._by_key.values() for mute in mutes]

    def rearrange(self, sensors: list[str]) -> None:
        self._sensors = sensors
        for key, mutes in list(self._by_key.items()):
            self._keep(key, [mute for mute in mutes if mute.sensor is None or mute.sensor in sensors])

    def add(self, mute: Mute) -> None:
        if mute.sensor is not None and mute.sensor not in self._sensors:
            raise ValueError(f"the muted sensor {mute.sensor!r} is not among the map's")
        self._by_key[mute.key] = [*(old for old in self._by_key.get(mute.key, ()) if old.sensor != mute.sensor), mute]

    def lift(self, key: str | None, sensor: str | None) -> bool:
        """End the mute of one sensor, or with None all of a machine's. Say whether there was any."""
        mutes = self._by_key.get(key, [])
        kept = [mute for mute in mutes if sensor not in (None, mute.sensor)]
        self._keep(key, kept)
        return len(kept) < len(mutes)

    def mask(self, readings: Sequence[Reading]) -> NDArray[np.bool_]:
        """Say which values of each reading are muted, and end each mute whose time has come."""
        muted = np.zeros((len(readings), len(self._sensors)), np.bool_)
        for row, reading in enumerate(readings):
            if reading.key in self._by_key:
                ts = reading.ts
                mutes = [mute for mute in self._by_key[reading.key] if ts is not None and ts < mute.until_ms]
                self._keep(reading.key, mutes)
                for mute in mutes:
                    muted[row, slice(None) if mute.sensor is None else self._sensors.index(mute.sensor)] = True
        return muted

    def _keep(self, key: str | None, mutes: list[Mute]) -> None:
        if mutes:
            self._by_key[key] = mutes
        else:
            self._by_key.pop(key, None)
