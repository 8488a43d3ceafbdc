"""`argand feed` sends the readings of a file, or of simulated pumps, to a Kafka topic."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack
from itertools import islice
from typing import BinaryIO

import click
from pydantic import BaseModel, Field

from argand.cli.files import read_in_batches, report_rejection
from argand.cli.options import SectionedCommand, options
from argand.cli.paths import check_paths
from argand.cli.running import RateLimiter, interrupt_on_sigterm, one_line_errors, quiet_kafka_client
from argand.kafka.client.cluster import KafkaCluster, KafkaError
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings, KafkaName
from argand.kafka.tools.feeding import Feeder, feeding
from argand.offline.batching import EntryBlock
from argand.readings.files.settings import FileSettings
from argand.readings.pumps import simulate_pumps
from argand.readings.reading import Reading, Rejected

SIMULATED_RATE = 200  # This is in readings a second.


class FeedSettings(BaseModel):
    topic: KafkaName = Field("readings", description="The topic to send to. It is created if it is missing.")
    partitions: int = Field(1, ge=1, description="How many partitions a new topic gets.")
    rate: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description=f"Readings a second; 0 is no limit. Default: 0, or {SIMULATED_RATE} with no FILE.",
    )
    pumps: int = Field(8, ge=1, le=10_000, description="With no FILE: how many pumps to simulate.")
    count: int | None = Field(None, ge=1, description="With no FILE: stop after this many readings.")


@click.command("feed", cls=SectionedCommand)
@click.argument("file", type=click.File("rb"), required=False)
@options(cluster=ClusterSettings, settings=FeedSettings, fields=FileSettings)
def command(file: BinaryIO | None, cluster: ClusterSettings, settings: FeedSettings, fields: FileSettings) -> None:
    """Send a FILE of readings to a topic. - is standard input. With no FILE, send simulated pumps."""
    check_paths({"FILE": file}, {})
    quiet_kafka_client()
    interrupt_on_sigterm()
    default_rate = 0 if file else SIMULATED_RATE
    rate = default_rate if settings.rate is None else settings.rate
    # Reading a file blocks, so the event loop runs only while there is something to send.
    with one_line_errors(KafkaError, Refused), asyncio.Runner() as runner:
        clients, limiter = AsyncExitStack(), RateLimiter(rate)
        feeder = runner.run(
            clients.enter_async_context(feeding(KafkaCluster(cluster), settings.topic, settings.partitions))
        )

        def send_rows(rows: EntryBlock) -> None:
            for line, entry in rows:
                if isinstance(entry, Rejected):
                    report_rejection(line, entry)
            runner.run(_send(feeder, limiter, [entry for _, entry in rows if isinstance(entry, Reading)]))

        try:
            if file is None:
                click.echo(f"Sending {settings.pumps} simulated pumps to {settings.topic}.", err=True)
                runner.run(_send(feeder, limiter, islice(simulate_pumps(settings.pumps), settings.count)))
            else:
                click.echo("\n".join(read_in_batches(file, fields, send_rows)), err=True)
        finally:
            click.echo(f"Sent {feeder.sent:,} readings to {settings.topic}.", err=True)
            runner.run(clients.aclose())


async def _send(feeder: Feeder, limiter: RateLimiter, readings: Iterable[Reading]) -> None:
    remaining = iter(readings)
    while batch := list(islice(remaining, limiter.batch_size)):
        await limiter.admit(len(batch))
        await feeder.send(batch)
