"""This module builds each machine's readings from messages that have one sensor each, or only those that changed.

A vector goes out once a *round*: when every sensor that the machine has lately sent is new again, or else when one of
them repeats. Sending one for each message would teach the map the half-changed states between.

A Sparkplug device reports by exception. Its *birth* message names its sensors, and its *death* ends their values.
"""

import math
from array import array
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from argand.model.settings import MAX_FEATURES
from argand.readings.fields import MAX_FIELDS
from argand.readings.formats.sparkplug import LEFT_OUT, as_type, is_alias
from argand.readings.reading import Entry, Layout, Reading, Rejected, Report, quoted


class Held(Struct, array_like=True, frozen=True, gc=False):
    """This is the value that a sensor last sent."""

    value: float
    ts: int | None
    newer: "Held | None" = None  # This is the value that a late one has displaced, which may have its own.

    def at(self, ts: int | None) -> "Held":
        """Return the value for a vector of this time, so that a backfill never gets into a live one."""
        return self.newer.at(ts) if self.newer and not _is_before(ts, self.newer.ts) else self

    def after(self, ts: int | None) -> "Held | None":
        """Return what to keep behind a new value of this time: the next later value, and behind that the newest.

        Either of those may be the live one, as a time can be wrong.
        """
        if not _is_before(ts, self.ts):
            return self.newer and self.newer.after(ts)
        return Held(self.value, self.ts, self.newer and (self.newer.newer or self.newer))


class PartialVector(Struct):
    sensors: dict[str, Held] = {}
    fresh: dict[str, None] = {}  # These sensors have been heard from in this round.
    ts: int | None = None  # This is the latest time in its last round.
    has_gone_round: bool = False  # Until the first round ends, the number of its sensors is not known.
    last_vector_ts: int | None = None
    birth: Report | None = None  # A device that has one reports by exception. It is replaced and never changed.

    def copy(self) -> "PartialVector":
        return replace(self, sensors=dict(self.sensors), fresh=dict(self.fresh))

    def hold(self, name: str, value: float, ts: int | None) -> None:
        newer = old.after(ts) if (old := self.sensors.get(name)) else None
        if not (self.fresh and _is_before(ts, self.ts)):
            self.ts = ts
        self.sensors[name], self.fresh[name] = Held(value, ts, newer), None


def assemble(machines: dict[str | None, PartialVector], piece: Reading, max_age_s: float, max_machines: int) -> Entry:
    """Take in one sensor's value. Return the vector that it completes, if any."""
    if piece.report and piece.report.kind == "death":
        _apply_death(machines, piece.key, piece.report.session)
        return None
    if piece.key not in machines and len(machines) >= max_machines and not _drop_stale(machines, piece, max_age_s):
        return Rejected("too_many_keys", f"{quoted(piece.key)} is a new key, and --max-keys allows {max_machines}")
    machine = machines.get(piece.key) or machines.setdefault(piece.key, PartialVector())
    if piece.ends_round:
        return _update(machine, piece, max_age_s)
    (name,) = piece.layout.names or ()
    if name not in machine.sensors and math.isnan(piece.values[0]):  # The field may only ever hold text.
        return None
    if name not in machine.sensors and len(machine.sensors) >= MAX_FEATURES:
        return Rejected("too_large", f"{quoted(piece.key)} already has {MAX_FEATURES} sensors")
    repeats = name in machine.fresh
    vector = _close_round(machine, piece, max_age_s) if repeats else None
    machine.hold(name, piece.values[0], piece.ts)
    if not repeats and machine.has_gone_round and len(machine.fresh) == len(machine.sensors):
        return _close_round(machine, piece, max_age_s)
    return vector


def _update(machine: PartialVector, update: Reading, max_age_s: float) -> Entry:
    """Take in a message that has all the sensors that changed, and return the vector as it is now."""
    values = dict(zip(update.layout.names or (), update.values, strict=True))
    if update.report:
        try:
            values = _apply_report(machine, update.report, values)
        except Rejected as rejected:
            return rejected.detached()
    news = {name: value for name, value in values.items() if name in machine.sensors or not math.isnan(value)}
    if len(machine.sensors.keys() | news.keys()) > MAX_FEATURES:
        return Rejected("too_large", f"{quoted(update.key)} would have more than {MAX_FEATURES} sensors")
    if update.report and not news:
        return None
    machine.ts = update.ts
    for name, value in news.items():
        if update.report and update.report.kind == "change":
            machine.sensors[name] = Held(value, None)
        machine.hold(name, value, update.ts)
    return _close_round(machine, update, max_age_s)


