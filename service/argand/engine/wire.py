"""These pydantic models define every message on Argand's topics, and `schemas/` is generated from them.

The engine builds msgspec structs instead, which are faster. Tests hold those to these models.
"""

from datetime import datetime
from typing import Annotated

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, WithJsonSchema

from argand.engine.results import MAX_ORIGINAL_BYTES, ClusterEvent, Status
from argand.machines.alerts import Kind, Resolution
from argand.model.novelty.verdicts import Event, Symptom
from argand.model.settings import MAX_FEATURES
from argand.readings.reading import MAX_TEXT_LENGTH, RejectionKind

Label = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)] | Annotated[int, Field(gt=-(2**63), lt=2**63)]
Number = float | bool | str  # Text that is no number is read as unknown.
Value = Annotated[Number | tuple[Number, Number] | None, Field(description="A number, [re, im], or null for unknown.")]
FeatureCount = Field(min_length=1, max_length=MAX_FEATURES)


class Message(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True, extra="forbid")


class Reading(Message):
    """One vector of sensor values, in the standard form."""

    model_config = ConfigDict(extra="ignore")

    features: Annotated[list[Value], FeatureCount] | Annotated[dict[str, Value], FeatureCount]
    """A list, or an object of named values. At least one is known."""
    id: Label | None = None
    """Copied to the result."""
    key: Label | None = None
    """The machine. Defaults to the Kafka key."""
    ts: float | datetime | None = None
    """ISO 8601, or epoch seconds, ms, µs or ns. Defaults to the record's time."""


class Offset(Message):
    """A place in the input topic."""

    partition: int
    offset: int
    item: int | None = None
    """Present only for a message with several readings: this one's place among them, from 0."""


class Line(Message):
    """A place in a file."""

    line: int
    item: int | None = None


class ClusterChange(Message):
    """A cluster that began or ended. The larger part of a split or a merge keeps its id, and no id is used twice."""

    event: ClusterEvent
    cluster: int
    other: int | None
    """The cluster that it split from, or merged into."""


class Result(Message):
    """A reading's place on the map."""

    id: Label | None
    key: str | None
    ts: int | None
    """Epoch milliseconds. Null for a row of a file that gives no time."""
    re: float
    """The real part of the neuron's output, before it learns from this reading, snapped to the grid."""
    im: float
    """The imaginary part."""
    error: float = Field(ge=0)
    """The distance from the neuron's output to its desired grid point."""
    cluster: int | None
    """The lasting id of the reading's cluster, or null where the reading belongs to none."""
    mode: int | None
    """The cluster that the machine is in, steadied over its recent readings, or null where it is in none."""
    novelty: float = Field(ge=0)
    """How strange the reading is for its machine. The alarm level is 1."""
    status: Status
    map: str
    """The id of the map. Results are comparable exactly when this is equal."""
    source: Offset | Line
    late: bool = False
    """Present only on a reading that is older than what its machine has already reported."""
    cluster_changes: list[ClusterChange] = []
    """Present only on a reading that changed the clusters. The changes hold from the next one on."""
    cluster_name: str | None = None
    """Present only with --with-values. Null where the cluster has no name."""
    values: dict[str, float | None] | None = None
    """Present only with --with-values: the sensors by name, as they were read. Null if the topic has no room."""


class ModeChange(Message):
    """A machine's `mode` differs from that of its last result."""

    key: str | None
    map: str
    left: int | None
    entered: int | None
    left_name: str | None
    entered_name: str | None
    ts: int | None
    lasted_ms: int | None
    """How long the machine was in the mode that it left, without outages. Null without times."""
    lasted_readings: int
    source: Offset | Line | None
    """The first reading in the new mode, or null if an operator ended the old one."""


class Reason(Message):
    """A sensor that is strange, in its own units."""

    sensor: str
    value: float
    """The sensor's latest value."""
    usual: float
    """What the sensor should have read at its peak, given the mode and the other sensors."""
    peak: float
    """The sensor's value that was furthest from what it should have read, during the incident."""
    expected: float | None
    """What the sensor should read now. Null for an incident that an earlier release left open."""
    symptom: Symptom
    """What is strange about the sensor."""


class Alert(Message):
    """An event of an incident. Each opens once and closes once, and may be updated in between."""

    event: Event
    incident: str
    kind: Kind
    """The kind of trouble with which the incident opened."""
    key: str | None
    ts: int | None
    since: int | None
    """When the incident opened, or the last reading before a silence."""
    map: str
    novelty: float
    summary: str
    """The reasons, as text."""
    reasons: list[Reason]
    """The sensors to blame as they are at this event. The first is the one that began the incident."""
    resolution: Resolution | None
    """Why the incident closed. Null until then."""
    source: Offset | Line | None
    """The reading that caused the event, or null if none did."""
    label: str | None
    """The name of the known fault that the incident resembles, or null."""
    seen_before: int = Field(ge=0)
    """How many earlier incidents on this map opened with much the same sensors and symptoms."""


class Rejection(Message):
    """A record that gave no reading."""

    kind: RejectionKind
    reason: str
    source: Offset
    size: int
    """The length of the record's value, in bytes."""
    truncated: bool
    """Whether `original` holds only the start of the value, or is in an earlier rejection of the same batch."""
    original: Annotated[Base64Bytes, WithJsonSchema({"type": "string", "contentEncoding": "base64"})] = Field(
        description=f"The record's value, up to {MAX_ORIGINAL_BYTES} bytes of it, or as much as the topic takes."
    )
