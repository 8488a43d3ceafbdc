"""`argand serve` runs one replica of the service, with its probes, its metrics and its page."""

import asyncio
import logging
from contextlib import nullcontext
from pathlib import Path

import click
from aiohttp import web
from pydantic import BaseModel, Field

from argand.cli.checkpoints import open_checkpoint
from argand.cli.kernels import load_kernels
from argand.cli.options import SectionedCommand, options
from argand.cli.page_child import page_in_child
from argand.cli.running import LogSettings, run, start_logging
from argand.engine.settings import EngineSettings
from argand.engine.state.snapshot import CheckpointError
from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.decoding import Decoding
from argand.kafka.ports import Refused
from argand.kafka.runtime.replica import Replica
from argand.kafka.runtime.service import Service
from argand.kafka.settings import ClusterSettings, RegistrySettings, ServiceSettings
from argand.model.settings import ModelSettings
from argand.page.settings import PageSettings
from argand.readings.settings import ReadingSettings
from argand.telemetry.stats import ServiceStats
from argand.web.listener import listening
from argand.web.server import monitoring_routes
from argand.web.settings import HttpSettings

log = logging.getLogger(__name__)


class SeedSettings(BaseModel):
    checkpoint: Path | None = Field(None, description="Begin with this file's maps, unless the service has its own.")


class OwnPageSettings(PageSettings):
    no_page: bool = Field(default=False, description="Start no page. `argand page` can serve it elsewhere.")


@click.command("serve", cls=SectionedCommand)
@options(
    cluster=ClusterSettings,
    settings=ServiceSettings,
    fields=ReadingSettings,
    registry=RegistrySettings,
    model=ModelSettings,
    engine=EngineSettings,
    start=SeedSettings,
    page=OwnPageSettings,
    http=HttpSettings,
    logs=LogSettings,
)
def command(
    cluster: ClusterSettings,
    settings: ServiceSettings,
    fields: ReadingSettings,
    registry: RegistrySettings,
    model: ModelSettings,
    engine: EngineSettings,
    start: SeedSettings,
    page: OwnPageSettings,
    http: HttpSettings,
    logs: LogSettings,
) -> None:
    """Map a Kafka topic of readings to a topic of coordinates, exactly once.

    The service waits for the broker and the input topic, creates its own topics, and stops cleanly on SIGTERM.
    """
    try:  # Refuse a bad choice of format before anything starts.
        Decoding(fields, registry)
    except Refused as error:
        raise click.UsageError(str(error)) from None
    start_logging(logs)
    seed = open_checkpoint(start.checkpoint, model, engine, must_exist=True)

    async def no_page(_: web.Request) -> web.Response:
        if page.no_page:
            return web.Response(status=404, text="This replica runs with --no-page. `argand page` serves the page.\n")
        return web.Response(status=503, text="The page is busy or not running. The service's log has any cause.\n")

    async def serve(stopping: asyncio.Event) -> None:
        stats, app = ServiceStats(), web.Application()
        app.add_routes([*monitoring_routes(stats, http.allowed_names), web.get("/{path:.*}", no_page)])
        arguments = cluster, settings, PageSettings(**dict(page)), http.allowed_names, settings.input_topic
        async with (
            nullcontext() if page.no_page else page_in_child(*arguments) as divert,
            listening(app, http.http_host, http.http_port, divert) as address,
        ):
            log.info("listening on %s; loading the model, which the first start has to compile", address)
            await load_kernels(model, stopping)
            service = Service(KafkaCluster(cluster), settings, model, engine, fields, seed, stats, stopping, registry)
            await Replica(service).run()
        log.info("stopped")

    run(serve, Refused, CheckpointError)
