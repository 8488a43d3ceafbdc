"""Clusters, as text for a terminal."""

from collections.abc import Iterator
from datetime import timedelta

from argand.engine.profiles import Profile
from argand.readings.times import EPOCH

MAX_SENSORS_LISTED = 12


def describe_clusters(profiles: list[Profile]) -> Iterator[str]:
    for profile in profiles:
        seen = f"{profile.last_seen_readings_ago:,} readings ago"
        if profile.last_seen_ts is not None:
            seen += f", at {EPOCH + timedelta(milliseconds=profile.last_seen_ts):%Y-%m-%dT%H:%M:%SZ}"
        place = f"{profile.re:+.2f} {profile.im:+.2f}i"
        yield f"Cluster {profile.id}: {profile.size:,} readings near {place}, last seen {seen}"
        if profile.set_apart_by:
            reasons = (f"{'high' if d.contrast > 0 else 'low'} {printable(d.sensor)}" for d in profile.set_apart_by)
            yield f"  set apart by {', '.join(reasons)}"
        leading = dict.fromkeys([*(distinction.sensor for distinction in profile.set_apart_by), *profile.centre])
        for sensor in list(leading)[:MAX_SENSORS_LISTED]:
            centre, spread = profile.centre[sensor], profile.spread[sensor]
            value = "unknown" if centre is None else f"{centre:.6g} ± {spread or 0:.3g}"
            yield f"    {printable(sensor):<24} {value}"
        if len(leading) > MAX_SENSORS_LISTED:
            yield f"    and {len(leading) - MAX_SENSORS_LISTED} more sensors"


def printable(name: str) -> str:
    """A sender's text must not steer the terminal."""
    return name if name.isprintable() else repr(name)
