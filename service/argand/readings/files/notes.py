"""This module writes the notes on how a file's fields were used. They are complete only at the end of the file."""

from collections import defaultdict

from argand.readings.applying import Applier
from argand.readings.reading import listed, quoted
from argand.readings.settings import ReadingSettings

ROLES = ("time", "key", "id", "sensor", "value", "quality")
UNMATCHED = "matched no field."


def options_given(settings: ReadingSettings, carry: str | None) -> dict[str, str]:
    """Return the fields that options name, each with its option."""
    single = {"--key": settings.key, "--time": settings.time, "--id": settings.id, "--sensor": settings.sensor}
    single["--color, --teach or --failures"] = carry
    given = {name: option for option, name in single.items() if name}
    return given | dict.fromkeys(settings.feature, "--feature") | dict.fromkeys(settings.ignore, "--ignore")


def field_notes(applier: Applier, settings: ReadingSettings, carry: str | None) -> list[str]:
    uses: defaultdict[str, list[str]] = defaultdict(list)
    for name, slot in applier.uses.items():
        uses[slot.role if slot.role != "left out" else slot.reason or "not chosen"].append(name)
    features = [*dict.fromkeys([*uses.pop("feature", ()), *filter(applier.sensors.get, applier.sensors)])]
    notes = [f"Features ({len(features)}): {listed(features)}."] if features else []
    notes += [f"{role.capitalize()}: {listed(uses.pop(role))}." for role in (*ROLES, "labels") if role in uses]
    notes += [f"Left out ({reason}): {listed(names)}." for reason, names in uses.items()]
    for quality, source in applier.bad_qualities.items():
        notes.append(f"Values of the quality {quoted(quality)} are unknown, first on {source}.")
    if applier.unread_time:
        notes.append(
            f"Warning: {quoted(applier.unread_time)} cannot be read as a time without guessing; give --time-format."
        )
    for name, option in options_given(settings, carry).items():
        if name not in applier.matched and name not in applier.sensors:
            notes.append(f"Warning: {option} {quoted(name)} {UNMATCHED}")
    return notes
