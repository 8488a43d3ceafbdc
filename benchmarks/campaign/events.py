"""This module checks the alerts, the changes of mode and the replies against the exported maps and the results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from argand.engine.state.snapshot import StoredMap, unpack_arrays


def alert_violations(alerts: Iterable[dict], maps: list[StoredMap]) -> Iterator[str]:
    """A map counts the incidents that it opens, so one that is lost or repeated shows."""
    opened, still_open, seen = Counter[str](), set(), set()
    for alert in alerts:
        incident, event = alert["incident"], alert["event"]
        identity = incident, event, str(alert["source"]), alert["ts"]
        if identity in seen or (incident in still_open) == (event == "opened"):
            yield f"{incident} has an event out of turn: {event}"
        seen.add(identity)
        opened[alert["map"]] += event == "opened"
        (still_open.discard if event == "closed" else still_open.add)(incident)
    for each in maps:
        if opened[each.id] != (count := each.fleet.incident_count):
            yield f"the map {each.id} opened {count} incidents, and {opened[each.id]} were published"
    if differing := still_open ^ {incident.alert.incident for each in maps for incident in each.fleet.incidents}:
        yield f"only the alerts or only the maps have {min(differing)} open"


def mode_violations(changes: Iterable[dict], maps: list[StoredMap], results: Mapping[str, int]) -> Iterator[str]:
    """Each stay begins where the last one ended, and together they hold the `results`, which are not late."""
    modes, readings = defaultdict(lambda: None), Counter[str]()
    for change in changes:
        if change["left"] != modes[key := change["key"]]:
            yield f"{key} left the mode {change['left']} while it was in {modes[key]}"
        modes[key] = change["entered"]
        readings[key] += change["lasted_readings"]
    for each in maps:
        stays = unpack_arrays(each.fleet.known.parts["modes"])["readings_in_mode"]
        for key, staying in zip(each.fleet.keys, stays, strict=True):
            if readings[key] + staying != results[key]:
                yield f"the stays of {key} hold {readings[key] + staying} readings, and it has {results[key]} on time"


def reply_violations(commands: Iterable[dict], reply_keys: Iterable[bytes], shards: int) -> Iterator[str]:
    replies = Counter(reply_keys)
    for command in commands:
        for shard in range(shards):
            if (count := replies[f"{command['id']}/{shard}#0".encode()]) != 1:
                yield f"the command {command['id']} has {count} replies from shard {shard}"
