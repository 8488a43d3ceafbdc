"""This is the engine that `serve`, `map`, `demo` and `StreamMap` share.

Its rules:

- State changes only through `process`, `learn_rows`, `pass_time`, `execute`, `deploy`, `reconcile`, `rewind`
  and `follow_fields`. Each returns one `Output`, and the engine keeps nothing to be collected later.
- State leaves and returns only as a snapshot, which shares nothing that changes with the engine.
- `view` reads and never changes.
- The same readings in the same order give the same outcomes, however they are cut into batches and wherever a
  snapshot falls between them. Replay depends on this.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from argand.engine import handover, operations, silence
from argand.engine.admission import admit
from argand.engine.assembly import assemble
from argand.engine.commands import Command
from argand.engine.mapper import Mapper
from argand.engine.maps import Maps
from argand.engine.notices import EVENTS, Notice
from argand.engine.output import Output, Tally
from argand.engine.result_columns import ResultColumns
from argand.engine.roster import MOST_KINDS
from argand.engine.routing import route
from argand.engine.settings import EngineSettings
from argand.engine.state.compatibility import check_settings
from argand.engine.state.shares import IsHome
from argand.engine.state.snapshot import CheckpointError, IncidentRecord, Snapshot, StoredBlock, StoredMapGroup
from argand.engine.stored_fleet import restore_block, save_block, take_changed_blocks
from argand.engine.units import in_first_units
from argand.engine.view import EngineView
from argand.machines.alerts import Alert
from argand.model.settings import WARM_UP_READINGS, ModelSettings
from argand.model.ticks import Ticks, timeless_ticks
from argand.readings.batch import Batch
from argand.readings.columns import Readings
from argand.readings.reading import Entry, Layout, Reading, Rejected, quoted
from argand.readings.settings import ReadingSettings

MAX_NOTICES = 1000  # An engine gives at most this many of the notices that are given only once.


class Engine:
    def __init__(
        self,
        model: ModelSettings,
        settings: EngineSettings | None = None,
        fields: ReadingSettings | None = None,
        most_kinds: int | None = None,
    ) -> None:
        settings = settings or EngineSettings()
        self._maps = Maps(model, settings, most_kinds or MOST_KINDS[settings.map_per])
        self._max_age_s = (fields or ReadingSettings()).max_age
        self._notices_given: set[Notice] = set()
        self.view = EngineView(self._maps)

    def process(self, entries: Sequence[Entry], sent_ms: Sequence[int] | None = None) -> Output:
        """Give one outcome for each entry, in order. What is already rejected or skipped passes through.

        `sent_ms` has the time of each entry's Kafka record, which helps to tell a backfill from live readings.
        This is the edge of the engine. The readers' entries become a batch here, and its columns become results.
        """
        output, readings = Output(), _readings_among(entries)
        if not isinstance(readings, Readings) and any(reading.is_partial or reading.units for reading in readings):
            entries = [self._assemble(in_first_units(self._maps.units, entry)) for entry in entries]
            readings = _readings_among(entries)
        if sent_ms is not None and len(readings) < len(entries):
            sent_ms = [time for time, entry in zip(sent_ms, entries, strict=True) if type(entry) is Reading]
        outcomes = self._map_batch(Batch.of(readings, sent_ms), output).outcomes(self._maps.settings.with_values)
        if len(readings) < len(entries):
            mapped = iter(outcomes)
            outcomes = [next(mapped) if isinstance(entry, Reading) else entry for entry in entries]
        output.outcomes = outcomes
        output.tally = Tally.of(outcomes, output.traces)
        return self._finish(output)

    def learn_rows(self, layout: Layout, rows: NDArray[np.float64], key: str | None) -> Output:
        """Learn from a table of one machine's readings, which have no times. It gives no outcomes."""
        output, batch = Output(), Batch.of_table(layout, rows, key)
        if (group := self._maps.map_group_for(key)) and (kind := group.roster.sole_kind(layout)):
            group.roster.count_all(kind, {key: len(rows)}, self._maps.settings.max_keys)
            output.changed_maps.add(group.name)
            ticks, learn = timeless_ticks(len(rows)), self._maps.is_learning(group.name)
            group.mappers[kind].fleet.novelty.follow(self._maps.labels)
            group.mappers[kind].map(batch, ticks, learn, group.roster.machines, output, None)
        else:
            self._map_batch(batch, output)
        return self._finish(output)

    def pass_time(self, ran_ms: float, now_ms: float) -> Output:
        """Let time pass for silent machines: the feed has run for `ran_ms` on some shard, and has reached `now_ms`.

        Each partition makes up as much of that time as it has not run itself since the last call. So to pass time in
        which nothing was read, first call this with a `ran_ms` of zero.
        """
        silence.pass_time(self._maps.clocks, ran_ms, now_ms, output := Output())
        return self._finish(output)

    def rewind(self) -> Output:
        """Let every machine go on from an earlier time, for another pass through the same readings."""
        self._maps.clocks.rewind()
        return self._finish(Output(changed_maps=set(self._maps.map_groups)))

    def execute(self, command: Command, ts: int | None = None, upload: Snapshot | None = None) -> Output:
        """Apply an operator's command, given at the time `ts`. An import brings an `upload`."""
        output = Output()
        output.reply = operations.Operation(self._maps, command, ts, output).apply(upload)
        return self._finish(output)

    def deploy(self, seed: Snapshot, is_home: IsHome = lambda key: True) -> Output:
        """Replace the maps with those of a checkpoint file, and keep only the machines that live on this shard."""
        handover.deploy(self._maps, seed, is_home, output := Output())
        return self._finish(output)

    def reconcile(self, published: list[Alert], known_incidents: set[str]) -> Output:
        """Make the incidents match the alerts that another release published for the input that has been replayed."""
        handover.reconcile(self._maps, published, known_incidents, output := Output())
        return self._finish(output)

    def follow_fields(self, old: ReadingSettings, new: ReadingSettings) -> Output:
        """Adapt the state to a change of options such as `--key` or `--ignore`, or raise `CheckpointError`."""
        handover.follow_fields(self._maps, old, new, output := Output())
        return self._finish(output)

    def reconfigure(self, model: ModelSettings, settings: EngineSettings, fields: ReadingSettings) -> None:
        """Go on under other settings, as a restart from a snapshot would."""
        check_settings(self._maps.snapshot(()).settings, model, settings)
        self._maps.model, self._maps.settings, self._max_age_s = model, settings, fields.max_age
        for mapper in self._maps.mappers():
            mapper.reconfigure(model)

    def snapshot(self, with_maps: bool = True) -> Snapshot:
        """Return all the state. `with_maps=False` leaves out the maps and the incidents' records."""
        maps = self._maps
        snapshot = maps.snapshot(maps.map_groups if with_maps else ())
        snapshot.partial_vectors = {key: vector.copy() for key, vector in maps.partial_vectors.items()}
        snapshot.paused, snapshot.salt = sorted(maps.paused), maps.salt
        snapshot.waiting, snapshot.search_rest = dict(maps.waiting), maps.search_rest
        snapshot.partitions, snapshot.outage = maps.clocks.save_feed()
        snapshot.incidents = [record for _, record in sorted(maps.recent.records.items())] if with_maps else []
        return snapshot

    def snapshot_map_group(self, name: str, with_blocks: bool = True) -> StoredMapGroup | None:
        """Return one map group, if it exists. `with_blocks=False` leaves out what `snapshot_block` gives."""
        return self._maps.save(name, with_blocks) if name in self._maps.map_groups else None

    def snapshot_block(self, name: str, map_id: str, machines: range) -> StoredBlock:
        return save_block(self._maps.map_groups[name].fleet_of(map_id).watched, machines)

    def restore(self, snapshot: Snapshot) -> None:
        """Replace all state, or raise `CheckpointError` and change nothing."""
        maps = Maps(self._maps.model, self._maps.settings, self._maps.most_kinds)
        check_settings(snapshot.settings, maps.model, maps.settings)
        maps.clocks.restore_feed(snapshot.partitions, snapshot.outage)
        for name, stored in snapshot.maps.items():
            maps.load(name, stored)
        maps.partial_vectors = {key: vector.copy() for key, vector in snapshot.partial_vectors.items()}
        maps.recent.restore(snapshot.incidents)
        maps.paused, maps.salt = set(snapshot.paused), snapshot.salt
        maps.labels, maps.units = snapshot.labels.copy(), dict(snapshot.units)
        maps.waiting, maps.search_rest = dict(snapshot.waiting), snapshot.search_rest
        vars(self._maps).update(vars(maps))  # The view holds the old object, so that is updated in place.

    def restore_map_group(self, name: str, stored: StoredMapGroup) -> None:
        """Add one map group of a snapshot that is restored in pieces."""
        self._maps.load(name, stored)

    def restore_block(self, name: str, map_id: str, machines: range, stored: StoredBlock) -> None:
        try:
            restore_block(self._maps.map_groups[name].fleet_of(map_id).watched, machines, stored)
        except (ValueError, TypeError) as error:
            raise CheckpointError(f"it does not hold a map's machines: {error}") from None

    def restore_incident(self, record: IncidentRecord) -> None:
        self._maps.recent.restore([record])

    def _assemble(self, entry: Entry) -> Entry:
        if not (isinstance(entry, Reading) and entry.is_partial):
            return entry
        whole = assemble(self._maps.partial_vectors, entry, self._max_age_s, self._maps.settings.max_keys)
        return whole.at(entry.source.item) if isinstance(whole, Rejected) else whole

    def _map_batch(self, batch: Batch, output: Output) -> ResultColumns:
        """Pass a batch through admission, routing and the clocks. Each cuts it only where something changes."""
        results, ticks = ResultColumns(batch), timeless_ticks(len(batch))
        for admitted in admit(self._maps, batch, output):
            for run, targets in route(self._maps, admitted, output):
                for rows in silence.run_clocks(self._maps.clocks, run, targets, ticks, output):
                    self._map_run(run.take(rows), targets[rows], ticks, output, results)
        return results

    def _map_run(
        self, batch: Batch, targets: list[Mapper | Rejected], ticks: Ticks, output: Output, results: ResultColumns
    ) -> None:
        has_one_target = targets.count(targets[0]) == len(targets)
        for target, part in [(targets[0], batch)] if has_one_target else batch.grouped_by(targets):
            if isinstance(target, Mapper):
                admitted_keys = self._maps.map_groups[target.name].roster.machines
                own_ticks = ticks.take(part.positions)
                target.fleet.novelty.follow(self._maps.labels)
                target.map(part, own_ticks, self._maps.is_learning(target.name), admitted_keys, output, results)
            else:
                results.reject(part, target)

    def _finish(self, output: Output) -> Output:
        """Complete an output with its changed blocks and its notices, and record its incidents."""
        for name in output.changed_maps:
            for mapper in self._maps.map_groups.get(name, ()):
                for block in take_changed_blocks(mapper.fleet):
                    output.changed_blocks.add((mapper.id, block))
        if self._maps.model.context and (unknown := self._unknown_context(output.changed_maps)):
            output.notices += [Notice("sensor_hint", f"--context {quoted(name)} is no sensor") for name in unknown]
        if output.notices:
            output.notices = self._not_yet_given(output.notices)
        return self._maps.recent.follow(output)

    def _unknown_context(self, map_groups: set[str]) -> list[str]:
        """Return the `--context` names that are no sensor of these map groups, once their warm-up is over."""
        mappers = [mapper for name in map_groups for mapper in self._maps.map_groups.get(name, ())]
        if all(mapper.model.seen < WARM_UP_READINGS for mapper in mappers):
            return []
        return [
            name for name in self._maps.model.context if all(name not in each.fleet.sensors.names for each in mappers)
        ]

    def _not_yet_given(self, notices: list[Notice]) -> list[Notice]:
        new = [each for each in dict.fromkeys(notices) if each.kind not in EVENTS and each not in self._notices_given]
        del new[MAX_NOTICES - len(self._notices_given) :]
        self._notices_given.update(new)
        return new + [notice for notice in notices if notice.kind in EVENTS]


def _readings_among(entries: Sequence[Entry]) -> Sequence[Reading]:
    return entries if isinstance(entries, Readings) else [entry for entry in entries if type(entry) is Reading]
