"""The events of an incident, in the form that is quick to encode. `wire.py` defines the format."""

from typing import Literal, NamedTuple

from msgspec import Struct

Event = Literal["opened", "updated", "closed"]
Kind = Literal["unusual", "stuck", "missing"]
Resolution = Literal["recovered", "new_mode", "persisted", "accepted", "muted", "reset"]


class Reason(Struct, frozen=True):
    sensor: str
    value: float
    usual: float
    peak: float

    def text(self, is_stuck: bool = False) -> str:
        """With as few digits as tell the value from the usual one. The peak is given if it was much further off."""
        has_peaked = abs(self.peak - self.usual) > 1.5 * abs(self.value - self.usual)
        odd = self.peak if has_peaked else self.value
        digits = next((n for n in range(3, 12) if f"{odd:.{n}g}" != f"{self.usual:.{n}g}"), 3)
        value, usual, peak = (f"{float(f'{n:.{digits}g}'):.12g}" for n in (self.value, self.usual, self.peak))
        if is_stuck:
            return f"{self.sensor} stuck at {self.value:.12g}"
        return f"{self.sensor} {value}{f' (peak {peak})' * has_peaked}, usually {usual}"

    def absence_text(self, is_back: bool) -> str:
        return f"{self.sensor} is back" if is_back else f"{self.sensor} is missing, last {self.value:.6g}"


class Alert(Struct, frozen=True):
    event: Event
    incident: str
    kind: Kind
    key: str | None
    ts: int | None
    since: int | None
    map: str
    novelty: float
    summary: str
    reasons: tuple[Reason, ...]
    resolution: Resolution | None
    source: dict[str, int] | None

    @property
    def subject(self) -> "Subject":
        return subject_of(self.key, self.kind)


class Subject(NamedTuple):
    """What can have one open incident: a machine's values, or their absence."""

    key: str | None
    is_absence: bool


def subject_of(key: str | None, kind: Kind) -> Subject:
    return Subject(key, kind == "missing")


def subjects_of(key: str | None) -> tuple[Subject, Subject]:
    return Subject(key, False), Subject(key, True)
