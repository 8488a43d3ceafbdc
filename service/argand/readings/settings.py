"""Which fields of a message or a row mean what."""

from pydantic import BaseModel, ConfigDict, Field


class ReadingSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    key: str | None = Field(None, description="The field that names the machine. Default: 'key', else the Kafka key.")
    ignore: tuple[str, ...] = Field((), description="A field that is not a feature. Repeatable.")
