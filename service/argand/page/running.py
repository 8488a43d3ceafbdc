"""This module runs the page of a service, on its own port or on the connections that a replica passes to it."""

import asyncio
import hashlib
import logging
import os
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from aiohttp import web

from argand.engine.commands import Command, Reply
from argand.kafka.client.cluster import KafkaCluster, KafkaError
from argand.kafka.ports import describe
from argand.kafka.runtime.stopping import cancel
from argand.kafka.settings import ClusterSettings, ServiceNames
from argand.kafka.tools.control import send_commands
from argand.page.actions import Actions
from argand.page.app import page_app
from argand.page.follower import Follower
from argand.page.settings import PageSettings
from argand.page.store.database import Database, opened

REPLY_WAIT_S = 20  # An action waits this long for the shards, which is less than an HTTP connection may last.

log = logging.getLogger(__name__)


@asynccontextmanager
async def service_page(
    cluster: ClusterSettings,
    names: ServiceNames,
    settings: PageSettings,
    allowed_names: Collection[str],
    input_topic: str | None = None,
) -> AsyncIterator[web.Application]:
    """Follow the service while the block runs, and yield the application that shows it."""
    kafka = KafkaCluster(cluster)

    async def send(commands: list[Command]) -> list[list[Reply | None]]:
        try:
            return await send_commands(kafka, names, commands, REPLY_WAIT_S)
        except KafkaError as error:
            raise ConnectionError(describe(error)) from None

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    with ExitStack() as stack:
        name = f"{names.output_topic[:80]}.{_digest(cluster.brokers, names.summaries_topic)}"
        database = _open_database(stack, settings, name)
        follower = Follower(kafka, names, database, input_topic)
        following = asyncio.create_task(follower.run())
        try:
            yield page_app(
                database, follower.link, Actions(settings, send), allowed_names, [web.get("/healthz", healthz)]
            )
        finally:
            await cancel(following)
            await asyncio.to_thread(follower.close)


def _open_database(stack: ExitStack, settings: PageSettings, name: str) -> Database:
    """Open the history in its folder, or else in a temporary one, since a container may have no writable home."""
    most_bytes = settings.page_disk_mb * 1e6
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path's may raise)
    folder = settings.page_dir or Path(cache, "argand", "page")
    try:
        return stack.enter_context(opened(folder, name, most_bytes))
    except (OSError, sqlite3.OperationalError) as error:
        log.warning(
            "cannot keep the page's history in %s (%s), so it lasts only until a restart; give --page-dir",
            folder,
            error,
        )
        return stack.enter_context(opened(Path(stack.enter_context(tempfile.TemporaryDirectory())), name, most_bytes))


def _digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
