"""A kind of machine: the sensors that one map has, and how they come and go.

A name joins at its second sighting, so one odd message changes nothing. Until it is established it leaves again once it
has been away for far longer than it was there, so boot messages do no lasting harm. Time is counted in readings.
"""

from collections.abc import Iterable

from msgspec import Struct

from argand.engine.layout import in_order
from argand.model.settings import MAX_FEATURES
from argand.readings.names import natural_order
from argand.readings.reading import Layout

ESTABLISHED = 400  # readings; such a sensor, machine or kind is never dropped unasked
LIFESPANS, PATIENCE = 3, 50  # what is not established may be away for so many of the first, and so many readings more
MOST_CELLS, SPARE_SENSORS = 250_000, 32  # machines × sensors, beyond which a kind gains only so many in all
REST = 0.25  # readings between changes, for each machine: a change copies all their baselines


class Sighting(Struct, array_like=True, gc=False):
    first: int
    last: int
    missed: int = 0  # readings since the first that lacked it


def has_gone(first: int, last: int, now: int, patience: int) -> bool:
    return now - last > LIFESPANS * (last - first) + patience


class MachineKind(Struct, eq=False):
    layout: Layout
    first: int  # by the roster's count, as is `last`
    last: int
    first_count: int  # of its sensors
    readings: int = 0
    machines: dict[str | None, int] = {}  # the readings of each
    young: dict[str, Sighting] = {}  # the layout's names that are not established
    last_whole: int = 0  # its latest reading that had every name and no other
    waiting: dict[str, int] = {}  # other names, each with its first sighting
    rest_until: int = 0

    @classmethod
    def founded(cls, layout: Layout, now: int) -> "MachineKind":
        layout = in_order(layout)
        return cls(layout, now, now, layout.count, young={name: Sighting(0, 0) for name in layout.names or ()})

    def share_of(self, layout: Layout) -> float:
        """Of a reading's features, that this kind has."""
        if layout.names is None or self.layout.names is None:
            return float(layout.names == self.layout.names and layout.count == self.layout.count)
        return len(set(layout.names).intersection(self.layout.names)) / layout.count

    def sight(self, names: tuple[str, ...], others: tuple[str, ...]) -> list[str]:
        """Note the names of a reading in another layout, of which the kind lacks the `others`. Return any that join."""
        now, gone, present = self.readings, [], set(names) if self.young else ()
        for name, seen in list(self.young.items()):
            if now - seen.first - seen.missed >= ESTABLISHED:
                del self.young[name]
            elif name in present:
                seen.last = now
            else:
                seen.missed += 1
                if has_gone(seen.first, max(seen.last, self.last_whole), now, PATIENCE):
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
        most = min(max(MOST_CELLS // max(len(self.machines), 1), self.first_count + SPARE_SENSORS), MAX_FEATURES)
        return max(most - self.layout.count, 0)

    def change(self, leaving: Iterable[str], joining: Iterable[str] = ()) -> None:
        """At least one name must stay or join."""
        names, now = dict.fromkeys(self.layout.names or ()), self.readings
        for name in sorted(joining, key=natural_order):
            first, names[name] = self.waiting.pop(name, now), None
            self.young[name] = Sighting(first, now, now - first)
        for name in leaving:
            del names[name]
            if seen := self.young.pop(name, None):  # one that keeps coming back is given longer each time
                self._let_wait(name, seen.first)
        self.layout = Layout.shared(len(names), tuple(names), self.layout.is_complex)
        self.rest_until = now + int(REST * len(self.machines))

    def _let_wait(self, name: str, first: int) -> None:
        self.waiting[name] = self.waiting.pop(name, first)
        if len(self.waiting) > MAX_FEATURES:
            del self.waiting[next(iter(self.waiting))]
