"""The event that opens or closes an incident, in the form that is quick to encode. `wire.py` defines the format."""

from typing import Literal

from msgspec import Struct

Resolution = Literal["recovered", "new_mode", "accepted", "reset"]


class Reason(Struct, frozen=True):
    sensor: str
    value: float
    usual: float

    def __str__(self) -> str:
        """With as few digits as tell the two apart."""
        digits = next((n for n in range(3, 12) if f"{self.value:.{n}g}" != f"{self.usual:.{n}g}"), 3)
        value, usual = (f"{float(f'{number:.{digits}g}'):.12g}" for number in (self.value, self.usual))
        return f"{self.sensor} {value}, usually {usual}"


class Alert(Struct, frozen=True):
    event: Literal["opened", "closed"]
    incident: str
    key: str | None
    ts: int | None
    map: str
    novelty: float
    summary: str
    reasons: tuple[Reason, ...]
    resolution: Resolution | None
    source: dict[str, int] | None
