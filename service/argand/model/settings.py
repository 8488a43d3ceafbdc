"""The settings of a map and its alarms. This module imports little, so that `--help` need not load Numba."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

MAX_FEATURES = 4096
MAX_SNAP_FEATURES = 1024  # The paper's rule keeps a weight for every pair of features.
# The settings that give coordinates their meaning. They go into a map's id, and are fixed for its life.
MAP_DEFINING = ("rule", "neuron", "seed", "grid_spacing", "grid_limit", "window")
WARM_UP_READINGS = 400  # By default, this many of a machine's first readings are taken to be healthy.
SHORTEST_WARM_UP = 50
RESEARCH = "research"  # An option with this annotation is for experiments, and `--help` lists it apart.

_UNITS_MS = {"s": 1e3, "m": 60e3, "min": 60e3, "h": 3600e3, "d": 86400e3, "w": 7 * 86400e3}
_DURATION = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]+)?) ?({'|'.join(_UNITS_MS)})")


def duration_ms(text: str) -> float:
    if not (found := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a time such as 90m, 12h, 14d or 2w")
    return float(found[1]) * _UNITS_MS[found[2]]


class ModelSettings(BaseModel):
    """Two maps with equal settings give equal results for equal readings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rule: Annotated[Literal["lateral", "snap", "kohonen"], RESEARCH] = Field(
        default="lateral",
        description="How the map learns: 'lateral' keeps similar readings together, 'snap' is the paper's rule, "
        "and 'kohonen' is a classic map of 12 x 12 neurons, for comparison.",
    )
    neuron: Annotated[Literal["quadratic", "linear"], RESEARCH] = Field(
        default="quadratic", description="The neuron that the 'lateral' and 'snap' rules train."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seed for the map's random starting values.")
    grid_spacing: Annotated[float, RESEARCH] = Field(
        default=0.01, ge=1e-9, le=1e6, description="Distance between the grid lines that coordinates snap to."
    )
    grid_limit: Annotated[float, RESEARCH] = Field(
        default=1.0, ge=1e-6, le=1e6, description="Both coordinates stay between minus this and plus this."
    )
    window: int | None = Field(
        default=None,
        ge=4,
        le=1_000_000,
        description="Map the level, spread and rhythm of each machine's last N readings, and not each reading alone. "
        "For signals that oscillate, give at least one cycle.",
    )
    detail: float = Field(default=1.0, ge=0.01, le=100, description="Higher gives finer clusters, and lower coarser.")
    warm_up: str | None = Field(
        default=None,
        coerce_numbers_to_str=True,
        description="How much of each machine's stream is known to be healthy: a count of readings, a time such as "
        f"14d, or 'all'. Default: {WARM_UP_READINGS} readings, or fewer if it behaves as known machines do.",
    )
    sensitivity: float = Field(default=1.0, ge=0.01, le=10, description="Higher alarms sooner, and more often falsely.")
    context: tuple[str, ...] = Field(
        default=(),
        description="A sensor that helps to explain the others and never raises an alarm itself, such as the weather "
        "or a set point. Repeatable.",
    )

    total: tuple[str, ...] = Field(
        default=(),
        description="A sensor that is a running total, so that its rate is learned. Repeatable. Default: detected.",
    )
    angle: tuple[str, ...] = Field(
        default=(), description="A sensor that is an angle, which wraps round. Repeatable. Default: detected."
    )
    level: tuple[str, ...] = Field(
        default=(), description="A sensor that looks like a total or an angle, but is neither. Repeatable."
    )

    def warm_up_length(self) -> tuple[float, float]:
        """Return the count of readings and the milliseconds that a machine's warm-up must both reach."""
        if self.warm_up is None:
            return WARM_UP_READINGS, 0
        if self.warm_up == "all":
            return math.inf, 0
        if self.warm_up.isdecimal():
            return float(self.warm_up), 0
        return SHORTEST_WARM_UP, duration_ms(self.warm_up)

    @field_validator("warm_up")
    @classmethod
    def _is_a_length(cls, text: str | None) -> str | None:
        if text is not None and text.isdecimal() and float(text) < SHORTEST_WARM_UP:
            raise ValueError(f"what is normal cannot be learned from fewer than {SHORTEST_WARM_UP} readings")
        if text is not None and text != "all" and not text.isdecimal() and not _DURATION.fullmatch(text):
            raise ValueError(f"{text!r} is not a count of readings, a time such as 90m, 12h, 14d or 2w, or 'all'")
        return text

    @model_validator(mode="after")
    def _sensors_have_one_type(self) -> Self:
        if twice := {*self.total} & {*self.angle, *self.level} | {*self.angle} & {*self.level}:
            raise ValueError(f"the sensor {min(twice)!r} is given as more than one of total, angle and level")
        return self

    @model_validator(mode="after")
    def _grid_has_room(self) -> Self:
        if self.grid_spacing > self.grid_limit:
            raise ValueError("the grid spacing must not exceed the grid limit, or every reading would map to 0")
        return self

    @model_validator(mode="after")
    def _rule_takes_the_neuron(self) -> Self:
        if self.rule == "kohonen" and self.neuron == "linear":
            raise ValueError("the linear neuron needs the 'lateral' or 'snap' rule: 'kohonen' has neurons of its own")
        return self
