"""`argand ctl`."""

import asyncio
from pathlib import Path

import click

from argand.cli.options import options
from argand.cli.running import one_line_errors, quiet_kafka_client
from argand.engine.checkpoint import CheckpointError
from argand.kafka.clients import KafkaCluster, KafkaError
from argand.kafka.export import export_checkpoint
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings, ServiceNames
from argand.storage import write_checkpoint


@click.group("ctl")
def command() -> None:
    """Act on a running service, through Kafka."""
    quiet_kafka_client()


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options(cluster=ClusterSettings, names=ServiceNames)
def export(file: Path, cluster: ClusterSettings, names: ServiceNames) -> None:
    """Write the service's last checkpoint to FILE."""
    with one_line_errors(KafkaError, Refused, CheckpointError):
        checkpoint = asyncio.run(export_checkpoint(KafkaCluster(cluster), names))
        write_checkpoint(file, checkpoint)
    click.echo(f"Exported {len(checkpoint.maps):,} map(s) to {file}.")
