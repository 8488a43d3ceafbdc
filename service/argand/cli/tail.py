"""`argand tail` prints the committed records of a Kafka topic."""

import asyncio
import sys

import click
from pydantic import BaseModel, Field

from argand.cli.files import write_output
from argand.cli.options import SectionedCommand, options
from argand.cli.running import quiet_kafka_client, run
from argand.kafka.client.cluster import KafkaCluster, KafkaError
from argand.kafka.ports import OutOfRange, Refused
from argand.kafka.settings import ClusterSettings, KafkaName

POLL_S = 0.5


class TailSettings(BaseModel):
    topic: KafkaName = Field("coordinates", description="The topic to print.")
    from_end: bool = Field(False, description="Skip the records that are already there.")
    no_follow: bool = Field(False, description="Stop at the end of the topic instead of waiting for more.")
    count: int | None = Field(None, ge=1, description="Stop after this many records.")


@click.command("tail", cls=SectionedCommand)
@options(cluster=ClusterSettings, settings=TailSettings)
def command(cluster: ClusterSettings, settings: TailSettings) -> None:
    """Print a topic's committed records, one a line, and wait for more."""
    quiet_kafka_client()
    run(lambda stopping: _tail(KafkaCluster(cluster), settings, stopping), KafkaError, Refused, OutOfRange)


async def _tail(cluster: KafkaCluster, settings: TailSettings, stopping: asyncio.Event) -> None:
    name, remaining = settings.topic, settings.count or sys.maxsize
    async with cluster.admin() as admin:
        if not await admin.topic(name):
            if settings.no_follow:
                raise Refused(f"there is no topic {name}; --topic names another")
            click.echo(f"Waiting for the topic {name} to be created.", err=True)
        while not (topic := await admin.topic(name)):
            if stopping.is_set():
                return
            await asyncio.sleep(POLL_S)
        extents = await admin.extents(topic.every_partition())
        starts = {partition: extent.end if settings.from_end else extent.start for partition, extent in extents.items()}
        async with cluster.reader(starts) as reader:
            while remaining and not stopping.is_set():
                if settings.no_follow and all([await reader.position(p) >= extents[p].end for p in extents]):
                    return
                if not (polled := await reader.poll(POLL_S)):
                    await admin.topic(name)  # This raises if the poll was empty because the broker is gone.
                values = [record.value for records in polled.values() for record in records if record.value]
                write_output(b"".join(value + b"\n" for value in values[:remaining]))
                remaining -= len(values[:remaining])
