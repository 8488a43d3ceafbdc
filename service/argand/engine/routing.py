"""From readings to their maps."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from argand.engine.atlas import Atlas
from argand.engine.mapper import Mapper
from argand.engine.maps import Maps
from argand.engine.output import Output
from argand.engine.settings import WHOLE_TOPIC
from argand.readings.reading import Reading, Rejected, quoted


class Run(NamedTuple):
    readings: list[Reading]
    targets: list[Mapper | Rejected]  # one for each


def route(maps: Maps, readings: list[Reading], output: Output) -> Iterator[Run]:
    """Cut readings into runs, each to be mapped before the next is asked for. Maps change sensors between runs."""
    room, is_shared = maps.settings.max_keys, maps.settings.map_per == "topic"
    if readings and is_shared and (atlas := maps.atlases.get(WHOLE_TOPIC)):
        layout = readings[0].layout
        if (sole := atlas.roster.sole_kind(layout)) and not [r for r in readings if r.layout is not layout]:
            atlas.roster.count_all(sole, Counter([reading.key for reading in readings]), room)
            output.changed_maps.add(WHOLE_TOPIC)
            yield Run(readings, [atlas.mappers[sole]] * len(readings))
            return
    start, targets = 0, list[Mapper | Rejected]()
    for place, reading in enumerate(readings):
        name = WHOLE_TOPIC if is_shared else reading.key
        found = (name is not None and maps.atlases.get(name)) or _new_atlas(maps, name)
        if isinstance(found, Rejected):
            targets.append(found)
            continue
        output.changed_maps.add(found.name)  # even a frozen map goes on watching its machines
        kind = found.roster.route(reading, maps.is_learning(found.name), room, output.notices)
        if found.roster.has_changed:
            if not found.has_only_gained_kinds():
                yield Run(readings[start:place], targets)
                start, targets = place, []
            maps.silence.remove(found.follow_roster(reading.ts, output))
            if not isinstance(kind, Rejected) and kind not in found.mappers:
                found.add_map(kind, reading, maps.model, maps.salt)
        targets.append(kind if isinstance(kind, Rejected) else found.mappers[kind])
    yield Run(readings[start:], targets)


def _new_atlas(maps: Maps, name: str | None) -> Atlas | Rejected:
    if name is None:
        reason = "a map for each key needs a key: set the Kafka key or 'key', or name a field with --key"
        return Rejected("no_map", reason)
    if maps.settings.frozen:
        return Rejected("no_map", f"the frozen checkpoint has no map for {quoted(name)}")
    if len(maps.atlases) >= (limit := maps.settings.max_keys):
        return Rejected("too_many_keys", f"{quoted(name)} is a new key, and --max-keys allows {limit} maps")
    return maps.atlases.setdefault(name, Atlas(name, maps.most_kinds))
