"""The choices that define a map. This module stays light, so that `--help` need not load Numba."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_FEATURES = 1024
# The settings that give coordinates their meaning. They go into a map's id, and are fixed for its life.
MAP_DEFINING = ("rule", "neuron", "seed", "grid_spacing", "grid_limit")


class ModelSettings(BaseModel):
    """Two maps with equal settings give equal results for equal readings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    rule: Literal["lateral", "snap", "kohonen"] = Field(
        default="lateral",
        description="How the map learns: 'lateral' keeps similar readings together, 'snap' is the paper's rule, "
        "and 'kohonen' is a classic map of 12 x 12 neurons, for comparison.",
    )
    neuron: Literal["quadratic", "linear"] = Field(
        default="quadratic", description="The neuron that the 'lateral' and 'snap' rules train."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seed for the map's random starting values.")
    grid_spacing: float = Field(
        default=0.01, ge=1e-9, le=1e6, description="Distance between the grid lines that coordinates snap to."
    )
    grid_limit: float = Field(
        default=1.0, ge=1e-6, le=1e6, description="Both coordinates stay between minus this and plus this."
    )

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
