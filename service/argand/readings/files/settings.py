"""These options say what a file cannot always show about itself."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from argand.readings.settings import ReadingSettings


class FileSettings(ReadingSettings):
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="A table's decimal mark, where its numbers do not show it."
    )
    header: Literal["yes", "no"] | None = Field(
        default=None, description="Whether a table's first full row names its columns, where its cells do not show it."
    )
    encoding: str = Field(default="utf-8", description="The file's text encoding, such as utf-16 or windows-1252.")

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(
                f"{name!r} is not a text encoding; common ones are utf-8, utf-16 and windows-1252"
            ) from None
        return codecs.lookup(name).name
