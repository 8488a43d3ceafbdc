"""These are the commands by which people say what an incident was, and take that back."""

from msgspec.structs import replace

from argand.engine.commands import Command, Reply
from argand.engine.fleet import Fleet
from argand.engine.interventions import Intervention
from argand.engine.maps import Maps
from argand.engine.output import Output
from argand.machines.alerts import Alert
from argand.machines.labels import MOST_LABELS, Label
from argand.readings.reading import quoted


def apply(maps: Maps, command: Command, ts: int | None, output: Output) -> Reply:
    if command.action == "labels":
        return Reply("applied", labels=tuple(maps.labels.numbered.values()))
    reply = _take_back(maps, command.name, output) if command.action == "unlabel" else _label(maps, command, ts, output)
    if reply.outcome == "applied":
        for mapper in maps.mappers():
            mapper.fleet.novelty.follow(maps.labels)
        output.changed_maps.update(maps.map_groups)
    return reply


def _label(maps: Maps, command: Command, ts: int | None, output: Output) -> Reply:
    if command.label:
        maps.labels.add([command.label])
        return Reply("applied", "the label is stored")
    if (record := maps.recent.records.get(command.incident or "")) is None:
        return Reply("elsewhere", f"there is no record of the incident {quoted(command.incident)}")
    alert, name, others = record.alert, command.name or None, [each.incident for each in maps.labels.numbered.values()]
    if alert.subject.kind != "unusual":
        return Reply("refused", f"that incident is of the kind {alert.kind!r}; only 'unusual' and 'stuck' take labels")
    if len(others) >= MOST_LABELS and alert.incident not in others:
        return Reply(
            "refused", f"there are {MOST_LABELS:,} labels already, so first remove one with `argand ctl unlabel`"
        )
    fleet = _fleet_in_alarm(maps, alert)
    if (sample := fleet.novelty.sample(fleet.row_to_change(alert.key)) if fleet else record.sample) is None:
        return Reply("refused", "the readings of that incident were not kept, so label the next one like it")
    label = Label(alert.incident, name, alert.key, command.note, command.by, ts, sample)
    maps.labels.add([label])
    _rename(maps, alert.incident, name, output)
    if fleet and name is None:
        Intervention(fleet, ts, output).accept_values(alert.key)
    meaning = "normal for its machine" if name is None else f"the known fault {quoted(name)}"
    return Reply("applied", f"{alert.incident} is {meaning}", labels=(label,))


def _take_back(maps: Maps, name: str, output: Output) -> Reply:
    chosen = [each.incident for each in maps.labels.numbered.values() if name in (each.incident, each.name)]
    if not chosen:
        return Reply("elsewhere", f"no label has the incident or the name {quoted(name)}")
    maps.labels.remove(chosen)
    for incident, record in list(maps.recent.records.items()):
        if incident in chosen or record.alert.label == name:
            _rename(maps, incident, None, output)
    return Reply("applied", f"{len(chosen):,} label(s) were taken back")


def _rename(maps: Maps, incident: str, name: str | None, output: Output) -> None:
    """Put the name in the incident's record, and in its later events if it is open."""
    record = maps.recent.records[incident]
    maps.recent.records[incident] = replace(record, alert=replace(record.alert, label=name))
    output.changed_incidents.add(incident)
    if fleet := _fleet_in_alarm(maps, record.alert):
        fleet.incidents.label(record.alert.subject, name)
        fleet.novelty.detector.set_known_fault(fleet.row_to_change(record.alert.key), name is not None)


def _fleet_in_alarm(maps: Maps, alert: Alert) -> Fleet | None:
    """Return the fleet in which the alert's incident is open, or None if it has closed."""
    for mapper in maps.holding(alert.key):
        if (latest := mapper.fleet.incidents.open_alert(alert.subject)) and latest.incident == alert.incident:
            return mapper.fleet
    return None
