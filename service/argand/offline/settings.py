"""The options that `argand map` and `argand.map_table` share, besides those of the fields and the model."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from argand.model.settings import RESEARCH, duration_ms


def _is_duration(text: str) -> str:
    duration_ms(text)
    return text


class RunSettings(BaseModel):
    checkpoint: Path | None = Field(None, description="Continue from this file if it exists, and save the map to it.")
    dry_run: bool = Field(False, description="Start from the checkpoint, and leave it as it is.")
    teach: str | None = Field(
        None, description="A column that names the fault in each faulty row, so that the fault is recognised later."
    )
    report: Path | None = Field(None, description="Also write a report of the whole history to this .html file.")
    failures: str | None = Field(None, description="A column that marks known failures, to score the alarms against.")
    horizon: Annotated[str, AfterValidator(_is_duration)] | None = Field(
        None, description="How long before a failure an alarm counts, such as 3d. Default: 1% of the history."
    )
    passes: Annotated[int, RESEARCH] = Field(
        1, ge=1, description="For `argand map`: go through the file N times, and print the last pass."
    )
    min_error: Annotated[float, RESEARCH] = Field(
        0, ge=0, description="With --passes: skip to the last pass once half the sum of squared errors is below X."
    )

    def label_columns(self) -> set[str]:
        """Return the columns that label the rows. They are no features, and a run can have only one."""
        return {name for name in (self.teach, self.failures) if name}

    @property
    def label_column(self) -> str | None:
        return min(self.label_columns(), default=None)

    def conflict(self) -> str | None:
        """Return why these options cannot be used together, if they cannot."""
        if len(self.label_columns()) > 1:
            return "--teach, --color and --failures can only be used together on the same column"
        if self.dry_run and not self.checkpoint:
            return "--dry-run needs a --checkpoint"
        return None
