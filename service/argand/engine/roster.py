"""A roster lists the kinds of machine in a map group, and decides which of them each reading belongs to.

A reading joins the kind that has most of its features. A machine's own kind needs only half of them, or any one once
the machine is established there. Failing that the reading starts a new kind, so one machine may be of several.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack

from argand.engine.kinds import ESTABLISHED_READINGS, MachineKind, has_gone
from argand.engine.layout import conform, describe, is_reordered, mismatch
from argand.engine.notices import Notice
from argand.readings.batch import Batch
from argand.readings.reading import Layout, Rejected, quoted

MOST_KINDS = {"topic": 32, "key": 4}  # A map group has at most this many kinds, by --map-per.
# After this many readings, a machine's list of another length is rejected, and a real kind cannot turn complex.
SETTLED_READINGS = 16
ODD_LISTS_TO_ACCEPT = 3  # This many lists in a row of one other length are no mistake, and the last is accepted.
MAX_LAYOUTS_CACHED = 256


class Fit(NamedTuple):
    kind: MachineKind
    share: float  # The kind has this share of the reading's features.
    others: tuple[str, ...]  # The kind lacks these names.


class StoredRoster(Struct):
    kinds: list[MachineKind] = []
    machines: dict[str | None, int] = {}  # This counts the readings of each machine that has a place.
    readings: int = 0
    # An idle kind may be away for this many readings more. It grows as kinds are replaced, so that too many kinds
    # cannot keep taking turns.
    patience: int = SETTLED_READINGS
    # For a machine whose lists have another length, this has that length, its readings until then, and their number.
    odd_lists: dict[str | None, tuple[int, int, int]] = {}

    def copy(self) -> "StoredRoster":
        return msgpack.decode(msgpack.encode(self), type=StoredRoster)


class Roster:
    """This routes one map group's readings. It sets `has_changed` when a kind comes, goes or changes its layout."""

    def __init__(self, most_kinds: int, stored: StoredRoster | None = None) -> None:
        self._most_kinds, self._state = most_kinds, stored.copy() if stored else StoredRoster()
        self.kinds, self.machines, self.has_changed = self._state.kinds, self._state.machines, False
        self._fits: dict[Layout, list[Fit]] = {}
        for kind in self.kinds:
            kind.layout = Layout.shared(kind.layout.count, kind.layout.names, kind.layout.is_complex)

    def save(self) -> StoredRoster:
        return self._state.copy()

    def sole_kind(self, layout: Layout) -> MachineKind | None:
        """Return the kind that has just these features, if every such reading belongs there whatever its key."""
        fits = [fit for fit in self._fits_for(layout) if fit.share >= 0.5]
        is_sole = len(fits) == 1 and (layout.names is not None or len(self.kinds) == 1)
        return fits[0].kind if is_sole and is_reordered(layout, fits[0].kind.layout) else None

    def count_all(self, kind: MachineKind, counts: Mapping[str | None, int], room: int) -> None:
        """Count readings in bulk, by key, as `route` would. This must be their `sole_kind`."""
        for key, count in counts.items():
            self._count(kind, key, count, room)
        kind.last_whole = kind.readings

    def route(
        self, batch: Batch, row: int, may_change: bool, room: int, notices: list[Notice]
    ) -> MachineKind | Rejected:
        """Return a reading's kind, and count it there. At most `room` machines have a place."""
        layout, key, kinds = batch.layouts[row], batch.keys[row], self.kinds
        try:
            if len(kinds) == 1 and is_reordered(layout, kinds[0].layout):
                kind, is_whole = kinds[0], True
            else:
                kind = self._kind_for(batch, row, may_change, notices)
                is_whole = is_reordered(layout, kind.layout)
        except Rejected as rejected:
            return rejected.detached()
        self._count(kind, key, 1, room)
        if is_whole:
            kind.last_whole = kind.readings
        return kind

    def forget(self, key: str | None) -> None:
        self._state.odd_lists.pop(key, None)
        for machines in (self.machines, *(kind.machines for kind in self.kinds)):
            machines.pop(key, None)

    def is_new_kind(self, layout: Layout) -> bool:
        """Say whether a reading has named, real sensors, of which no kind has even half."""
        is_named = layout.names is not None and not layout.is_complex
        return is_named and all(fit.share < 0.5 for fit in self._fits_for(layout))

    def add_sensors(self, kind: MachineKind, names: Sequence[str]) -> None:
        new = set(names).difference(kind.layout.names or ())
        if kind.layout.names and len(new) <= kind.room():
            kind.change([], new)
            self._note_change()

    def drop_sensors(self, kind: MachineKind, names: Sequence[str]) -> None:
        if 0 < len(names) < kind.layout.count:
            kind.change(names)
            self._note_change()

    def _count(self, kind: MachineKind, key: str | None, count: int, room: int) -> None:
        self._state.readings = kind.last = self._state.readings + count
        kind.readings += count
        if key in self.machines or len(self.machines) < room:
            self.machines[key] = self.machines.get(key, 0) + count
            kind.machines[key] = kind.machines.get(key, 0) + count

    def _kind_for(self, batch: Batch, row: int, may_change: bool, notices: list[Notice]) -> MachineKind:
        layout, key = batch.layouts[row], batch.keys[row]
        fits = self._fits_for(layout)
        if layout.is_complex and any(abs(part) > 0 for part in batch.values(row)[1::2]):
            fits = self._complex_fits(fits, may_change)
        fit = fits[0] if len(fits) == 1 else max(fits, key=lambda each: _claim(each, key), default=None)
        is_claimed = fit is not None and _claim(fit, key)[0]
        if layout.names is None and may_change and not (fit and key in fit.kind.machines):
            self._check_list(layout, key)
        if fit is None or not is_claimed:
            if may_change and (len(self.kinds) < self._most_kinds or (fit is None and self._make_room(notices))):
                return self._add_kind(layout, notices)
            if fit is None:
                raise self._refusal(layout, may_change)
        if not is_reordered(layout, fit.kind.layout):
            self._take_names(fit, batch, row, may_change, notices)
        return fit.kind

    def _take_names(self, fit: Fit, batch: Batch, row: int, may_change: bool, notices: list[Notice]) -> None:
        kind, before, layout = fit.kind, fit.kind.layout, batch.layouts[row]
        joined = kind.note_names(layout.names or (), fit.others) if may_change else []
        notices += [
            Notice("new_field", f"the new field {quoted(name)} is used once it has warmed up") for name in joined
        ]
        if kind.layout is not before:
            self._note_change()
        elif fit.others and not (may_change and kind.room()):
            why = "has no room for it" if may_change else "is frozen"
            notices += [
                Notice("new_field", f"the field {quoted(name)} is left out: its map {why}") for name in fit.others
            ]
        if fit.others and any(map(math.isnan, values := batch.values(row))):
            conform(values, layout, kind.layout)  # This rejects the reading if its only known values are left out.

    def _fits_for(self, layout: Layout) -> list[Fit]:
        if (fits := self._fits.get(layout)) is None:
            if len(self._fits) >= MAX_LAYOUTS_CACHED:
                self._fits.clear()
            fits = self._fits[layout] = []
            for kind in self.kinds:
                if share := kind.share_of(layout):
                    known = set(kind.layout.names or ())
                    fits.append(Fit(kind, share, tuple(name for name in layout.names or () if name not in known)))
        return fits

    def _complex_fits(self, fits: list[Fit], may_change: bool) -> list[Fit]:
        """Return the fits for a complex reading. Remove a young real kind, whose readings were real by chance."""
        for kind, share, _ in fits:
            if may_change and share == 1 and kind.readings < SETTLED_READINGS and not kind.layout.is_complex:
                self._remove(kind)
        return [fit for fit in fits if fit.kind.layout.is_complex]

    def _check_list(self, layout: Layout, key: str | None) -> None:
        """Reject a settled machine's list of another length, until it has sent several in a row.

        Nothing in a list says what it holds, so one that is cut short must not pass for another kind.
        """
        odd_lists = self._state.odd_lists
        if (readings := self.machines.get(key, 0)) >= SETTLED_READINGS:
            length, then, count = odd_lists.pop(key, (0, 0, 0))
            count = count + 1 if (length, then) == (layout.width, readings) else 1
            if count < ODD_LISTS_TO_ACCEPT:
                odd_lists[key] = layout.width, readings, count
                raise mismatch(layout, max(self.kinds, key=lambda kind: kind.machines.get(key, 0)).layout)

    def _make_room(self, notices: list[Notice]) -> bool:
        """Remove the smallest kind that is idle and not established, and say whether there was one."""
        state = self._state
        idle = [
            kind
            for kind in self.kinds
            if kind.readings < ESTABLISHED_READINGS and has_gone(kind.first, kind.last, state.readings, state.patience)
        ]
        if not idle:
            state.readings += 1  # Time passes, even if nothing else is mapped.
            return False
        least = min(idle, key=lambda kind: (kind.readings, kind.last))
        self._remove(least)
        state.patience += 1
        text = f"the map of {describe(least.layout)} was dropped after {least.readings} reading(s), to make room"
        notices.append(Notice("kinds_full", text))
        return True

    def _add_kind(self, layout: Layout, notices: list[Notice]) -> MachineKind:
        if self.kinds:
            notices.append(Notice("new_kind", f"readings with {describe(layout)} get a map of their own"))
        self.kinds.append(MachineKind.from_layout(layout, self._state.readings))
        self._note_change()
        return self.kinds[-1]

    def _remove(self, kind: MachineKind) -> None:
        self.kinds.remove(kind)
        self._note_change()

    def _refusal(self, layout: Layout, may_change: bool) -> Rejected:
        if may_change and self._most_kinds > 1:
            return Rejected(
                "wrong_layout", f"no map has {describe(layout)}, and {self._most_kinds} kinds of machine are the limit"
            )
        return mismatch(layout, max(self.kinds, key=lambda kind: kind.readings).layout)

    def _note_change(self) -> None:
        self.has_changed, self._fits = True, {}


def _claim(fit: Fit, key: str | None) -> tuple[bool, bool, float, bool, int]:
    """Return a sort key for how well a kind suits a reading. The first item says whether it may have it at all."""
    own = fit.kind.machines.get(key, 0)
    is_claimed = fit.share > 0.5 or (own > 0 and fit.share == 0.5) or own >= ESTABLISHED_READINGS
    return is_claimed, own >= ESTABLISHED_READINGS and fit.share >= 0.5, fit.share, own > 0, fit.kind.readings
