"""These options say how messages are encoded, and what their fields mean. A field is named by a path, like vib.rms."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class ReadingSettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal["json", "influx", "avro", "protobuf", "sparkplug"] = Field(
        default="json", description="How messages are encoded."
    )
    feature: tuple[str, ...] = Field(
        default=(), description="A field, or a whole object, to learn from. Repeatable. Default: every number."
    )
    ignore: tuple[str, ...] = Field(default=(), description="A field, or a whole object, to leave out. Repeatable.")
    key: str | None = Field(
        default=None, description="The field that names the machine. Default: 'key', else the Kafka key."
    )
    key_header: str | None = Field(default=None, description="The Kafka header that names the machine.")
    ignore_kafka_key: bool = Field(default=False, description="Do not use the Kafka key to name the machine.")
    time: str | None = Field(
        default=None, description="The field with the time. Default: 'ts' or the like, else the Kafka record's time."
    )
    time_format: str | None = Field(
        default=None, description="How times are written: dmy, mdy, ymd, epoch, spreadsheet, or like %d/%m/%y %H:%M."
    )
    id: str | None = Field(default=None, description="The field to copy to each result. Default: 'id'.")
    sensor: str | None = Field(
        default=None,
        description="The field that names the sensor, if each message has one. Default: 'tag' or the like.",
    )
    value: str = Field(default="value", description="The field with the value, if each message has one sensor.")
    max_age: float = Field(
        default=300,
        gt=0,
        le=1e9,
        description="For how many seconds a sensor's last value is used, if sensors come in separate messages.",
    )
