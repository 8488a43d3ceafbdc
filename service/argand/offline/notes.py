"""The lines of a summary that say which features were learned, and what may need the user's attention."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from argand.engine.kinds import ESTABLISHED_READINGS
from argand.machines.labels import Label
from argand.readings.reading import listed, printable, quoted

if TYPE_CHECKING:  # `argand ctl` uses this module too, and should not wait for the model to load.
    from argand.engine.notices import Notice
    from argand.engine.view import EngineView
    from argand.telemetry.stats import ServiceStats

MAX_SENSORS_LISTED = 12
STRAY_RATIO = 20  # A young map holds only stray messages if the largest map has this many times its readings.


def describe_features(view: "EngineView", unknown: Counter[str]) -> Iterator[str]:
    """List the features that the maps have now. Leave out a map of a few stray messages, such as those of a boot."""
    maps = list(view.maps())
    least = min(ESTABLISHED_READINGS, max((each.readings_learned for each in maps), default=0) / STRAY_RATIO)
    if names := dict.fromkeys(
        name
        for each in maps
        if each.readings_learned >= least
        for name in each.layout.names or ()
        if unknown[name] < each.readings_learned or not each.is_learning
    ):
        yield f"Features ({len(names)}): {listed(names)}."
    for kind, heading in (("total", "Running totals, learned by their rates"), ("angle", "Angles, which wrap")):
        if typed := dict.fromkeys(name for each in maps for name, told in each.sensor_types().items() if told == kind):
            yield f"{heading}: {listed(typed)}. --level NAME overrules that."
    if unknown:
        most = ", ".join(f"{count:,} of {quoted(name)}" for name, count in unknown.most_common(MAX_SENSORS_LISTED))
        yield f"Bad or absent values, which count as unknown ({unknown.total():,}): {most}."


def describe_taught(labels: Iterable[Label]) -> str:
    counts = Counter(label.name for label in labels if label.name)
    if not counts:
        return "Warning: no fault was taught, because no marked row differs from what is normal."
    return f"Known faults: {', '.join(f'{printable(name)} ({count} example(s))' for name, count in counts.items())}."


def describe_counts(stats: "ServiceStats", notices: Sequence["Notice"]) -> Iterator[str]:
    """Describe the keys that were forgotten without a warning of their own, the late rows and the skipped ones."""
    if (untold := stats.errors["key_evicted"] - sum(notice.kind == "key_evicted" for notice in notices)) > 0:
        yield f"Warning: {untold:,} more keys were forgotten to make room."
    if stats.late_readings:
        yield (
            f"Warning: {stats.late_readings:,} reading(s) were late: their machine had already reported a later time. "
            "They were mapped but not judged. Sort the file by time to have them judged."
        )
    if skipped := stats.messages["skipped"]:
        yield f"{skipped:,} rows gave no reading of their own: they were part of a vector, or had nothing to map."
