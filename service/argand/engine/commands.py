"""What an operator can ask of an engine, and how it answers. A command is applied whole or not at all."""

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta, Struct

from argand.engine.alerts import Alert
from argand.engine.checkpoint import Checkpoint, CheckpointError, check_settings
from argand.engine.engine import WHOLE_TOPIC, Engine
from argand.engine.mapper import Mapper
from argand.engine.profiles import Profile, profiles
from argand.readings.reading import MAX_TEXT_LENGTH, quoted

MAX_NAME_LENGTH = 80
MAX_MAPS_PROFILED = 10

Action = Literal["status", "checkpoint", "name", "accept", "freeze", "resume", "reset", "import"]


class Command(Struct, omit_defaults=True):
    id: Annotated[str, Meta(pattern="^[0-9a-z]{1,32}$")]
    action: Action
    key: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)] | None = None
    cluster: int | None = None
    name: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] = ""
    upload_offset: Annotated[int, Meta(ge=0)] = 0  # where an import's checkpoint begins in the control topic


class Status(Struct):
    maps: int
    frozen_maps: int
    machines: int
    readings_learned: int
    clusters: dict[str, list[Profile]]  # of the first few maps, by name
    open_alarms: list[Alert]


class Reply(Struct):
    """`elsewhere` means that this engine has nothing that the command names. Another shard's may."""

    outcome: Literal["applied", "elsewhere", "refused"]
    message: str = ""
    status: Status | None = None
    replaced: Checkpoint | None = None


def apply(engine: Engine, command: Command, ts: int | None = None) -> Reply:
    if (
        engine.settings.frozen
        and command.action in ("freeze", "resume", "reset")
        and not _is_one_machine(engine, command)
    ):
        return Reply("refused", "the service runs --frozen, so its maps come from its --checkpoint file alone")
    if command.action in ("freeze", "resume") and command.key is not None and engine.settings.map_per == "topic":
        return Reply("refused", "every machine shares one map, so leave out --key")
    if command.action == "checkpoint":
        return Reply("applied")
    if command.action == "status":
        return Reply("applied", status=_status(engine, _chosen(engine, command.key)))
    if not (chosen := _chosen(engine, command.key)):
        return Reply(
            "elsewhere",
            "there is no map yet" if command.key is None else f"no reading has had the key {quoted(command.key)}",
        )
    reply = _ACTIONS[command.action](engine, chosen, command, ts)
    if reply.outcome == "applied":
        engine.changed.update(chosen)
    return reply


def import_maps(engine: Engine, command: Command, checkpoint: Checkpoint, ts: int | None = None) -> Reply:
    """Replace the maps that the checkpoint has, and keep the others."""
    if engine.settings.frozen:
        return Reply("refused", "the service runs --frozen: replace its --checkpoint file and restart it")
    try:
        check_settings(checkpoint.settings, engine.identity)
        imported = {name: Mapper.restore(engine.model, saved) for name, saved in checkpoint.maps.items()}
    except CheckpointError as error:
        return Reply("refused", f"cannot use the checkpoint: {error}")
    if not imported:
        return Reply("elsewhere", "the checkpoint has no map")
    replaced = engine.retire(imported.keys() & engine.mappers.keys(), ts)
    for mapper in imported.values():
        mapper.adopt(salt=command.id)
    engine.mappers |= imported
    engine.changed.update(imported)
    return Reply("applied", f"imported {len(imported):,} map(s)", replaced=replaced)


def _chosen(engine: Engine, key: str | None) -> dict[str, Mapper]:
    """The map that has the key, or with no key, every map."""
    if key is None:
        return dict(engine.mappers)
    name = key if engine.settings.map_per == "key" else WHOLE_TOPIC
    mapper = engine.mappers.get(name)
    return {name: mapper} if mapper and key in mapper.machines.slots else {}


def _is_one_machine(engine: Engine, command: Command) -> bool:
    return command.action == "reset" and command.key is not None and engine.settings.map_per == "topic"


def _status(engine: Engine, chosen: dict[str, Mapper]) -> Status:
    return Status(
        maps=len(chosen),
        frozen_maps=len(chosen if engine.settings.frozen else engine.paused.intersection(chosen)),
        machines=sum(len(mapper.machines.slots) for mapper in chosen.values()),
        readings_learned=sum(mapper.model.seen for mapper in chosen.values()),
        clusters={name: profiles(chosen[name]) for name in list(chosen)[:MAX_MAPS_PROFILED]},
        open_alarms=[alert for mapper in chosen.values() for alert in mapper.machines.open.values()],
    )


def _name(engine: Engine, chosen: dict[str, Mapper], command: Command, ts: int | None) -> Reply:
    if command.key is None and engine.settings.map_per == "key":
        return Reply("refused", "each key has its own clusters, so give --key")
    (mapper,) = chosen.values()
    if command.cluster not in (living := [cluster.id for cluster in mapper.model.clusters()]):
        return Reply("refused", f"there is no cluster {command.cluster}; the clusters are {living}")
    mapper.cluster_names[command.cluster] = command.name
    return Reply("applied", f"cluster {command.cluster} is now {quoted(command.name)}")


def _accept(engine: Engine, chosen: dict[str, Mapper], command: Command, ts: int | None) -> Reply:
    alarmed = [mapper.machines for mapper in chosen.values() if command.key in mapper.machines.open]
    for machines in alarmed:
        machines.watch.accept(machines.slots[command.key])
        machines.close(command.key, "accepted", ts)
    for mapper in chosen.values():
        engine.collect_alerts(mapper)
    whose = "the keyless stream" if command.key is None else quoted(command.key)
    if not alarmed:
        return Reply("elsewhere" if command.key is None else "refused", f"{whose} has no open alarm")
    return Reply("applied", f"what {whose} is doing now counts as normal")


def _freeze(engine: Engine, chosen: dict[str, Mapper], command: Command, ts: int | None) -> Reply:
    engine.paused.update(chosen)
    return Reply("applied", f"{len(chosen):,} map(s) stopped learning")


def _resume(engine: Engine, chosen: dict[str, Mapper], command: Command, ts: int | None) -> Reply:
    engine.paused.difference_update(chosen)
    return Reply("applied", f"{len(chosen):,} map(s) learn again")


def _reset(engine: Engine, chosen: dict[str, Mapper], command: Command, ts: int | None) -> Reply:
    if _is_one_machine(engine, command):
        replaced, mapper = engine.save(), chosen[WHOLE_TOPIC]
        mapper.machines.close(command.key, "reset", ts)
        mapper.machines.watch.reset(mapper.machines.slots[command.key])
        engine.collect_alerts(mapper)
        return Reply(
            "applied",
            f"{quoted(command.key)} warms up again; the shared map is unchanged, and saved whole",
            replaced=replaced,
        )
    replaced = engine.retire(chosen, ts)
    engine.paused.difference_update(chosen)
    engine.salt = command.id
    for key in list(engine.assembling) if command.key is None else [command.key]:
        engine.assembling.pop(key, None)
    return Reply("applied", f"{len(chosen):,} map(s) start again", replaced=replaced)


_ACTIONS: dict[str, Callable[[Engine, dict[str, Mapper], Command, int | None], Reply]] = {
    "name": _name,
    "accept": _accept,
    "freeze": _freeze,
    "resume": _resume,
    "reset": _reset,
}
