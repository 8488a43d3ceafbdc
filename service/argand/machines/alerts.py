"""An alert is one event of an incident. These structs are quick to encode, and `engine/wire.py` defines the format."""

from typing import Literal, NamedTuple

from msgspec import Struct

from argand.model.novelty.verdicts import Event, Symptom

Kind = Literal["unusual", "stuck", "missing", "silent"]
Resolution = Literal["recovered", "new_mode", "persisted", "accepted", "muted", "reset"]


SYMPTOM_TEXTS = {
    "stuck": "stuck at {value}",
    "jump": "jumped to {value}",
    "unsteady": "changes more often or by more than usual",
    "lasting": "has been high or low for longer than usual",
    "routine": "is not doing what it usually does at this time",
}


class Reason(Struct, frozen=True):
    """A reason names a sensor that is to blame for an incident. `peak` is its value at its worst."""

    sensor: str
    value: float
    usual: float  # The sensor should have read this at its peak.
    peak: float
    expected: float | None = None  # It should read this now. Releases before 0.3.0 did not keep that.
    symptom: Symptom = "value"

    def text(self, is_rate: bool = False) -> str:
        """Say what was wrong at its worst, in as few digits as show that. Add the latest value if it is much better."""
        sensor = f"the rate of {self.sensor}" if is_rate else self.sensor
        if self.symptom != "value":
            return f"{sensor} {SYMPTOM_TEXTS[self.symptom].format(value=f'{self.peak:.12g}')}"
        expected = self.usual if self.expected is None else self.expected
        has_peaked = abs(self.peak - self.usual) > 1.5 * abs(self.value - expected)
        digits = next((n for n in range(3, 12) if f"{self.peak:.{n}g}" != f"{self.usual:.{n}g}"), 3)
        value, usual, peak = (f"{float(f'{n:.{digits}g}'):.12g}" for n in (self.value, self.usual, self.peak))
        text = f"{sensor} {peak}, usually {usual}"
        return f"{text} (now {value})" if has_peaked else text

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
    label: str | None = None
    seen_before: int = 0

    @property
    def subject(self) -> "Subject":
        return subject_of(self.key, self.kind)


class Subject(NamedTuple):
    """A subject can have one open incident. A machine has three: its values, its missing sensors and its silence."""

    key: str | None
    kind: Kind  # This is never "stuck", which is one way for values to be unusual.


def subject_of(key: str | None, kind: Kind) -> Subject:
    return Subject(key, "unusual" if kind == "stuck" else kind)


def subjects_of(key: str | None) -> tuple[Subject, Subject, Subject]:
    return Subject(key, "unusual"), Subject(key, "missing"), Subject(key, "silent")
