"""This module adapts restored state to a start with another checkpoint file, release or choice of fields."""

from collections import defaultdict

from msgspec.structs import replace

from argand.engine.assembly import leave_out
from argand.engine.interventions import Intervention
from argand.engine.layout import describe
from argand.engine.map_group import MapGroup
from argand.engine.mapper import Mapper
from argand.engine.maps import Maps
from argand.engine.output import Output
from argand.engine.recent_incidents import RecentIncidents
from argand.engine.state.compatibility import check_settings
from argand.engine.state.shares import IsHome, share_of
from argand.engine.state.snapshot import CheckpointError, IncidentRecord, Snapshot
from argand.machines.alerts import Alert
from argand.readings.mapping import is_chosen
from argand.readings.settings import ReadingSettings


def deploy(maps: Maps, seed: Snapshot, is_home: IsHome, output: Output) -> None:
    """Replace the engine's maps with a file's. Where the columns are the same, the engine keeps its own machines."""
    check_settings(seed.settings, maps.model, maps.settings)
    _drop_copies(maps, is_home, output)
    maps.retire(maps.map_groups.keys() - seed.maps.keys(), None, output)
    for name, whole in seed.maps.items():
        old, stored = maps.map_groups.get(name), share_of(whole, is_home)
        new = MapGroup.restore(name, maps.most_kinds, maps.model, stored) if old else None
        if old and new and [mapper.columns() for mapper in old] == [mapper.columns() for mapper in new]:
            for (kind, mapper), successor in zip(list(old.mappers.items()), new, strict=True):
                successor.take_over_from(mapper, output)
                maps.clocks.hand_over(mapper, successor)
                old.mappers[kind] = successor
            continue
        maps.retire([name] if old else [], None, output)
        for mapper in maps.load(name, stored):
            mapper.adopt()
            mapper.fleet.watched.note_changes()
            maps.clocks.await_first_readings(mapper)
    maps.take_labels(seed.labels, seed.maps)
    maps.units |= seed.units
    output.changed_maps.update(seed.maps)


def reconcile(maps: Maps, published: list[Alert], known_incidents: set[str], output: Output) -> None:
    """Give each published alert to the map that raised it or took over its incident, and make the incidents match."""
    by_mapper = defaultdict(list)
    for alert in published:
        holding = maps.holding(alert.key)
        announcers = [mapper for mapper in holding if mapper.id == alert.map]
        for mapper in (announcers or (holding if alert.incident in known_incidents else []))[:1]:
            by_mapper[mapper].append(alert)
    records = {incident: record for incident, record in maps.recent.records.items() if incident in known_incidents}
    for alert in published:
        records[alert.incident] = replace(records.get(alert.incident, IncidentRecord(alert)), alert=alert)
    maps.recent = RecentIncidents()  # The replay's other incidents were never announced.
    maps.recent.restore(records.values())
    for mapper in maps.mappers():
        if by_mapper[mapper] or mapper.fleet.incidents.count:
            fleet = mapper.fleet
            fleet.incidents.match_published(by_mapper[mapper])
            for alert in fleet.incidents.open_alerts():
                machine = fleet.row_to_change(alert.key)
                if alert.subject.kind == "unusual":
                    fleet.novelty.detector.suspect(machine)
            output.changed_maps.add(mapper.name)


def follow_fields(maps: Maps, old: ReadingSettings, new: ReadingSettings, output: Output) -> None:
    """Drop the sensors that are now left out, and stop waiting for machines that may now have other names."""
    is_renamed = (old.key, old.key_header, old.ignore_kafka_key) != (new.key, new.key_header, new.ignore_kafka_key)
    if is_renamed and len(maps.residents()) >= maps.settings.max_keys and maps.takes_new_keys():
        raise CheckpointError("its machines were named by another --key or --key-header, and they fill --max-keys")
    if not is_renamed and (old.feature, old.ignore, old.sensor) == (new.feature, new.ignore, new.sensor):
        return
    for vector in maps.partial_vectors.values():
        leave_out(vector, lambda name: is_chosen(name, new))
    for name, group in maps.map_groups.items():
        left_out = {mapper: _left_out(mapper, new) for mapper in group}
        unused = [mapper for mapper, names in left_out.items() if len(names) == len(mapper.fleet.sensors.names)]
        if len(unused) == len(left_out) and not maps.is_learning(name):
            layout = describe(group.main().layout)
            raise CheckpointError(f"its frozen map has {layout}, and --feature or --ignore leaves them all out")
        for mapper, names in left_out.items():
            if is_renamed or mapper in unused:
                maps.clocks.await_first_readings(mapper)
                for key in dict.fromkeys(alert.key for alert in mapper.fleet.incidents.open_alerts()):
                    Intervention(mapper.fleet, None, output).give_up(key, "reset")
            if maps.is_learning(name):
                group.drop_sensors(mapper, names, None, output)
            elif names:
                sensors = set(map(mapper.fleet.sensors.names.index, names))
                Intervention(mapper.fleet, None, output).stop_expecting(sensors)
        output.changed_maps.add(name)


def _drop_copies(maps: Maps, is_home: IsHome, output: Output) -> None:
    """Drop the machines of other shards, which formats 1 and 2 kept. They never reported here, so no alert is made."""
    for name, group in list(maps.map_groups.items()):
        if not all(map(is_home, group.roster.machines)):
            share = share_of(maps.save(name), is_home)
            maps.clocks.remove(maps.map_groups.pop(name))
            for mapper in maps.load(name, share):
                mapper.fleet.watched.note_changes()
            output.changed_maps.add(name)
    records, maps.recent = maps.recent.records.values(), RecentIncidents()
    maps.recent.restore(record for record in records if is_home(record.alert.key))


def _left_out(mapper: Mapper, fields: ReadingSettings) -> list[str]:
    """Return the sensors of a map that these options leave out."""
    layout, sensors = mapper.layout, mapper.fleet.sensors.names
    names = [name for name in layout.names or ["features"] * layout.count for _ in range(1 + layout.is_complex)]
    return [sensor for sensor, name in zip(sensors, names, strict=True) if not is_chosen(name, fields)]
