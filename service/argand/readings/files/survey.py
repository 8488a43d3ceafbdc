"""This module tells from the keys and times of a file's rows how the file is arranged."""

from collections import Counter, deque
from statistics import median_low
from typing import Literal

from argand.readings.reading import Entry, Line, Reading

MAX_SERIES = 100_000  # Machines and sensors beyond these are not remembered.
LONG_RUN_TIMES = 3  # A run of one machine's rows is long if it has this many different times.
# A file is grouped by machine, day by day, if it has at least one overlap for this many returns.
RETURNS_FOR_OVERLAP = 4
ENOUGH_EVIDENCE = 50  # This many steps in time, or returns, show that a file is in order.

Arrangement = Literal["grouped by sensor", "grouped by machine", "newest first"]


class MachineSurvey:
    """It follows rows that each hold a whole reading.

    A *run* is one machine's consecutive rows. A *return* is a run of a machine that has had one before. An *overlap* is
    a long run that starts before the long run above it, of another machine, ends. Late rows and wrong clocks in a file
    that is in order of arrival make few overlaps, because its machines take short turns.
    """

    def __init__(self) -> None:
        self._latest: dict[object, int] = {}  # This is the time of each series' last row.
        self._forward = self._back = 0  # These count the steps from one of a series' times to its next.
        self._keys: set[str | None] = set()
        self._returns = self._overlaps = self._untimed = 0
        self._goes_back = False  # Some run, however short, starts before the long run above it ends.
        self._key: str | None = None  # This and the next two describe the present run.
        self._first_times: list[int] = []
        self._last_times: deque[int] = deque(maxlen=LONG_RUN_TIMES)
        # This is the key and the end time of the last long run.
        self._long_run_above: tuple[str | None, int] | None = None

    def follow(self, line: Line, entry: Entry) -> None:
        if type(entry) is not Reading:
            return
        key, ts, times = entry.key, entry.ts, self._last_times
        if ts is None:
            self._untimed += 1
            return
        series = (key, entry.layout) if entry.is_partial and not entry.ends_round else key
        before = self._latest.get(series)
        if before is not None:
            self._forward += ts > before
            self._back += ts < before
        if before is not None or len(self._latest) < MAX_SERIES:
            self._latest[series] = ts
        if key != self._key or not times:
            self._end_run()
            self._key = key
            self._returns += key in self._keys
            if len(self._keys) < MAX_SERIES:
                self._keys.add(key)
        elif ts == times[-1]:
            return
        if len(times) < LONG_RUN_TIMES:
            self._first_times.append(ts)
        times.append(ts)

    def is_in_order(self) -> bool:
        """Say whether the rows so far show that the file needs no sorting. One machine's rows alone never do."""
        if not self._keys:
            return self._untimed >= ENOUGH_EVIDENCE
        takes_turns = self._returns >= ENOUGH_EVIDENCE and self._returns > RETURNS_FOR_OVERLAP * self._overlaps
        return self._forward >= max(ENOUGH_EVIDENCE, self._back) and (takes_turns or self._keys == {None})

    def finish(self) -> Arrangement | None:
        """Return the arrangement of all the rows, if it is one that calls for sorting."""
        self._end_run()
        if self._back > 2 * self._forward:
            return "newest first"
        is_grouped = self._returns <= RETURNS_FOR_OVERLAP * self._overlaps if self._returns else self._goes_back
        return "grouped by machine" if is_grouped else None

    def _end_run(self) -> None:
        """Close the present run. Each end is the median of the times there, which one wrong time cannot move."""
        if not self._first_times:
            return
        start, end = sorted([median_low(self._first_times), median_low(self._last_times)])
        is_long = len(self._first_times) == LONG_RUN_TIMES
        if self._long_run_above and self._long_run_above[0] != self._key and start <= self._long_run_above[1]:
            self._goes_back = True
            self._overlaps += is_long
        if is_long:
            self._long_run_above = self._key, end
        self._first_times.clear()
        self._last_times.clear()


class SensorSurvey(MachineSurvey):
    """It follows rows with one sensor each, which historians often export one sensor after another."""

    def __init__(self) -> None:
        super().__init__()
        self._rows: Counter[tuple[str | None, object]] = Counter()  # These are counted by machine and sensor.
        # This is each machine's latest time from a sensor's third or later row.
        self._latest_repeat_ms: dict[str | None, int] = {}
        self.goes_back_at: Line | None = None

    def follow(self, line: Line, entry: Entry) -> None:
        """Look for a sensor's first row that is older than the third or a later row of another."""
        if self.goes_back_at:
            return
        super().follow(line, entry)
        if type(entry) is not Reading or entry.ts is None or len(self._rows) >= MAX_SERIES:
            return
        sensor = entry.key, entry.layout
        rows = self._rows[sensor] = self._rows[sensor] + 1
        if rows > 2:
            self._latest_repeat_ms[entry.key] = entry.ts
        if rows == 1 and entry.ts < self._latest_repeat_ms.get(entry.key, entry.ts):
            self.goes_back_at = line

    def is_in_order(self) -> bool:
        """Say no, because another sensor may begin anywhere."""
        return False

    def finish(self) -> Arrangement | None:
        return "grouped by sensor" if self.goes_back_at else super().finish()
