"""This module counts how many similar incidents a map's machines have had, for an alert's `seen_before`."""

from collections.abc import Sequence

from msgspec import Struct

from argand.machines.alerts import Alert
from argand.model.novelty.signatures import ALIKE

MOST_RECURRENCES = 64  # Beyond this many, the one that has gone longest without coming back is dropped.


class Recurrence(Struct, frozen=True):
    signs: tuple[str, ...]  # These are the signs with which its first incident opened.
    count: int


def count_opening(recurrences: list[Recurrence], alert: Alert) -> int:
    """Count an incident that has just opened, and return how many like it came before."""
    signs = signs_of(alert)
    known = max(recurrences, key=lambda each: likeness(each.signs, signs), default=None)
    if known is not None and likeness(known.signs, signs) >= ALIKE:
        recurrences.remove(known)
    else:
        known = Recurrence(signs, 0)
    recurrences.append(Recurrence(known.signs, known.count + 1))
    del recurrences[:-MOST_RECURRENCES]
    return known.count


def signs_of(alert: Alert) -> tuple[str, ...]:
    """Return an alert's symptoms and sensors as texts, such as "high vibration"."""
    signs = []
    for reason in alert.reasons:
        side = "high" if reason.peak > reason.usual else "low"
        signs.append(f"{side if reason.symptom == 'value' else reason.symptom} {reason.sensor}")
    return tuple(signs or [alert.kind])


def likeness(first: Sequence[str], second: Sequence[str]) -> float:
    """Return the cosine similarity of two sets of signs."""
    return float(len({*first} & {*second}) / (len({*first}) * len({*second})) ** 0.5)
