"""This module applies an operator's commands. A command is applied whole or not at all."""

import math
from collections import defaultdict

from argand.engine import labelling
from argand.engine.assembly import forget_values
from argand.engine.commands import Command, Reply, StatusReport
from argand.engine.fleet import Fleet
from argand.engine.interventions import Intervention
from argand.engine.map_group import MapGroup
from argand.engine.maps import Maps
from argand.engine.output import Output
from argand.engine.profiles import Profile
from argand.engine.silence import mute_silence
from argand.engine.state.compatibility import check_settings
from argand.engine.state.snapshot import CheckpointError, Snapshot
from argand.engine.stored_fleet import restore_block, save_block
from argand.machines.mutes import Mute
from argand.model.map.state import MOST_NAMED
from argand.readings.reading import quoted
from argand.readings.times import iso_time

MAX_MAPS_PROFILED = 10  # A status report has the clusters of this many maps.


class Operation:
    """This is one command at work on the maps that have its key, or with no key on every map."""

    def __init__(self, maps: Maps, command: Command, ts: int | None, output: Output) -> None:
        self._maps, self._command, self._key, self._ts, self._output = maps, command, command.key, ts, output
        self._chosen = list(maps.mappers()) if command.key is None else maps.holding(command.key)
        if command.map is not None:
            self._chosen = [mapper for mapper in maps.mappers() if mapper.id == command.map]
        self._names = {mapper.name for mapper in self._chosen}  # These are the names of their map groups.
        self._whose = "the keyless stream" if command.key is None else quoted(command.key)
        self._is_on_one_machine = command.key is not None and maps.settings.map_per == "topic"

    def apply(self, upload: Snapshot | None) -> Reply:
        action = self._command.action
        if action == "import":
            return self._import(upload)
        if action in ("label", "unlabel", "labels"):
            return labelling.apply(self._maps, self._command, self._ts, self._output)
        if action == "acknowledge":
            return self._acknowledge()
        changes_a_map = action in ("freeze", "resume") or (
            action in ("reset", "forget") and not self._is_on_one_machine
        )
        if changes_a_map and self._maps.settings.frozen:
            return Reply("refused", "the service runs --frozen, so its maps come from its --checkpoint file alone")
        if changes_a_map and self._is_on_one_machine:
            return Reply("refused", "every machine shares one map, so leave out --key")
        if action == "checkpoint":
            return Reply("applied")
        if action == "status":
            return Reply("applied", status=self._status())
        if not self._chosen:
            missing = "there is no map yet" if self._key is None else f"no reading has had the key {quoted(self._key)}"
            return Reply("elsewhere", missing)
        reply = {
            "name": self._name,
            "accept": self._accept,
            "mute": self._mute,
            "unmute": self._unmute,
            "forget": self._forget,
            "freeze": self._freeze,
            "resume": self._resume,
            "reset": self._reset_machine if self._is_on_one_machine else self._reset_maps,
        }[action]()
        if reply.outcome == "applied":
            self._output.changed_maps.update(self._names)
        return reply

    def _acknowledge(self) -> Reply:
        """Check that the incident is known, and change nothing. The page shows who has acknowledged it."""
        if self._command.incident not in self._maps.recent.records:
            return Reply("elsewhere", f"there is no record of the incident {quoted(self._command.incident)}")
        return Reply("applied", f"{self._command.incident} is acknowledged")

    def _status(self) -> StatusReport:
        chosen, clusters = self._chosen, defaultdict[str, list[Profile]](list)
        for mapper in chosen[:MAX_MAPS_PROFILED]:
            clusters[mapper.name] += mapper.profiles()
        return StatusReport(
            maps=len(chosen),
            frozen_maps=sum(not self._maps.is_learning(mapper.name) for mapper in chosen),
            machines=len({key for mapper in chosen for key in mapper.fleet.known.rows}),
            readings_learned=sum(mapper.model.seen for mapper in chosen),
            clusters=dict(clusters),
            open_alarms=[alert for mapper in chosen for alert in mapper.fleet.incidents.open_alerts()],
            mutes=list(dict.fromkeys(mute for mapper in chosen for mute in mapper.fleet.mutes.all())),
        )

    def _name(self) -> Reply:
        cluster = self._command.cluster
        having = [mapper for mapper in self._chosen if cluster in mapper.model.cluster_ids()]
        if self._key is None and self._command.map is None and self._maps.settings.map_per == "key":
            return Reply("refused", "each key has its own clusters, so give --key")
        if cluster is None or not having:
            living = sorted({each for mapper in self._chosen for each in mapper.model.cluster_ids()})
            return Reply("refused", f"there is no cluster {cluster}; the clusters are {living}")
        machines = {key for mapper in having for key in mapper.fleet.watched.rows}
        if self._key is None and len(having) > 1 and len(machines) > 1:
            remedy = "give the --key of a machine on the map that you mean"
            return Reply("refused", f"several maps have a cluster {cluster}, so {remedy}")
        mapper = max(having, key=lambda each: each.fleet.sightings(self._key))
        if self._command.name and len(mapper.cluster_names.keys() - {cluster}) == MOST_NAMED:
            return Reply(
                "refused", f"a map holds at most {MOST_NAMED} names, so first take one back with an empty name"
            )
        mapper.name_clusters({cluster: self._command.name})
        return Reply("applied", f"cluster {cluster} is now {quoted(self._command.name)}")

    def _accept(self) -> Reply:
        if not (alarmed := [mapper for mapper in self._chosen if mapper.fleet.incidents.has_open(self._key)]):
            return Reply("elsewhere" if self._key is None else "refused", f"{self._whose} has no open alarm")
        for mapper in alarmed:
            retired = Intervention(mapper.fleet, self._ts, self._output).accept(self._key)
            if self._maps.is_learning(mapper.name):
                self._maps.map_groups[mapper.name].drop_sensors(mapper, retired, self._ts, self._output)
        return Reply("applied", f"what {self._whose} is doing now counts as normal")

    def _mute(self) -> Reply:
        sensor, holding = self._command.sensor, self._maps.holding(self._key)
        if not holding:
            return Reply("elsewhere", "mute needs a KEY")
        if not (mappers := [mapper for mapper in holding if sensor is None or sensor in mapper.fleet.sensors.names]):
            sensors = [name for mapper in holding for name in mapper.fleet.sensors.names]
            return Reply("refused", f"there is no sensor {quoted(sensor)}; the sensors are {quoted(sensors)}")
        now_ms = self._maps.clocks.time_at(mappers[0], self._key, self._ts or 0)
        start_ms = now_ms if self._command.start_ms is None else self._command.start_ms
        mute = Mute(self._key, sensor, start_ms + self._command.duration_ms, start_ms if start_ms > now_ms else None)
        if mute.until_ms < now_ms:
            return Reply("refused", f"that mute would be over already: {self._whose} has reached {iso_time(now_ms)}")
        for mapper in mappers:
            if mute.from_ms is not None:
                mapper.fleet.mutes.add(mute)
                continue
            Intervention(mapper.fleet, self._ts, self._output).mute(mute)
            if sensor is None:
                mute_silence(self._maps.clocks, mapper, self._key, mute.until_ms)
        what = self._whose if sensor is None else f"{quoted(sensor)} of {self._whose}"
        start = "" if mute.from_ms is None else f"from {iso_time(mute.from_ms)} "
        return Reply("applied", f"{what} is muted {start}until {iso_time(mute.until_ms)}")

    def _unmute(self) -> Reply:
        if not (muted := [each for each in self._chosen if each.fleet.mutes.lift(self._key, self._command.sensor)]):
            return Reply("elsewhere" if self._key is None else "refused", f"{self._whose} has no such mute")
        if self._command.sensor is None:
            for mapper in muted:
                mute_silence(self._maps.clocks, mapper, self._key, -math.inf)
        return Reply("applied", f"{self._whose} is watched again")

    def _forget(self) -> Reply:
        if self._key is None:
            return Reply("refused", "forget needs a KEY")
        forget_values(self._maps.partial_vectors, [self._key])
        replaced = None if self._is_on_one_machine else self._maps.snapshot(self._names)
        self._maps.forget(self._key, self._ts, self._output)
        return Reply("applied", f"{self._whose} is forgotten, and its place is free", replaced=replaced)

    def _freeze(self) -> Reply:
        self._maps.paused.update(self._names)
        return Reply("applied", f"{len(self._chosen):,} map(s) stopped learning")

    def _resume(self) -> Reply:
        self._maps.paused.difference_update(self._names)
        return Reply("applied", f"{len(self._chosen):,} map(s) learn again")

    def _reset_machine(self) -> Reply:
        replaced = self._maps.snapshot_machine(self._key)
        for mapper in self._chosen:
            self._maps.reset_machine(mapper, self._key, self._ts, self._output)
        message = f"{quoted(self._key)} warms up again; the shared map is unchanged"
        return Reply("applied", message, replaced=replaced)

    def _reset_maps(self) -> Reply:
        maps = self._maps
        replaced = maps.snapshot(self._names)
        maps.retire(self._names, self._ts, self._output)
        maps.paused.difference_update(self._names)
        maps.salt = self._command.id
        forget_values(maps.partial_vectors, list(maps.partial_vectors) if self._key is None else [self._key])
        return Reply("applied", f"{len(self._chosen):,} map(s) start again", replaced=replaced)

    def _import(self, upload: Snapshot | None) -> Reply:
        """Replace the maps that the upload has, and keep the others."""
        maps = self._maps
        if maps.settings.frozen:
            return Reply("refused", "the service runs --frozen: replace its --checkpoint file and restart it")
        if upload is None:
            return Reply("refused", "no checkpoint came with the command")
        try:
            check_settings(upload.settings, maps.model, maps.settings)
            trial = Maps(maps.model, maps.settings, maps.most_kinds)
            for name, stored in upload.maps.items():
                group = trial.load(name, stored)
                if upload.is_one_machine:
                    return self._put_back(group)
                trial.retire([name], None, Output())
        except CheckpointError as error:
            return Reply("refused", f"cannot use the checkpoint: {error}")
        if not upload.maps:
            return Reply("elsewhere", "the checkpoint has no map")
        replaced = maps.snapshot(upload.maps.keys() & maps.map_groups.keys())
        maps.retire(replaced.maps, self._ts, self._output)
        for name, stored in upload.maps.items():
            for mapper in maps.load(name, stored):
                mapper.adopt(salt=self._command.id)
                maps.clocks.await_first_readings(mapper)
        maps.take_labels(upload.labels, upload.maps)
        maps.units |= upload.units
        self._output.changed_maps.update(upload.maps)
        return Reply(
            "applied", f"imported {sum(len(each.maps) for each in upload.maps.values()):,} map(s)", replaced=replaced
        )

    def _put_back(self, saved: MapGroup) -> Reply:
        """Undo the reset of one machine."""
        key = next(iter(saved.roster.machines), None)
        holding = {mapper.columns(): mapper for mapper in self._maps.holding(key)}
        if not holding:
            return Reply("elsewhere", f"the checkpoint has only {quoted(key)}, and no reading has had that key")
        if any(list(each.fleet.known.rows) != [key] or each.columns() not in holding for each in saved):
            return Reply("refused", f"the checkpoint has only {quoted(key)}, whose sensors have changed since")
        for each in saved:
            self._replace_machine(key, holding[each.columns()].fleet, each.fleet)
        self._output.changed_maps.add(saved.name)
        return Reply("applied", f"{quoted(key)} is as it was before its reset")

    def _replace_machine(self, key: str | None, fleet: Fleet, saved: Fleet) -> None:
        """Replace a machine's state with that of a saved fleet's only machine. Its incidents open afresh."""
        Intervention(fleet, self._ts, self._output).reset(key)
        row = fleet.row_to_change(key)
        restore_block(fleet.watched, range(row, row + 1), save_block(saved.watched, range(1)))
        fleet.incidents.take_over(saved.incidents)
