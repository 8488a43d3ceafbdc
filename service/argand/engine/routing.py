"""This module says which map each reading goes to."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from argand.engine.map_group import MapGroup
from argand.engine.mapper import Mapper
from argand.engine.maps import Maps
from argand.engine.output import Output
from argand.engine.settings import WHOLE_TOPIC
from argand.model.settings import MAX_SNAP_FEATURES
from argand.readings.batch import Batch
from argand.readings.reading import Layout, Rejected, quoted


class Run(NamedTuple):
    """A run is a stretch of a batch within which no map changes its sensors."""

    batch: Batch
    targets: list[Mapper | Rejected]  # There is one for each reading.


def route(maps: Maps, batch: Batch, output: Output) -> Iterator[Run]:
    """Cut a batch into runs, each to be mapped before the next is asked for. Maps change sensors between runs."""
    if len(batch) and (settled := _settled_targets(maps, batch, output)):
        yield Run(batch, settled)
        return
    room, start, targets = maps.settings.max_keys, 0, list[Mapper | Rejected]()
    for row, key in enumerate(batch.keys.tolist()):
        group = (
            _too_wide(maps, batch.layouts[row]) or maps.map_group_for(key) or _new_map_group(maps, maps.name_for(key))
        )
        if isinstance(group, Rejected):
            targets.append(group)
            continue
        output.changed_maps.add(group.name)  # Even a frozen map goes on watching its machines.
        if maps.is_learning(group.name) and _may_continue_scan(group, batch, row):
            yield Run(batch.take(slice(start, row)), targets)  # The machine's clocks must have come this far.
            start, targets = row, []
            for kind_before, mapper in group.mappers.items():
                if maps.clocks.time_ms(mapper, key) == batch.times_ms[row]:
                    group.roster.add_sensors(kind_before, batch.layouts[row].names)
                    break
        kind = group.roster.route(batch, row, maps.is_learning(group.name), room, output.notices)
        if group.roster.has_changed:
            if not group.has_only_gained_kinds():
                yield Run(batch.take(slice(start, row)), targets)
                start, targets = row, []
            maps.clocks.remove(group.follow_roster(batch.timestamp(row), output))
            if not isinstance(kind, Rejected) and kind not in group.mappers:
                group.add_map(kind, batch.take([row]), maps.model, maps.salt)
        targets.append(kind if isinstance(kind, Rejected) else group.mappers[kind])
    yield Run(batch.take(slice(start, len(batch))), targets)


def _may_continue_scan(group: MapGroup, batch: Batch, row: int) -> bool:
    """Say whether a reading would start a new kind of machine, but may be part of its machine's latest scan.

    If it is, its sensors join that machine's map. Readings with no key and no time of their own share a time only by
    chance.
    """
    key, time_ms = batch.keys[row], batch.times_ms[row]
    if not group.roster.is_new_kind(batch.layouts[row]) or key not in group.roster.machines:
        return False
    return not (math.isnan(time_ms) or (key is None and time_ms == batch.sent_ms[row]))


def _settled_targets(maps: Maps, batch: Batch, output: Output) -> list[Mapper | Rejected] | None:
    """Route a whole batch at once, if all its readings have one layout and their maps have just those sensors."""
    if (layout := batch.sole_layout()) is None:
        return None
    keys, is_shared = batch.keys.tolist(), maps.settings.map_per == "topic"
    counts = Counter(keys)
    counts_by_group = {WHOLE_TOPIC: counts} if is_shared else {key: {key: count} for key, count in counts.items()}
    kinds = {}
    for name in counts_by_group:
        if name not in maps.map_groups or (kind := maps.map_groups[name].roster.sole_kind(layout)) is None:
            return None
        kinds[name] = kind
    mappers: dict[str, Mapper | Rejected] = {}
    for name, kind in kinds.items():
        maps.map_groups[name].roster.count_all(kind, counts_by_group[name], maps.settings.max_keys)
        mappers[name] = maps.map_groups[name].mappers[kind]
    output.changed_maps.update(mappers)
    return [mappers[WHOLE_TOPIC]] * len(keys) if is_shared else [mappers[key] for key in keys]


def _too_wide(maps: Maps, layout: Layout) -> Rejected | None:
    if layout.count > MAX_SNAP_FEATURES and maps.model.rule == "snap":
        return Rejected(
            "too_large", f"{layout.count} features are more than --rule snap's limit of {MAX_SNAP_FEATURES}"
        )
    return None


def _new_map_group(maps: Maps, name: str | None) -> MapGroup | Rejected:
    if name is None:
        reason = "a map for each key needs a key: set the Kafka key or 'key', or name a field with --key"
        return Rejected("no_map", reason)
    if maps.settings.frozen:
        return Rejected("no_map", f"the frozen checkpoint has no map for {quoted(name)}")
    if len(maps.map_groups) >= (limit := maps.settings.max_keys):
        return Rejected("too_many_keys", f"{quoted(name)} is a new key, and --max-keys allows {limit} maps")
    return maps.map_groups.setdefault(name, MapGroup(name, maps.most_kinds))