def _apply_report(machine: PartialVector, report: Report, values: dict[str, float]) -> dict[str, float]:
    """Learn a report's aliases and data types, and return its values under their names and with their signs."""
    if report.kind == "birth":
        machine.birth, machine.sensors = report, {}
    birth = machine.birth = machine.birth or Report()
    if not (report.aliases.items() <= birth.aliases.items() and report.types.items() <= birth.types.items()):
        birth = replace(birth, aliases=birth.aliases | report.aliases, types=birth.types | report.types)
        if len(birth.aliases) + len(birth.types) > 2 * MAX_FIELDS:
            raise Rejected("too_large", f"the device has more than {MAX_FIELDS} metrics")
        machine.birth = birth
    found = {}
    for given, value in values.items():
        if is_alias(name := birth.aliases.get(given, given)):
            cause = "no birth of this device has named it; send its node the command Node Control/Rebirth"
            raise Rejected("bad_field", f"a metric has only the {name}, and {cause}")
        if (datatype := birth.types.get(name)) != LEFT_OUT:
            found[name] = math.nan if datatype is None and given in report.in_doubt else as_type(value, datatype)
    return found


def _apply_death(machines: dict[str | None, PartialVector], key: str | None, session: int | None) -> None:
    """Drop the values of a dead device, or of a node and its devices. Ignore the late death of an earlier session."""
    birth = machines[key].birth if key in machines else None
    if birth is None or None in (birth.session, session) or birth.session == session:
        for own, machine in machines.items():
            if machine.birth and (own == key or (own or "").startswith(f"{key}/")):
                machine.sensors = {}


def forget_values(machines: dict[str | None, PartialVector], keys: list[str | None]) -> None:
    """Drop these machines' partial vectors. A device that reports by exception keeps its own, as it will not resend."""
    for key in keys:
        if key in machines and not machines[key].birth:
            del machines[key]


def leave_out(machine: PartialVector, is_chosen: Callable[[str], bool]) -> None:
    """Drop the sensors that new options leave out from a device that reports by exception. They would never expire."""
    if birth := machine.birth:
        left_out = [name for name in (*machine.sensors, *birth.aliases.values()) if not is_chosen(name)]
        machine.sensors = {name: held for name, held in machine.sensors.items() if is_chosen(name)}
        machine.birth = replace(birth, types=birth.types | dict.fromkeys(left_out, LEFT_OUT))


def _drop_stale(machines: dict[str | None, PartialVector], newcomer: Reading, max_age_s: float) -> bool:
    """Look at the next machine in turn, and drop it if its values are too old to use. Say whether it was dropped."""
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
    """End a machine's round, and return its vector without the values that are too old, unless that leaves none.

    Those values are dropped only in the next round, as this one's time may be wrong.
    """
    ts, values, repeated = machine.ts, {}, []
    for name, latest in list(machine.sensors.items()):
        held = latest.at(ts)
        if machine.birth or held.ts is None or not _is_before(expiry := held.ts + max_age_s * 1000, ts):
            values[name] = held.value
            if held is not latest or name not in machine.fresh:
                repeated.append(name)
        elif _is_before(expiry, machine.last_vector_ts):
            del machine.sensors[name]
    machine.fresh.clear()
    machine.has_gone_round, machine.last_vector_ts = True, ts
    if all(map(math.isnan, values.values())):
        return None
    layout, cells = Layout.shared(len(values), tuple(values), False), array("d", values.values())
    whole = Reading(layout, cells, piece.id, piece.key, ts, piece.source, piece.carried, True, frozenset(repeated))
    whole.fault = piece.fault
    return whole


def _is_before(ts: float | None, other: float | None) -> bool:
    return ts is not None and other is not None and ts < other
