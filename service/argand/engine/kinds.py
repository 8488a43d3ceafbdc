"""A *kind* of machine is the set of sensors that one map has. This module decides when sensors join and leave it.

A name joins at its second sighting, so one odd message changes nothing. Until it is *established* it leaves again once
it has been away for far longer than it was there, so boot messages do no lasting harm. Time is counted in readings.
"""

from collections.abc import Iterable

from msgspec import Struct

from argand.engine.layout import in_order
from argand.model.settings import MAX_FEATURES
from argand.readings.names import natural_order
from argand.readings.reading import Layout

ESTABLISHED_READINGS = 400  # A sensor, a machine or a kind with this many readings is never dropped unasked.
ABSENCE_RATIO = 3  # A younger sensor or kind may be away for this many times as long as it was there.
ABSENCE_MARGIN = 50  # A sensor may be away for this many readings more.
MOST_MACHINE_SENSORS = 250_000  # A kind takes new sensors freely while its machines × sensors stay below this.
SPARE_SENSORS = 32  # Any kind may have this many more sensors than it began with.
# A change of sensors copies every baseline, so the next waits for this many readings for each machine.
COOLDOWN_PER_MACHINE = 0.25


class Sighting(Struct, array_like=True, gc=False):
    """These are the first and the last of its kind's readings that had a sensor."""

    first: int
    last: int
    missed: int = 0  # This many readings since the first have lacked the sensor.


def has_gone(first: int, last: int, now: int, margin: int) -> bool:
    return now - last > ABSENCE_RATIO * (last - first) + margin


class MachineKind(Struct, eq=False):
    layout: Layout
    first: int  # This and `last` are its first and last reading, counted over all the kinds of its roster.
    last: int
    first_count: int  # It began with this many sensors.
    readings: int = 0
    machines: dict[str | None, int] = {}  # This counts each machine's readings.
    young: dict[str, Sighting] = {}  # These names of the layout are not established yet.
    last_whole: int = 0  # This is its latest reading that had every name and no other.
    waiting: dict[str, int] = {}  # These names are not in the layout. Each has its first sighting.
    rest_until: int = 0  # Its sensors do not change by themselves before this reading.

    @classmethod
    def from_layout(cls, layout: Layout, now: int) -> "MachineKind":
        layout = in_order(layout)
        return cls(layout, now, now, layout.count, young={name: Sighting(0, 0) for name in layout.names or ()})

    def share_of(self, layout: Layout) -> float:
        """Return the share of a reading's features that this kind has."""
        if layout.names is None or self.layout.names is None:
            return float(layout.names == self.layout.names and layout.count == self.layout.count)
        return len(set(layout.names).intersection(self.layout.names)) / layout.count

    def note_names(self, names: tuple[str, ...], others: tuple[str, ...]) -> list[str]:
        """Note the `names` of a reading in another layout, and return those that join. The kind lacks the `others`."""
        now, gone, present = self.readings, [], set(names) if self.young else ()
        for name, seen in list(self.young.items()):
            if now - seen.first - seen.missed >= ESTABLISHED_READINGS:
                del self.young[name]
            elif name in present:
                seen.last = now
            else:
                seen.missed += 1
                if has_gone(seen.first, max(seen.last, self.last_whole), now, ABSENCE_MARGIN):
                    gone.append(name)
        if now < self.rest_until:
            gone, joining = [], []
        else:
            joining = [name for name in others if name in self.waiting][: self.room()]
        for name in others:
            self._let_wait(name, now)
        if gone or joining:
            self.change(gone, joining)
        return joining

    def room(self) -> int:
        """Return how many more sensors the kind may take."""
        most = max(MOST_MACHINE_SENSORS // max(len(self.machines), 1), self.first_count + SPARE_SENSORS)
        return max(min(most, MAX_FEATURES) - self.layout.count, 0)

    def change(self, leaving: Iterable[str], joining: Iterable[str] = ()) -> None:
        """Remove and add sensors. The caller must leave at least one."""
        names, now = dict.fromkeys(self.layout.names or ()), self.readings
        for name in sorted(joining, key=natural_order):
            first, names[name] = self.waiting.pop(name, now), None
            self.young[name] = Sighting(first, now, now - first)
        for name in leaving:
            del names[name]
            if seen := self.young.pop(name, None):  # A name that keeps coming back is given longer each time.
                self._let_wait(name, seen.first)
        self.layout = Layout.shared(len(names), tuple(names), self.layout.is_complex)
        self.rest_until = now + int(COOLDOWN_PER_MACHINE * len(self.machines))

    def _let_wait(self, name: str, first: int) -> None:
        self.waiting[name] = self.waiting.pop(name, first)
        if len(self.waiting) > MAX_FEATURES:
            del self.waiting[next(iter(self.waiting))]
