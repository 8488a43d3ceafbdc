"""What each command does. A command is applied whole or not at all."""

from collections import defaultdict

from argand.engine.alerts import Alert
from argand.engine.commands import Command, Reply, StatusReport
from argand.engine.mapper import Mapper
from argand.engine.maps import Maps
from argand.engine.mutes import Mute
from argand.engine.output import Output
from argand.engine.settings import WHOLE_TOPIC
from argand.engine.state.compatibility import check_settings
from argand.engine.state.snapshot import CheckpointError, Snapshot
from argand.readings.reading import quoted
from argand.readings.times import iso_time

MAX_MAPS_PROFILED = 10
LIVE_WITHIN_MS = 7 * 86_400_000  # a machine whose clock is further from the command's keeps its own time


class Operation:
    """One command, on the map that has its key, or with no key on every map."""

    def __init__(self, maps: Maps, command: Command, ts: int | None, output: Output) -> None:
        self._maps, self._command, self._key, self._ts, self._output = maps, command, command.key, ts, output
        names = list(maps.mappers) if command.key is None else [maps.holding(command.key)]
        self._chosen = {name: maps.mappers[name] for name in names if name is not None}
        self._whose = "the keyless stream" if command.key is None else quoted(command.key)
        self._is_on_one_machine = command.key is not None and maps.settings.map_per == "topic"

    def apply(self, upload: Snapshot | None) -> Reply:
        action = self._command.action
        if action == "import":
            return self._import(upload)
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
            self._output.changed_maps.update(self._chosen)
        return reply

    def _status(self) -> StatusReport:
        chosen = self._chosen
        return StatusReport(
            maps=len(chosen),
            frozen_maps=sum(not self._maps.is_learning(name) for name in chosen),
            machines=sum(len(mapper.fleet.indices) for mapper in chosen.values()),
            readings_learned=sum(mapper.model.seen for mapper in chosen.values()),
            clusters={name: chosen[name].profiles() for name in list(chosen)[:MAX_MAPS_PROFILED]},
            open_alarms=[alert for mapper in chosen.values() for alert in mapper.fleet.incidents.open.values()],
            mutes=[mute for mapper in chosen.values() for mute in mapper.fleet.mutes.all()],
        )

    def _name(self) -> Reply:
        if self._key is None and self._maps.settings.map_per == "key":
            return Reply("refused", "each key has its own clusters, so give --key")
        (mapper,), cluster = self._chosen.values(), self._command.cluster
        living = mapper.model.cluster_ids()
        if cluster is None or cluster not in living:
            return Reply("refused", f"there is no cluster {cluster}; the clusters are {living}")
        mapper.name_clusters({cluster: self._command.name})
        return Reply("applied", f"cluster {cluster} is now {quoted(self._command.name)}")

    def _accept(self) -> Reply:
        for mapper in self._chosen.values():
            if mapper.fleet.incidents.has_open(self._key):
                mapper.fleet.accept(self._key, self._ts, self._output)
                return Reply("applied", f"what {self._whose} is doing now counts as normal")
        return Reply("elsewhere" if self._key is None else "refused", f"{self._whose} has no open alarm")

    def _mute(self) -> Reply:
        sensor, name = self._command.sensor, self._maps.holding(self._key)
        if name is None:
            return Reply("elsewhere", "every reading has a key, so name the machine")
        fleet = self._chosen[name].fleet
        if sensor is not None and sensor not in fleet.sensors:
            return Reply("refused", f"there is no sensor {quoted(sensor)}; the sensors are {quoted(fleet.sensors)}")
        last_ms, start_ms = fleet.describe(self._key).last_ms, self._ts or 0
        if last_ms is not None and abs(start_ms - last_ms) > LIVE_WITHIN_MS:
            start_ms = int(last_ms)
        fleet.mute(mute := Mute(self._key, sensor, start_ms + self._command.duration_ms), self._ts, self._output)
        what = self._whose if sensor is None else f"{quoted(sensor)} of {self._whose}"
        return Reply("applied", f"{what} is muted until {iso_time(mute.until_ms)}")

    def _unmute(self) -> Reply:
        if any(mapper.fleet.mutes.lift(self._key, self._command.sensor) for mapper in self._chosen.values()):
            return Reply("applied", f"{self._whose} is watched again")
        return Reply("elsewhere" if self._key is None else "refused", f"{self._whose} has no such mute")

    def _forget(self) -> Reply:
        if self._key is None:
            return Reply("refused", "name the machine to forget")
        self._maps.partial_vectors.pop(self._key, None)
        replaced = self._maps.forget(self._key, self._ts, self._output)
        return Reply("applied", f"{self._whose} is forgotten, and its place is free", replaced=replaced)

    def _freeze(self) -> Reply:
        self._maps.paused.update(self._chosen)
        return Reply("applied", f"{len(self._chosen):,} map(s) stopped learning")

    def _resume(self) -> Reply:
        self._maps.paused.difference_update(self._chosen)
        return Reply("applied", f"{len(self._chosen):,} map(s) learn again")

    def _reset_machine(self) -> Reply:
        replaced = self._maps.snapshot([WHOLE_TOPIC])
        self._chosen[WHOLE_TOPIC].reset_machine(self._key, self._ts, self._output)
        message = f"{quoted(self._key)} warms up again; the shared map is unchanged, and saved whole"
        return Reply("applied", message, replaced=replaced)

    def _reset_maps(self) -> Reply:
        maps = self._maps
        replaced = maps.retire(self._chosen, self._ts, self._output)
        maps.paused.difference_update(self._chosen)
        maps.salt = self._command.id
        for key in list(maps.partial_vectors) if self._key is None else [self._key]:
            maps.partial_vectors.pop(key, None)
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
            imported = {name: Mapper.restore(maps.model, stored) for name, stored in upload.maps.items()}
        except CheckpointError as error:
            return Reply("refused", f"cannot use the checkpoint: {error}")
        if not imported:
            return Reply("elsewhere", "the checkpoint has no map")
        replaced = maps.retire(imported.keys() & maps.mappers.keys(), self._ts, self._output)
        for mapper in imported.values():
            mapper.adopt(salt=self._command.id)
        maps.mappers |= imported
        self._output.changed_maps.update(imported)
        return Reply("applied", f"imported {len(imported):,} map(s)", replaced=replaced)


def deploy(maps: Maps, seed: Snapshot, output: Output) -> None:
    """Put a file's maps in the place of the engine's, under their own ids. The same layout keeps its machines."""
    check_settings(seed.settings, maps.model, maps.settings)
    gone = [name for name, old in maps.mappers.items() if name not in seed.maps or seed.maps[name].layout != old.layout]
    maps.retire(gone, None, output)
    for name, stored in seed.maps.items():
        old, mapper = maps.mappers.get(name), Mapper.restore(maps.model, stored)
        maps.mappers[name] = mapper
        if old is None:
            mapper.adopt()
        else:
            mapper.succeed(old, output)
    output.changed_maps.update(seed.maps)


def reconcile(maps: Maps, published: list[Alert], known_incidents: set[str], output: Output) -> None:
    """Each map takes the alerts that it announced, or whose incidents it took over from the map before it."""
    by_name = defaultdict(list)
    for alert in published:
        name = maps.holding(alert.key)
        if name is not None and (alert.map == maps.mappers[name].id or alert.incident in known_incidents):
            by_name[name].append(alert)
    for name, mapper in maps.mappers.items():
        if by_name[name] or mapper.fleet.incidents.recent:
            mapper.fleet.reconcile(by_name[name])
            output.changed_maps.add(name)
