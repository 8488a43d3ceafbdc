"""Notices a table with one sensor a row that is grouped by sensor, as historians often export it."""

from collections import Counter

from argand.readings.reading import Reading

MAX_SENSORS_WATCHED = 10_000


class SensorOrder:
    def __init__(self) -> None:
        self._rows: Counter[tuple[str | None, object]] = Counter()  # by machine and sensor
        self._latest_repeat_ms: dict[str | None, int] = {}

    def goes_back(self, piece: Reading) -> bool:
        """Whether this is a sensor's first row, and older than the third or a later row of another."""
        sensor = piece.key, piece.layout
        if piece.ts is None or len(self._rows) >= MAX_SENSORS_WATCHED:
            return False
        self._rows[sensor] += 1
        if self._rows[sensor] > 2:
            self._latest_repeat_ms[piece.key] = piece.ts
        return self._rows[sensor] == 1 and piece.ts < self._latest_repeat_ms.get(piece.key, piece.ts)
