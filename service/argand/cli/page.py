"""`argand page` serves a service's page from a process of its own, apart from any replica."""

import asyncio
import logging

import click

from argand.cli.options import SectionedCommand, options
from argand.cli.running import LogSettings, run, start_logging
from argand.kafka.settings import ClusterSettings, ServiceNames
from argand.page.running import service_page
from argand.page.settings import PageSettings
from argand.web.listener import listening
from argand.web.settings import HttpSettings

log = logging.getLogger(__name__)


@click.command("page", cls=SectionedCommand)
@options(cluster=ClusterSettings, names=ServiceNames, settings=PageSettings, http=HttpSettings, logs=LogSettings)
def command(
    cluster: ClusterSettings, names: ServiceNames, settings: PageSettings, http: HttpSettings, logs: LogSettings
) -> None:
    """Serve the page of a service's whole fleet, from its topics. `argand serve` starts one itself."""
    start_logging(logs)

    async def serve(stopping: asyncio.Event) -> None:
        async with (
            service_page(cluster, names, settings, http.allowed_names) as app,
            listening(app, http.http_host, http.http_port) as address,
        ):
            log.info("the page is at %s/", address)
            await stopping.wait()
        log.info("stopped")

    run(serve)
