"""`argand peek` samples a file or a topic, shows how it would be read, and suggests the command that maps it."""

import asyncio
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, BinaryIO

import click
from pydantic import BaseModel, Field, SecretStr

from argand.cli.files import opened_file
from argand.cli.options import SectionedCommand, flag, options
from argand.cli.paths import check_paths
from argand.cli.peek_report import report
from argand.cli.running import one_line_errors, quiet_kafka_client
from argand.kafka.client.cluster import KafkaCluster, KafkaError
from argand.kafka.decoding import Decoding
from argand.kafka.ports import OutOfRange, Refused
from argand.kafka.settings import ClusterSettings, KafkaName, RegistrySettings
from argand.kafka.tools.sampling import newest_records
from argand.preview.sample_profile import SAMPLE_ROWS, SampleProfile
from argand.readings.checks import ENOUGH_RECORDS, MAX_SAMPLE_RECORDS, PlanCheck
from argand.readings.files.message_lines import is_influx
from argand.readings.files.settings import FileSettings
from argand.readings.formats.framing import body_of, is_framed, message_of
from argand.readings.messages import Decode, MessageReader
from argand.readings.plan import Plan
from argand.readings.reading import MAX_MESSAGE_BYTES, Offset, Reading, Record, quoted
from argand.readings.settings import ReadingSettings

RECORDS_TO_TELL_FORMAT = 40  # The format of a topic is guessed from this many of its records.
# A sample stops at this many readings and rejections, since one record may hold thousands.
MAX_TOPIC_ENTRIES = 100_000
# This matches the notes on a file that the table of fields would only repeat.
IN_THE_TABLE = re.compile(r"Features \(|\w+: '|Left out")


class PeekSettings(BaseModel):
    topic: KafkaName = Field("readings", description="With no FILE: the topic to sample.")
    count: int = Field(SAMPLE_ROWS, ge=1, le=100_000, description="How many rows or records to sample.")
    seconds: float = Field(10, gt=0, le=3600, description="With no FILE: the longest to wait for the records.")


@click.command("peek", cls=SectionedCommand)
@click.argument("file", type=click.File("rb"), required=False)
@options(settings=PeekSettings, fields=FileSettings, cluster=ClusterSettings, registry=RegistrySettings)
def command(
    file: BinaryIO | None,
    settings: PeekSettings,
    fields: FileSettings,
    cluster: ClusterSettings,
    registry: RegistrySettings,
) -> None:
    """Show how the first rows of a FILE, or the newest records of a topic, would be read. Nothing is changed."""
    check_paths({"FILE": file}, {})
    sample = SampleProfile(fields.max_age, settings.count)
    if file:
        heading, arguments = _peek_file(file, settings.count, fields, sample)
    else:
        quiet_kafka_client()
        of_messages = ReadingSettings(**fields.model_dump(include=set(ReadingSettings.model_fields)))
        with one_line_errors(KafkaError, Refused, OutOfRange):
            heading, arguments = asyncio.run(_peek_topic(settings, of_messages, cluster, registry, sample))
    if key := sample.likely_key():
        arguments += ["--key", key]
    click.echo(report(sample, heading, ["argand", *arguments] if sample.mapped or sample.sensors else None))
    if not (sample.mapped or sample.sensors):
        raise click.ClickException("nothing in the sample could be mapped")


def _peek_file(file: BinaryIO, count: int, fields: FileSettings, sample: SampleProfile) -> tuple[list[str], list[str]]:
    """Add a file's first rows to the sample. Return the lines of the heading, and the arguments that would map it."""
    with opened_file(file, fields, observe=sample.add_fields, is_sample=True) as opened:
        for line, entry in islice(opened.rows, count):
            sample.add_entry(line, entry)
    heading = [f"{file.name}: {'the first' if sample.taken == count else 'all'} {sample.taken:,} rows."]
    heading += [note for note in opened.notes if note.startswith("Warning") or not IN_THE_TABLE.match(note)]
    path = "-" if file.name == "<stdin>" else f"./{file.name}" if file.name.startswith("-") else file.name
    return heading, ["map", path, *_arguments(fields)]


