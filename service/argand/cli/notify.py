"""`argand notify` reads a service's alerts from Kafka, and posts them to a URL."""

import asyncio
import logging
from contextlib import AsyncExitStack

import click
from pydantic import SecretStr

from argand.cli.options import SectionedCommand, options
from argand.cli.running import LogSettings, run, start_logging
from argand.kafka.client.cluster import KafkaCluster
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings
from argand.notify.monitoring import Monitor, build_app
from argand.notify.notifier import Notifier
from argand.notify.receiver import connect
from argand.notify.settings import NotifySettings, endpoint
from argand.web.listener import listening

log = logging.getLogger(__name__)


# Extra arguments are refused below, because Click's own error would print them, and one may be the secret URL.
@click.command("notify", context_settings={"allow_extra_args": True}, cls=SectionedCommand)
@click.option("--url", metavar="URL", help="Where to post. Prefer ARGAND_URL, as other users can read a command line.")
@options(settings=NotifySettings, cluster=ClusterSettings, logs=LogSettings)
def command(url: str | None, settings: NotifySettings, cluster: ClusterSettings, logs: LogSettings) -> None:
    """Post each alert to a URL: as JSON, to Slack or to Alertmanager.

    Delivery is at least once, and in order for each machine. A first start skips the incidents that have closed.
    """
    if click.get_current_context().args:
        raise click.UsageError("this command takes only options; give the URL as --url or ARGAND_URL")
    if not (given := settings.url if url is None else SecretStr(url)):
        raise click.UsageError("give --url or ARGAND_URL")
    try:
        target = endpoint(given, settings.style)
    except ValueError as error:
        raise click.UsageError(f"--url: {error}") from None
    start_logging(logs)

    async def notify(stopping: asyncio.Event) -> None:
        group = settings.group(target)
        log.info("the consumer group is %s", group)
        monitor = Monitor()
        async with connect(target) as receiver, AsyncExitStack() as stack:
            if settings.http_port is not None:
                listener = listening(build_app(monitor), settings.http_host, settings.http_port)
                log.info("serving /metrics and /healthz at %s", await stack.enter_async_context(listener))
            await Notifier(KafkaCluster(cluster), settings, group, receiver, monitor, stopping).run()
        log.info("stopped")

    run(notify, Refused)
