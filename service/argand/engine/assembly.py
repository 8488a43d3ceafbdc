"""Builds each machine's vectors from messages that have one sensor each.

A vector goes out once a round: when every sensor that the machine has lately sent is new again, or else
when one of them repeats. Sending one for each message would teach the map the half-changed states between.
"""

import math
from array import array

from msgspec import Struct

from argand.model.settings import MAX_FEATURES
from argand.readings.reading import Entry, Layout, Reading, Rejected, quoted


class Held(Struct, array_like=True, frozen=True, gc=False):
    value: float
    ts: int | None


class PartialVector(Struct):
    sensors: dict[str, Held] = {}
    fresh: dict[str, None] = {}  # the sensors heard from in this round
    ts: int | None = None  # of its latest message
    has_gone_round: bool = False  # until then there is no telling how many sensors it has

    def copy(self) -> "PartialVector":
        return PartialVector(dict(self.sensors), dict(self.fresh), self.ts, self.has_gone_round)


def assemble(machines: dict[str | None, PartialVector], piece: Reading, max_age_s: float, max_machines: int) -> Entry:
    """Take in one sensor's value. Return the vector that it completes, if any."""
    if piece.key not in machines and len(machines) >= max_machines and not _drop_stale(machines, piece, max_age_s):
        return Rejected("too_many_keys", f"{quoted(piece.key)} is a new key, and --max-keys allows {max_machines}")
    machine = machines.get(piece.key) or machines.setdefault(piece.key, PartialVector())
    if piece.ends_round:
        return _update(machine, piece, max_age_s)
    (name,) = piece.layout.names or ()
    if name not in machine.sensors and math.isnan(piece.values[0]):  # it may only ever be text
        return None
    if name not in machine.sensors and len(machine.sensors) >= MAX_FEATURES:
        return Rejected("too_large", f"{quoted(piece.key)} already has {MAX_FEATURES} sensors")
    repeats = name in machine.fresh
    vector = _close_round(machine, piece, max_age_s) if repeats else None
    machine.sensors[name], machine.fresh[name], machine.ts = Held(piece.values[0], piece.ts), None, piece.ts
    if not repeats and machine.has_gone_round and len(machine.fresh) == len(machine.sensors):
        return _close_round(machine, piece, max_age_s)
    return vector


def _update(machine: PartialVector, update: Reading, max_age_s: float) -> Entry:
    """Take in all that has changed, and return the vector as it is now."""
    pairs = zip(update.layout.names or (), update.values, strict=True)
    news = {name: Held(value, update.ts) for name, value in pairs if name in machine.sensors or not math.isnan(value)}
    if len(machine.sensors.keys() | news.keys()) > MAX_FEATURES:
        return Rejected("too_large", f"{quoted(update.key)} would have more than {MAX_FEATURES} sensors")
    machine.sensors |= news
    machine.fresh, machine.ts = machine.fresh | dict.fromkeys(news), update.ts
    return _close_round(machine, update, max_age_s)


def _drop_stale(machines: dict[str | None, PartialVector], newcomer: Reading, max_age_s: float) -> bool:
    """Look at the machine whose turn it is, and drop it if its values are too old to use. Say whether it was."""
    key = next(iter(machines))
    machine = machines.pop(key)
    if newcomer.ts is None or machine.ts is None:
        is_stale = not machine.has_gone_round
    else:
        is_stale = newcomer.ts - machine.ts > max_age_s * 1000
    if not is_stale:
        machines[key] = machine
    return is_stale


def _close_round(machine: PartialVector, piece: Reading, max_age_s: float) -> Reading | None:
    if machine.ts is not None:
        oldest = machine.ts - max_age_s * 1000
        machine.sensors = {name: held for name, held in machine.sensors.items() if held.ts is None or held.ts >= oldest}
    stale = frozenset(machine.sensors.keys() - machine.fresh.keys())
    machine.fresh.clear()
    machine.has_gone_round = True
    values = array("d", [held.value for held in machine.sensors.values()])
    if all(map(math.isnan, values)):
        return None
    layout = Layout.shared(len(values), tuple(machine.sensors), False)
    return Reading(layout, values, piece.id, piece.key, machine.ts, piece.source, piece.carried, True, stale)