async def _peek_topic(
    settings: PeekSettings,
    fields: ReadingSettings,
    cluster: ClusterSettings,
    registry: RegistrySettings,
    sample: SampleProfile,
) -> tuple[list[str], list[str]]:
    """Add a topic's newest records to the sample. Return the heading's lines, and the arguments that would map it."""
    records, is_whole = await newest_records(KafkaCluster(cluster), settings.topic, settings.count, settings.seconds)
    partitions = len({record.partition for record in records})
    heading = [f"{settings.topic}: the newest {len(records):,} records, from {partitions:,} partition(s)."]
    if not is_whole:
        heading.append(
            "The sample stops short: it reached --seconds or its size limit, or a transaction is still open."
        )
    values = [message_of(record) for record in records[-RECORDS_TO_TELL_FORMAT:] if record.value]
    is_framed_guess = False
    if fields.format == "json" and _is_confluent(values):
        if not registry.schema_registry:
            remedy = "add --format avro --schema-registry URL, or the same with protobuf"
            raise Refused(f"the records have Confluent's framing; {remedy}")
        fields, is_framed_guess = fields.model_copy(update={"format": "avro"}), True
    elif fields.format == "json" and _is_sparkplug(values):
        fields = fields.model_copy(update={"format": "sparkplug"})
        heading.append("The records are binary Sparkplug B, so they were read with --format sparkplug.")
    elif fields.format == "json" and is_influx(value for value in values if len(value) <= MAX_MESSAGE_BYTES):
        fields = fields.model_copy(update={"format": "influx"})
        heading.append("The records are Influx line protocol, so they were read with --format influx.")
    decoding = Decoding(fields, registry, settings.topic)
    await decoding.prepare(records)
    if is_framed_guess:
        fields = fields.model_copy(update={"format": "protobuf" if decoding.has_met_protobuf else "avro"})
        heading.append(f"The records have Confluent's framing, so they were read with --format {fields.format}.")
    if _has_one_off_keys(records, fields, decoding.decode):
        fields = fields.model_copy(update={"ignore_kafka_key": True})
        heading.append(
            "Warning: no two records have the same Kafka key, so they were read with --ignore-kafka-key. If those keys "
            "do name machines, a larger --count will show some of them twice."
        )
    heading += _profile_records(records, fields, decoding.decode, sample)
    return heading, ["serve", "--input-topic", settings.topic, *_arguments(cluster, fields, registry)]


def _is_confluent(values: list[bytes]) -> bool:
    """Say whether most values have Confluent's framing and need a registry, which JSON in that framing does not."""
    return sum(is_framed(value) and not body_of(value).startswith(b'{"') for value in values) * 2 > len(values)


def _is_sparkplug(values: list[bytes]) -> bool:
    """Say whether most values begin like a binary Sparkplug B payload.

    Its first Protobuf field is a time in milliseconds, which takes six bytes, and its second is a metric.
    """
    return sum(value[:1] == b"\x08" and value[7:8] == b"\x12" for value in values) * 2 > len(values)


def _profile_records(
    records: Sequence[Record], fields: ReadingSettings, decode: Decode, sample: SampleProfile
) -> list[str]:
    """Read the records into the sample as the service would, and return any notes for the heading."""
    checked, room, notes = PlanCheck(fields), MAX_TOPIC_ENTRIES, []

    def observe(plan: Plan, values: Sequence[Any]) -> bool:
        if len(checked.records) < MAX_SAMPLE_RECORDS:
            checked.add_fields(plan, values)
        sample.add_fields(plan, values)
        return True

    reader = MessageReader(fields, decode, observe)
    for taken, record in enumerate(records):
        if room <= 0:
            notes.append(f"They are large batches, so only {taken:,} of them were read.")
            break
        for entry in reader.read([record])[1]:
            sample.add_entry(Offset(record.partition, record.offset), entry)
            room -= 1
    if unread := next((plan.unread_time[0] for plan, _ in checked.records if plan.unread_time and not plan.time), None):
        notes.append(f"Warning: {quoted(unread.name)} cannot be read as a time without guessing; give --time-format.")
    if doubt := checked.doubt():
        notes.append(f"Warning: {doubt}.")
    return notes


def _has_one_off_keys(records: Sequence[Record], fields: ReadingSettings, decode: Decode) -> bool:
    """Say whether the Kafka keys would name the machines, though no two records have the same."""
    keys = [record.key for record in records if record.value]
    if len(keys) < ENOUGH_RECORDS or len(set(keys)) < len(keys):
        return False
    some = records[-ENOUGH_RECORDS:]
    with_keys, without = (
        [entry.key for entry in MessageReader(each, decode).read(some)[1] if isinstance(entry, Reading)]
        for each in (fields, fields.model_copy(update={"ignore_kafka_key": True}))
    )
    return with_keys != without and len(set(without)) < len(set(with_keys))


def _arguments(*models: BaseModel) -> list[str]:
    """Return the options that differ from their defaults. A secret has no option, and stays in the environment."""
    arguments = []
    for model in models:
        for name, field in type(model).model_fields.items():
            if (value := getattr(model, name)) == field.default or isinstance(value, SecretStr):
                continue
            for each in value if type(value) is tuple else [value]:
                arguments += [flag(name)] if each is True else [flag(name), str(each)]
    return arguments
