"""How messages are encoded, and which fields of a message or a row mean what. A FIELD is a path, like vib.rms."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class ReadingSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal["json", "influx", "avro", "protobuf", "sparkplug"] = Field(
        default="json", description="How messages are encoded."
    )
    feature: tuple[str, ...] = Field(
        default=(), description="A field to learn from, or an object of them. Repeatable. Default: every number."
    )
    ignore: tuple[str, ...] = Field(default=(), description="A field that is not a feature. Repeatable.")
    key: str | None = Field(
        default=None, description="The field that names the machine. Default: 'key', else the Kafka key."
    )
    key_header: str | None = Field(default=None, description="The Kafka header that names the machine.")
    ignore_kafka_key: bool = Field(default=False, description="The Kafka key does not name the machine.")
    time: str | None = Field(
        default=None, description="The field with the time. Default: 'ts' or the like, else the record's."
    )
    time_format: str | None = Field(
        default=None, description="How times are written: dmy, mdy, ymd, epoch, spreadsheet, or like %d/%m/%y %H:%M."
    )
    id: str | None = Field(default=None, description="The field to copy to each result. Default: 'id'.")
    sensor: str | None = Field(
        default=None, description="With one sensor a message: the field that names it. Default: 'tag' or the like."
    )
    value: str = Field(default="value", description="With one sensor a message: the field with its value.")
    max_age: float = Field(
        default=300, gt=0, le=1e9, description="With one sensor a message: the seconds for which a value is held."
    )
