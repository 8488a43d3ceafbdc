"""`argand demo` runs the engine and the page on simulated pumps, in one process and with no broker."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice

import click
from pydantic import BaseModel, Field

from argand.cli.kernels import load_kernels
from argand.cli.options import SectionedCommand, options
from argand.cli.running import RateLimiter, run
from argand.engine.engine import Engine
from argand.engine.results import Result
from argand.machines.alerts import Alert
from argand.model.settings import ModelSettings
from argand.page.actions import Actions
from argand.page.answers.fleet import Link
from argand.page.app import page_app
from argand.page.local import LocalHistory, execute_locally, temporary_database
from argand.page.settings import AccessSettings
from argand.readings.pumps import FAULTY_PUMP, MODES, SILENT_PUMP, WORN_PUMP, simulate_pumps
from argand.readings.reading import Reading
from argand.summaries.rows import SECOND_MS
from argand.telemetry.stats import ServiceStats, ShardStats
from argand.web.listener import listening
from argand.web.server import monitoring_routes
from argand.web.settings import HttpSettings

REPORT_INTERVAL_S = 2  # A line of progress is printed this often.


class DemoSettings(BaseModel):
    pumps: int = Field(8, ge=1, le=10_000, description="How many pumps to simulate.")
    rate: float = Field(400, ge=0, le=1e9, description="Readings a second, from all pumps together; 0 is no limit.")
    count: int | None = Field(None, ge=1, description="Stop after this many readings.")
    fault_after: int = Field(
        750, ge=0, description=f"Pump {FAULTY_PUMP} develops a bearing fault after this many of its readings."
    )
    wear_after: int = Field(
        1500, ge=0, description=f"Pump {WORN_PUMP} gives too little flow for its speed after this many of its readings."
    )
    silence_after: int = Field(
        500, ge=0, description=f"Pump {SILENT_PUMP} stops reporting after this many of its readings."
    )

    def readings(self) -> Iterator[Reading]:
        fault, wear, silence = (after * self.pumps for after in (self.fault_after, self.wear_after, self.silence_after))
        return islice(simulate_pumps(self.pumps, fault_from=fault, worn_from=wear, silent_from=silence), self.count)


@click.command("demo", cls=SectionedCommand)
@options(settings=DemoSettings, model=ModelSettings, access=AccessSettings, http=HttpSettings)
def command(settings: DemoSettings, model: ModelSettings, access: AccessSettings, http: HttpSettings) -> None:
    """Map simulated pumps, with the page, metrics and no broker, until Ctrl-C.

    Anyone may act on its page, unless --page-token or --auth-header says who.
    """

    async def demo(stopping: asyncio.Event) -> None:
        stats, link, engine = ServiceStats(), Link("starting"), Engine(model)
        with temporary_database() as database:
            history = LocalHistory(database, engine.view, SECOND_MS)
            actions = Actions(access, partial(execute_locally, engine, history), is_open=True)
            monitoring = monitoring_routes(stats, http.allowed_names)
            app = page_app(database, link, actions, http.allowed_names, monitoring, is_simulated=True)
            async with listening(app, http.http_host, http.http_port) as address:
                click.echo(f"{settings.pumps} simulated pumps, each moving between these modes: {', '.join(MODES)}.")
                for line in _announcements(settings):
                    click.echo(line)
                click.echo(f"The page is at {address}/ and metrics are at {address}/metrics. Ctrl-C stops.")
                click.echo("Loading the model. The first start compiles it, which takes about 20 s.")
                await load_kernels(model, stopping)
                stats.ready, stats.shards[0], link.trouble = True, ShardStats(engine.view), None
                await _map_pumps(settings, engine, stats, history, stopping)
        click.echo(f"Mapped {stats.messages['mapped']:,} simulated readings.")

    run(demo)


def _announcements(settings: DemoSettings) -> Iterator[str]:
    """Yield a sentence for each fault that is to come, in order."""
    faults = [
        (settings.fault_after, FAULTY_PUMP, "develops a bearing fault: its vibration and temperature rise"),
        (settings.wear_after, WORN_PUMP, "gives too little flow for its speed, with each sensor in its usual range"),
        (settings.silence_after, SILENT_PUMP, "stops reporting. A silence takes a minute or more to raise an alarm"),
    ]
    for after, pump, fault in sorted(faults):
        if pump <= settings.pumps:
            when = f" (about {after * settings.pumps / settings.rate:,.0f} s)" if settings.rate else ""
            yield f"After {after:,} of its readings{when}, pump {pump} {fault}."


async def _map_pumps(
    settings: DemoSettings, engine: Engine, stats: ServiceStats, history: LocalHistory, stopping: asyncio.Event
) -> None:
    pumps, limiter = settings.readings(), RateLimiter(settings.rate)
    report_time_s = 0.0
    while not stopping.is_set() and (readings := list(islice(pumps, limiter.batch_size))):
        await limiter.admit(len(readings))
        now_s = stats.heartbeats_s["demo"] = time.monotonic()
        for reading in readings:
            reading.ts = time.time_ns() // 1_000_000
        output = engine.process(readings)
        stats.count(output)
        history.add(output)
        if history.summariser.is_due(now_s):
            history.write(now_s)
        stats.latency_s.observe([time.monotonic() - now_s] * len(readings))
        for alert in output.alerts:
            click.echo(_describe(alert))
        if now_s >= report_time_s and isinstance(last := output.outcomes[-1], Result):
            mapped = stats.messages["mapped"]
            click.echo(f"{mapped:>9,} readings   {last.key} is at {last.re:+.2f} {last.im:+.2f}i   {last.status}")
            report_time_s = now_s + REPORT_INTERVAL_S


def _describe(alert: Alert) -> str:
    if alert.event == "opened":
        return f"Alarm on {alert.key}: {alert.summary}"
    if alert.event == "updated":
        return f"The alarm on {alert.key} has changed: {alert.summary}"
    return f"The alarm on {alert.key} has closed: {alert.resolution}"
