"""What a file cannot always say about itself."""

from typing import Literal

from pydantic import Field

from argand.readings.settings import ReadingSettings


class FileSettings(ReadingSettings):
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="A table's decimal mark, where its numbers do not show it."
    )
    header: Literal["yes", "no"] | None = Field(
        default=None, description="Whether a table's first full row names its columns, where its cells do not show it."
    )
