"""Describes clusters, alerts, labels and a service's status as text for a terminal."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import TYPE_CHECKING

from argand.cli.mode_times import ModeTimes
from argand.engine.commands import StatusReport
from argand.engine.layout import describe
from argand.engine.profiles import Distinction, Profile
from argand.machines.alerts import Alert
from argand.machines.labels import Label
from argand.offline.notes import MAX_SENSORS_LISTED
from argand.readings.reading import printable
from argand.readings.times import iso_time

if TYPE_CHECKING:  # `argand ctl` should not wait for the model to load.
    from argand.engine.view import EngineView

MAX_MAPS_LISTED = 10
TRAITS = {"level": ("low", "high"), "spread": ("steady", "swinging"), "rhythm": ("slow", "fast")}


def describe_maps(view: "EngineView", mode_times: Mapping[str, ModeTimes]) -> Iterator[str]:
    for each in islice(view.maps(), MAX_MAPS_LISTED):
        whose = f" of {printable(each.name)}" if view.settings.map_per == "key" else ""
        if view.map_count > view.map_group_count:
            yield f"The map {each.id}{whose}, with {each.readings_learned:,} readings of {describe(each.layout)}:"
        elif whose:
            yield f"The map{whose}:"
        profiles, usage = each.profiles(), mode_times[each.id].finish(each.stays())
        yield from _describe_clusters(profiles, usage)
        if profiles and None in usage:
            yield f"No mode, warm-up included, for {usage[None]}"
    if view.map_count > MAX_MAPS_LISTED:
        yield f"And {view.map_count - MAX_MAPS_LISTED:,} more maps."


def _describe_clusters(clusters: list[Profile], usage: Mapping[int | None, str]) -> Iterator[str]:
    for profile in clusters:
        seen = f"{profile.last_seen_readings_ago:,} readings ago"
        if profile.last_seen_ts is not None:
            seen += f", at {iso_time(profile.last_seen_ts)}"
        place = f"{profile.re:+.2f} {profile.im:+.2f}i"
        name = f" ({printable(profile.name)})" if profile.name else ""
        yield f"Cluster {profile.id}{name}: {profile.size:,} readings near {place}, last seen {seen}"
        if profile.id in usage:
            yield f"  the mode for {usage[profile.id]}"
        if profile.set_apart_by:
            yield f"  set apart by {', '.join(map(_trait, profile.set_apart_by))}, against cluster {profile.most_like}"
        leading = dict.fromkeys([*(distinction.sensor for distinction in profile.set_apart_by), *profile.centre])
        for sensor in list(leading)[:MAX_SENSORS_LISTED]:
            centre, spread = profile.centre[sensor], profile.spread[sensor]
            value = "unknown" if centre is None else f"{centre:.6g} ± {spread or 0:.3g}"
            period = (profile.period or {}).get(sensor)
            yield f"    {printable(sensor):<24} {value}" + (
                f", in cycles of about {period:.3g} readings" if period else ""
            )
        if len(leading) > MAX_SENSORS_LISTED:
            yield f"    and {len(leading) - MAX_SENSORS_LISTED} more sensors"


def _trait(distinction: Distinction) -> str:
    return f"{TRAITS[distinction.aspect][distinction.contrast > 0]} {printable(distinction.sensor)}"


def describe_alert(alert: Alert) -> str:
    machine = "" if alert.key is None else f" on {printable(alert.key)}"
    ending = f" ({alert.resolution})" if alert.resolution else ""
    label = f", like {printable(alert.label)}" if alert.label else ""
    return f"alarm {alert.event}{machine}{ending}{label}: {printable(alert.summary)}"


def describe_labels(labels: Iterable[Label]) -> Iterator[str]:
    for label in labels:
        what = "normal" if label.name is None else f"the fault {printable(label.name)}"
        machine = "" if label.key is None else f" on {printable(label.key)}"
        when = "" if label.ts is None else f" at {iso_time(label.ts)}"
        note = f": {printable(label.note)}" if label.note else ""
        yield f"{label.incident}{machine} is {what}, by {printable(label.by)}{when}{note}"


def describe_status(shard: int, status: StatusReport) -> Iterator[str]:
    yield (
        f"Shard {shard}: {status.maps:,} map(s), {status.frozen_maps:,} frozen; {status.machines:,} machine(s); "
        f"{status.readings_learned:,} readings learned; {len(status.open_alarms):,} open alarm(s)"
    )
    yield from (f"  {describe_alert(alert)}" for alert in status.open_alarms)
    for mute in status.mutes:
        what = [printable(name) for name in (mute.sensor, mute.key) if name is not None]
        start = "" if mute.from_ms is None else f"from {iso_time(mute.from_ms)} "
        yield f"  muted {start}until {iso_time(mute.until_ms)}: {' of '.join(what) or 'the keyless stream'}"
    for name, clusters in status.clusters.items():
        for map_id, own in groupby(clusters, key=lambda profile: profile.map):
            yield f"  Map {map_id}" + (f", of {printable(name)}" if name else "")
            yield from (f"  {line}" for line in _describe_clusters([*own], {}) if not line.startswith("    "))
