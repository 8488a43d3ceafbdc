"""The incidents of machines that stop reporting. A machine has a pulse for each map that it is on."""

import math
from collections.abc import Iterable, Iterator, Mapping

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
from argand.machines.feed import AWAITED, BACK, GIVEN_UP, HEARD, NEW_MACHINE, NO_PARTITION, RESTING, Feed
from argand.machines.incidents import Evidence, Moment, Signal
from argand.model.jit.records import Rows
from argand.model.novelty.protocol import WARMING
from argand.model.ticks import DAY_MS, Ticks
from argand.readings.batch import Batch
from argand.readings.reading import Rejected, Source
from argand.readings.times import iso_time, span_text

LIVE_WITHIN_MS = 7 * DAY_MS  # A machine whose clock is further behind a command's is sending its history.

Stored = dict[str, StoredArray]


class Silence:
    def __init__(self, atlases: Mapping[str, Atlas]) -> None:
        self._atlases, self.feed = atlases, Feed()
        self._rows: dict[Mapper, dict[str | None, int]] = {}
        self._owners: dict[int, tuple[Mapper, str | None]] = {}
        self._vacant: list[int] = []

    def follow(self, batch: Batch, targets: list[Mapper | Rejected], ticks: Ticks, output: Output) -> Iterator[slice]:
        """Cut a batch into parts, each to be mapped before the next is asked for. Events come between parts."""
        indices = np.array(self._rows_of(batch, targets), np.int64)
        start = 0
        while start < len(batch):
            row = self.feed.step(indices, batch, ticks, start)
            yield slice(start, start := row + 1)
            if row < len(batch):
                self._act(batch.times_ms[row], batch.sources[row], output)

    def pass_time(self, ran_ms: float, now_ms: float, output: Output) -> None:
        self.feed.pass_time(ran_ms, now_ms)
        self._act(now_ms, None, output)

    def time_ms(self, mapper: Mapper, key: str | None) -> float:
        """Return the time of a machine's latest reading on this map, or NaN."""
        return math.nan if (row := self._row(mapper, key)) is None else float(self.feed.machines.array["time_ms"][row])

    def time_at(self, mapper: Mapper, key: str | None, sent_ms: int) -> int:
        """Return what a machine's clock showed when a command was sent."""
        if (row := self._row(mapper, key)) is None or math.isnan(now_ms := self.feed.now_ms(row)):
            return sent_ms
        delay_ms = self.feed.machines.array["least_delay_ms"][row]
        time_ms = sent_ms - (delay_ms if math.isfinite(delay_ms) else 0)
        return int(time_ms if now_ms <= time_ms <= now_ms + LIVE_WITHIN_MS else now_ms)

    def hand_over(self, old: Mapper, new: Mapper) -> None:
        self._rows[new] = self._rows.pop(old, {})
        self._owners |= {row: (new, key) for key, row in self._rows[new].items()}

    def mute(self, mapper: Mapper, key: str | None, until_ms: float) -> None:
        if (row := self._row(mapper, key)) is not None:
            self.feed.machines.array["muted_until_ms"][row] = until_ms
            if not _is_silent(mapper, key):
                self.feed.expect(row, HEARD)

    def estrange(self, mapper: Mapper) -> None:
        """Keep the habits of a map's machines, but judge none of them until it has been heard here."""
        rows, pulses = list(self._rows.get(mapper, {}).values()), self.feed.machines.array
        pulses["partition"][rows], pulses["stage"][rows], pulses["readings"][rows] = NO_PARTITION, HEARD, 0

    def forget(self, mapper: Mapper, key: str | None) -> None:
        if (row := self._rows.get(mapper, {}).pop(key, None)) is not None:
            self.feed.machines.reset(row)
            self._vacant.append(row)
            del self._owners[row]

    def remove(self, mappers: Iterable[Mapper]) -> None:
        for mapper in mappers:
            for key in list(self._rows.get(mapper, ())):
                self.forget(mapper, key)
            self._rows.pop(mapper, None)

    def save_map(self, mapper: Mapper) -> Stored:
        """In the order of its fleet."""
        own = Rows(NEW_MACHINE)
        own.resize(len(mapper.fleet.known.rows))
        for key, row in self._rows.get(mapper, {}).items():
            own.array[mapper.fleet.known.rows[key]] = self.feed.machines.array[row]
        return pack_arrays(own.state())

    def restore_map(self, mapper: Mapper, stored: Stored) -> None:
        own = _restored(Rows(NEW_MACHINE), stored, len(mapper.fleet.known.rows))
        rows = [self._add(mapper, key) for key in mapper.fleet.known.rows]
        self.feed.machines.array[rows] = own
        if not ((own["partition"] >= NO_PARTITION) & (own["partition"] < len(self.feed.partitions.array))).all():
            self.estrange(mapper)  # it came without the clocks that it was heard by

    def save(self) -> tuple[Stored, Stored]:
        return pack_arrays(self.feed.partitions.state()), pack_arrays(self.feed.outage.state())

    def restore(self, clocks: Stored, outage: Stored) -> None:
        _restored(self.feed.partitions, clocks, max((math.prod(each.shape) for each in clocks.values()), default=0))
        _restored(self.feed.outage, outage, 1)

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
                self.feed.expect(row, RESTING)
        return row

    def _row(self, mapper: Mapper, key: str | None) -> int | None:
        return self._rows.get(mapper, {}).get(key)

    def _add(self, mapper: Mapper, key: str | None) -> int:
        row = self._vacant.pop() if self._vacant else len(self._owners)
        self.feed.machines.resize(max(row + 1, len(self.feed.machines.array)))
        self._rows.setdefault(mapper, {})[key], self._owners[row] = row, (mapper, key)
        return row

    def _act(self, now_ms: float, source: Source | None, output: Output) -> None:
        if outage := self.feed.take_outage():
            length, began = span_text(outage.ended_ms - outage.began_ms), iso_time(outage.began_ms)
            output.notices.append(Notice("feed_outage", f"no machine reported for {length}, from {began}"))
        # A restore may change the order of the rows.
        for row in sorted(self.feed.news(), key=lambda row: (self._owners[row][0].id, repr(self._owners[row][1]))):
            (mapper, key), pulse = self._owners[row], self.feed.machines.array[row]
            output.changed_maps.add(mapper.name)
            if pulse["stage"] == BACK:
                self.feed.expect(row, HEARD)
                is_back = Evidence(Signal.ENDED, "silent", resolution="recovered")
                for each, its_row in self._rows_of_machine(mapper, key).items():
                    if (
                        each.fleet.report(key, is_back, Moment(int(now_ms), to_builtins(source)), output)
                        and its_row != row
                    ):
                        self.feed.wake(its_row, now_ms)
            else:
                ts = int(self.feed.now_ms(row))  # `now_ms` may be by a wrong clock
                self.feed.expect(row, self._judge(row, ts, source, output))

    def _judge(self, row: int, ts: int, source: Source | None, output: Output) -> int:
        """Act on an overdue pulse, and return its next stage."""
        (mapper, key), pulses = self._owners[row], self.feed.machines.array
        fleet, last_ms = mapper.fleet, float(pulses["time_ms"][row])
        moment, is_warming = Moment(ts, to_builtins(source)), fleet.describe(key).status == WARMING
        if pulses["stage"][row] == GIVEN_UP:
            Intervention(fleet, ts, output).give_up(key, "persisted")
            return RESTING
        others = {each: other for each, other in self._rows_of_machine(mapper, key).items() if other != row}
        if (
            max(pulses["time_ms"][list(others.values())], default=-math.inf) > (last_ms + ts) / 2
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
