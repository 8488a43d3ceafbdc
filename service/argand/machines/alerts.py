"""The events of an incident, in the form that is quick to encode. `wire.py` defines the format."""

from typing import Literal, NamedTuple

from msgspec import Struct

Event = Literal["opened", "updated", "closed"]
Kind = Literal["unusual", "stuck", "missing", "silent"]
Resolution = Literal["recovered", "new_mode", "persisted", "accepted", "muted", "reset"]


class Reason(Struct, frozen=True):
    sensor: str
    value: float
    usual: float
    peak: float

    def text(self, is_stuck: bool = False, is_rate: bool = False) -> str:
        """With as few digits as tell the value from the usual one. The peak is given if it was much further off."""
        has_peaked = abs(self.peak - self.usual) > 1.5 * abs(self.value - self.usual)
        odd = self.peak if has_peaked else self.value
        digits = next((n for n in range(3, 12) if f"{odd:.{n}g}" != f"{self.usual:.{n}g}"), 3)
        value, usual, peak = (f"{float(f'{n:.{digits}g}'):.12g}" for n in (self.value, self.usual, self.peak))
        sensor = f"the rate of {self.sensor}" if is_rate else self.sensor
        if is_stuck:
            return f"{sensor} stuck at {self.value:.12g}"
        return f"{sensor} {value}{f' (peak {peak})' * has_peaked}, usually {usual}"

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
    """What can have one open incident: a machine's values, its missing sensors or its silence."""

    key: str | None
    kind: Kind  # never "stuck", which is one way for values to be unusual


def subject_of(key: str | None, kind: Kind) -> Subject:
    return Subject(key, "unusual" if kind == "stuck" else kind)


def subjects_of(key: str | None) -> tuple[Subject, Subject, Subject]:
    return Subject(key, "unusual"), Subject(key, "missing"), Subject(key, "silent")
