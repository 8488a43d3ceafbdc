"""The incidents of machines that stop reporting. A machine has a pulse for each map that it is on."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
from msgspec import to_builtins

from argand.engine.atlas import Atlas
from argand.engine.interventions import Intervention
from argand.engine.kinds import ESTABLISHED
from argand.engine.mapper import Mapper
from argand.engine.notices import Notice
from argand.engine.output import Output
from argand.engine.state.snapshot import CheckpointError, StoredArray, pack_arrays, unpack_arrays
from argand.machines.alerts import Subject
from argand.machines.incidents import Evidence, Moment, Signal
from argand.machines.monitors.pulses import AWAITED, BACK, GIVEN_UP, HEARD, NEW_PULSE, NO_PARTITION, RESTING, Pulses
from argand.model.jit.records import Rows
from argand.model.novelty.protocol import WARMING
from argand.readings.batch import Batch
from argand.readings.reading import Rejected, Source
from argand.readings.times import iso_time, span_text

Stored = dict[str, StoredArray]


class Silence:
    def __init__(self, atlases: Mapping[str, Atlas]) -> None:
        self._atlases, self._pulses = atlases, Pulses()
        self._rows: dict[Mapper, dict[str | None, int]] = {}
        self._owners: dict[int, tuple[Mapper, str | None]] = {}
        self._vacant: list[int] = []

    def follow(self, batch: Batch, targets: list[Mapper | Rejected], output: Output) -> Iterator[slice]:
        """Cut a batch into parts, each to be mapped before the next is asked for. Events come between parts."""
        indices = np.array(self._rows_of(batch, targets), np.int64)
        times_ms = np.where(indices < 0, math.nan, batch.times_ms)
        start = 0
        while start < len(batch):
            row = self._pulses.step(indices, batch.partitions, times_ms, start)
            yield slice(start, start := row + 1)
            if row < len(batch):
                self._act(times_ms[row], batch.sources[row], output)

    def catch_up(self, partitions: Collection[int], output: Output) -> None:
        if not math.isnan(now_ms := self._pulses.catch_up(partitions)):
            self._act(now_ms, None, output)

    def patience_ms(self) -> float:
        return self._pulses.patience_ms()

    def hand_over(self, old: Mapper, new: Mapper) -> None:
        self._rows[new] = self._rows.pop(old, {})
        self._owners |= {row: (new, key) for key, row in self._rows[new].items()}

    def mute(self, mapper: Mapper, key: str | None, until_ms: float) -> None:
        if (row := self._row(mapper, key)) is not None:
            self._pulses.machines.array["muted_until_ms"][row] = until_ms
            if not _is_silent(mapper, key):
                self._pulses.expect(row, HEARD)

    def estrange(self, mapper: Mapper) -> None:
        """Keep the habits of a map's machines, but judge none of them until it has been heard here."""
        rows, pulses = list(self._rows.get(mapper, {}).values()), self._pulses.machines.array
        pulses["partition"][rows], pulses["stage"][rows] = NO_PARTITION, HEARD

    def forget(self, mapper: Mapper, key: str | None) -> None:
        if (row := self._rows.get(mapper, {}).pop(key, None)) is not None:
            self._pulses.machines.reset(row)
            self._vacant.append(row)
            del self._owners[row]

    def remove(self, mappers: Iterable[Mapper]) -> None:
        for mapper in mappers:
            for key in list(self._rows.get(mapper, ())):
                self.forget(mapper, key)
            self._rows.pop(mapper, None)

    def save_map(self, mapper: Mapper) -> Stored:
        """In the order of its fleet."""
        own = Rows(NEW_PULSE)
        own.resize(len(mapper.fleet.known.rows))
        for key, row in self._rows.get(mapper, {}).items():
            own.array[mapper.fleet.known.rows[key]] = self._pulses.machines.array[row]
        return pack_arrays(own.state())

    def restore_map(self, mapper: Mapper, stored: Stored) -> None:
        own = _restored(Rows(NEW_PULSE), stored, len(mapper.fleet.known.rows))
        rows = [self._add(mapper, key) for key in mapper.fleet.known.rows]
        self._pulses.machines.array[rows] = own
        if not ((own["partition"] >= NO_PARTITION) & (own["partition"] < len(self._pulses.clocks.array))).all():
            self.estrange(mapper)  # it came without the clocks that it was heard by

    def save(self) -> tuple[Stored, Stored]:
        return pack_arrays(self._pulses.clocks.state()), pack_arrays(self._pulses.outage.state())

    def restore(self, clocks: Stored, outage: Stored) -> None:
        _restored(self._pulses.clocks, clocks, max((math.prod(each.shape) for each in clocks.values()), default=0))
        _restored(self._pulses.outage, outage, 1)

    def _rows_of(self, batch: Batch, targets: list[Mapper | Rejected]) -> list[int]:
        keys = batch.keys.tolist()
        try:
            by_mapper: Mapping[Mapper | Rejected, dict[str | None, int]] = self._rows  # type: ignore[assignment]
            return [by_mapper[target][key] for key, target in zip(keys, targets, strict=True)]
        except KeyError:
            return list(map(self._row_for, keys, batch.timestamps(), targets))

    def _row_for(self, key: str | None, ts: int | None, target: Mapper | Rejected) -> int:
        if isinstance(target, Rejected) or key not in self._atlases[target.name].roster.machines:
            return -1
        if (row := self._row(target, key)) is None:
            row = self._add(target, key)
            if len(self._atlases[target.name].mappers) > 1 and ts is not None:  # it may be silent on another
                self._pulses.expect(row, RESTING)
        return row

    def _row(self, mapper: Mapper, key: str | None) -> int | None:
        return self._rows.get(mapper, {}).get(key)

    def _add(self, mapper: Mapper, key: str | None) -> int:
        row = self._vacant.pop() if self._vacant else len(self._owners)
        self._pulses.machines.resize(max(row + 1, len(self._pulses.machines.array)))
        self._rows.setdefault(mapper, {})[key], self._owners[row] = row, (mapper, key)
        return row

    def _act(self, now_ms: float, source: Source | None, output: Output) -> None:
        if outage := self._pulses.take_outage():
            length, began = span_text(outage.ended_ms - outage.began_ms), iso_time(outage.began_ms)
            output.notices.append(Notice("feed_outage", f"no machine reported for {length}, from {began}"))
        # A restore may change the order of the rows.
        for row in sorted(self._pulses.news(), key=lambda row: (self._owners[row][0].id, repr(self._owners[row][1]))):
            (mapper, key), pulse = self._owners[row], self._pulses.machines.array[row]
            output.changed_maps.add(mapper.name)
            if pulse["stage"] == BACK:
                self._pulses.expect(row, HEARD)
                is_back = Evidence(Signal.ENDED, "silent", resolution="recovered")
                for each, its_row in self._rows_of_machine(mapper, key).items():
                    if (
                        each.fleet.report(key, is_back, Moment(int(now_ms), to_builtins(source)), output)
                        and its_row != row
                    ):
                        self._pulses.wake(its_row, now_ms)
            else:
                ts = int(pulse["last_ms"] + self._pulses.silence_ms(row))  # `now_ms` may be by a wrong clock
                self._pulses.expect(row, self._judge(row, ts, source, output))

    def _judge(self, row: int, ts: int, source: Source | None, output: Output) -> int:
        """Act on an overdue pulse, and return its next stage."""
        (mapper, key), pulses = self._owners[row], self._pulses.machines.array
        fleet, last_ms = mapper.fleet, float(pulses["last_ms"][row])
        moment, is_warming = Moment(ts, to_builtins(source)), fleet.describe(key).status == WARMING
        if pulses["stage"][row] == GIVEN_UP:
            Intervention(fleet, ts, output).give_up(key, "persisted")
            return RESTING
        others = {each: other for each, other in self._rows_of_machine(mapper, key).items() if other != row}
        if (
            max(pulses["last_ms"][list(others.values())], default=-math.inf) > (last_ms + ts) / 2
        ):  # it goes on, with other sensors
            is_expected = pulses["sightings"][row] >= ESTABLISHED and not is_warming
            if is_expected and (evidence := fleet.missing.lose(fleet.row_to_change(key))):
                fleet.report(key, evidence, moment, output)
            return AWAITED
        is_told = any(_is_silent(each, key) for each in others)
        if not is_told and not is_warming:
            fleet.report(key, Evidence(Signal.FOUND, "silent", since=int(last_ms)), moment, output)
            for other in others.values():  # a reading on any map ends it
                pulses["stage"][other] = RESTING if pulses["stage"][other] == HEARD else pulses["stage"][other]
        return RESTING

    def _rows_of_machine(self, mapper: Mapper, key: str | None) -> dict[Mapper, int]:
        holding = self._atlases[mapper.name].holding(key)
        return {each: row for each in holding if (row := self._row(each, key)) is not None}


def _is_silent(mapper: Mapper, key: str | None) -> bool:
    return Subject(key, "silent") in mapper.fleet.incidents.current


def _restored(rows: Rows, stored: Stored, count: int) -> np.ndarray:
    rows.resize(count)
    try:
        if stored:
            rows.restore(unpack_arrays(stored))
    except (ValueError, TypeError) as error:
        raise CheckpointError(f"it does not hold the machines' sightings: {error}") from None
    return rows.array
