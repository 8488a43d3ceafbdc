"""The settings that say how an engine shares readings out among maps."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

WHOLE_TOPIC = ""  # This names the one map group of `--map-per topic`. Other groups are named after their keys.
# A call on a map costs as much as a dozen readings, so with many maps a batch should have this many for each.
READINGS_A_MAP = 16


class EngineSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    map_per: Literal["topic", "key"] = Field(
        default="topic", description="One map for all readings, or one for each key."
    )
    max_keys: int = Field(
        default=10_000,
        ge=1,
        description="The most machines that one shard keeps state for.",
    )
    frozen: bool = Field(default=False, description="Place readings on the maps of --checkpoint, and learn nothing.")
    with_values: bool = Field(
        default=False, description="Put each reading's values, and its cluster's name, in its result."
    )
