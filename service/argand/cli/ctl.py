"""`argand ctl` sends operator commands to a running service through its control topic, and prints the replies."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from pydantic import Field

from argand.cli.options import flag, options
from argand.cli.paths import check_paths
from argand.cli.running import one_line_errors, quiet_kafka_client
from argand.cli.summary import describe_labels, describe_status
from argand.engine.commands import LONGEST_MUTE_MS, MAX_NAME_LENGTH, Action, Command, Reply
from argand.engine.settings import WHOLE_TOPIC
from argand.engine.state.snapshot import CheckpointError, Snapshot
from argand.kafka.client.cluster import KafkaCluster, KafkaError
from argand.kafka.ports import Refused
from argand.kafka.settings import ClusterSettings, ServiceNames
from argand.kafka.tools.control import export_checkpoint, export_replaced, send_commands
from argand.model.settings import duration_ms
from argand.offline.user import user_name
from argand.readings.reading import MAX_TEXT_LENGTH
from argand.readings.times import epoch_ms, is_plausible_time
from argand.storage import descriptor_of, read_checkpoint, write_checkpoint

BRIEF_WAIT_S = 5  # A command that only prepares another step waits this long for its replies.


class CtlSettings(ServiceNames):
    wait_seconds: float = Field(30, gt=0, le=3600, description="How long to wait for the service's answer.")


@dataclass(frozen=True)
class Connection:
    """This sends commands to one service."""

    cluster: KafkaCluster
    settings: CtlSettings
    # These are the certificates and secrets in use, by option. An export must not overwrite them.
    files: dict[str, Path]

    def ask(self, request: Command, wait_s: float, upload: Snapshot | None = None) -> list[Reply | None]:
        """Send a command and return each shard's reply, or None for a shard that did not answer in time."""
        if len(request.key or "") > MAX_TEXT_LENGTH or len(request.name) > MAX_NAME_LENGTH:
            raise click.UsageError(f"a name has at most {MAX_NAME_LENGTH} characters, and a key {MAX_TEXT_LENGTH}")
        if len(request.note) > MAX_TEXT_LENGTH or max(len(request.by), len(request.incident or "")) > MAX_NAME_LENGTH:
            raise click.UsageError(
                f"a note has at most {MAX_TEXT_LENGTH} characters, and an id or a user {MAX_NAME_LENGTH}"
            )
        texts = request.key, request.name, request.sensor, request.incident, request.note, request.by
        text = "".join(filter(None, texts))
        if text.encode(errors="ignore").decode() != text:
            raise click.UsageError("names and keys must be UTF-8")
        return asyncio.run(send_commands(self.cluster, self.settings, [request], wait_s, upload))[0]

    def apply(self, action: Action, upload: Snapshot | None = None, **arguments: Any) -> list[Reply | None]:
        """Send a command, print what it did, and fail unless it was applied. Return each shard's reply."""
        request = _new_command(action, **arguments)
        replies = self.ask(request, self.settings.wait_seconds, upload)
        answered = {shard: reply for shard, reply in enumerate(replies) if reply}
        applied = {shard: reply for shard, reply in answered.items() if reply.outcome == "applied"}
        for shard, reply in applied.items():
            where = f" on shard {shard}" if len(replies) > 1 else ""
            click.echo(f"Applied{where}: {reply.message}.")
        if any(reply.replaced and reply.replaced.maps for reply in applied.values()):
            click.echo(f"What it replaced is kept: `argand ctl export FILE --replaced {request.id}` gets it back.")
        if refusals := [reply.message for reply in answered.values() if reply.outcome == "refused"]:
            raise click.ClickException(f"not applied: {refusals[0]}")
        if silent := [shard for shard in range(len(replies)) if shard not in answered]:
            raise click.ClickException(
                f"no answer yet from shards {silent}; they apply command {request.id} when they next run"
            )
        if not applied:
            raise click.ClickException(f"not applied: {answered[0].message}")
        return replies


@click.group("ctl")
def command() -> None:
    """Act on a running service. Commands travel through Kafka, and each reports whether it was applied."""
    quiet_kafka_client()


def _subcommand(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Declare a subcommand that takes the service's options, and is called with a `Connection` to that service."""

    def decorate(act: Callable[..., None]) -> click.Command:
        def run(cluster: ClusterSettings, settings: CtlSettings, **arguments: Any) -> None:
            with one_line_errors(KafkaError, Refused, CheckpointError):
                files = {flag(name): value for name, value in cluster if isinstance(value, Path)}
                act(Connection(KafkaCluster(cluster), settings, files), **arguments)

        run.__dict__.update(act.__dict__)  # Click's decorators keep their parameters there.
        return command.command(name, help=act.__doc__)(options(cluster=ClusterSettings, settings=CtlSettings)(run))

    return decorate


def _new_command(action: Action, **arguments: Any) -> Command:
    arguments.setdefault("by", user_name()[:MAX_NAME_LENGTH])
    return Command(secrets.token_hex(6), action, **arguments)


# This option has no environment variable, since ARGAND_KEY names the field that holds the key.
_key = click.option("--key", help="Only this machine's map.")
_note = click.option("--note", default="", help="The reason, which the page shows.")
_by = click.option("--by", default=user_name, show_default="your login", help="The name to record with the command.")


@_subcommand("status")
@_key
def _status(service: Connection, key: str | None) -> None:
    """Show each shard's maps, clusters and open alarms."""
    replies = service.ask(_new_command("status", key=key), service.settings.wait_seconds)
    for shard, reply in enumerate(replies):
        if reply and reply.status:
            click.echo("\n".join(describe_status(shard, reply.status)))
        else:
            click.echo(f"Shard {shard}: no answer")
    if not all(replies):
        raise click.ClickException("not every shard is running")
    if key is not None and not any(reply and reply.status and reply.status.maps for reply in replies):
        raise click.ClickException(f"no reading has had the key {key!r}")


@_subcommand("name")
@click.argument("cluster_id", type=click.IntRange(0, 2**62))
@click.argument("name")
@_key
def _name(service: Connection, cluster_id: int, name: str, key: str | None) -> None:
    """Give a cluster a name, for the page and the API."""
    map_id = None if key is None else _shared_map(service, key, cluster_id)
    service.apply("name", cluster=cluster_id, name=name, key=key, map=map_id)


def _shared_map(service: Connection, key: str, cluster_id: int) -> str | None:
    """Return the id of the shared map on which this machine has this cluster, if there is one.

    Only the machine's own shard knows the machine, so the others need the map's id to name the cluster too.
    """
    replies = service.ask(_new_command("status", key=key), min(BRIEF_WAIT_S, service.settings.wait_seconds))
    reports = [reply.status for reply in replies if reply and reply.status]
    clusters = [cluster for report in reports for cluster in report.clusters.get(WHOLE_TOPIC, ())]
    return next((cluster.map for cluster in clusters if cluster.id == cluster_id), None)


@_subcommand("accept")
@click.argument("key", required=False)
@_note
@_by
def _accept(service: Connection, key: str | None, note: str, by: str) -> None:
    """Close a machine's alarm, and count what it is doing as normal from now on."""
    service.apply("accept", key=key, note=note, by=by)


@_subcommand("acknowledge")
@click.argument("incident")
@_note
@_by
def _acknowledge(service: Connection, incident: str, note: str, by: str) -> None:
    """Show on the page that someone has seen an INCIDENT. Nothing else changes."""
    service.apply("acknowledge", incident=incident, note=note, by=by)


@_subcommand("label")
@click.argument("incident")
@click.argument("name", required=False)
@click.option(
    "--normal", is_flag=True, help="It was no fault, so similar readings stop raising alarms on that machine."
)
@_note
@_by
def _label(service: Connection, incident: str, name: str | None, normal: bool, note: str, by: str) -> None:
    """Say what an INCIDENT was, open or closed: the known fault NAME, or --normal."""
    if bool(name and name.strip()) == normal:
        raise click.UsageError("give either the fault's NAME or --normal")
    replies = service.apply("label", incident=incident, name=(name or "").strip(), note=note, by=by)
    if len(replies) > 1:  # Pass the label on to the other shards, which have machines of that kind too.
        service.apply("label", label=next(reply.labels[0] for reply in replies if reply and reply.labels))


@_subcommand("labels")
def _labels(service: Connection) -> None:
    """List the labels, and who gave them."""
    replies = service.ask(_new_command("labels"), service.settings.wait_seconds)
    labels = {label.incident: label for reply in replies if reply for label in reply.labels}
    click.echo("\n".join(describe_labels(labels.values())) or "There are no labels.")
    if not all(replies):
        raise click.ClickException("not every shard is running")


@_subcommand("unlabel")
@click.argument("incident_or_name")
def _unlabel(service: Connection, incident_or_name: str) -> None:
    """Take back an incident's label, or every label with a fault's name."""
    service.apply("unlabel", name=incident_or_name)


@_subcommand("forget")
@click.argument("key")
def _forget(service: Connection, key: str) -> None:
    """Forget a machine that is gone, which frees its place under --max-keys. If it reports again, it starts afresh."""
    service.apply("forget", key=key)


_sensor = click.option("--sensor", help="Only this sensor of the machine.")


@_subcommand("mute")
@click.argument("key", required=False)
@click.option("--for", "duration", required=True, metavar="TIME", help="How long, such as 90m, 12h or 2d.")
@click.option("--from", "start", metavar="TIME", help="When it begins, such as 2026-03-02T06:00+01:00. Default: now.")
@_sensor
@_note
@_by
def _mute(
    service: Connection, key: str | None, duration: str, start: str | None, sensor: str | None, note: str, by: str
) -> None:
    """Stop watching a machine, or one sensor, for a time. It then raises no alarm and is not learned as normal."""
    try:
        length_ms = round(duration_ms(duration))
    except ValueError as error:
        raise click.UsageError(f"--for: {error}") from None
    if not 0 < length_ms <= LONGEST_MUTE_MS:
        raise click.UsageError("--for: a mute must last more than 0 and at most 366 days")
    if start and not is_plausible_time(start):
        raise click.UsageError("--from: give a time such as 2026-03-02T06:00+01:00; with no zone it is UTC")
    start_ms = epoch_ms(start) if start else None
    service.apply("mute", key=key, sensor=sensor, duration_ms=length_ms, start_ms=start_ms, note=note, by=by)


@_subcommand("unmute")
@click.argument("key", required=False)
@_sensor
def _unmute(service: Connection, key: str | None, sensor: str | None) -> None:
    """End a machine's mutes early."""
    service.apply("unmute", key=key, sensor=sensor)


@_subcommand("freeze")
@_key
def _freeze(service: Connection, key: str | None) -> None:
    """Stop the maps learning. Results and alarms go on."""
    service.apply("freeze", key=key)


@_subcommand("resume")
@_key
def _resume(service: Connection, key: str | None) -> None:
    """Let frozen maps learn again."""
    service.apply("resume", key=key)


@_subcommand("reset")
@click.option("--key", help="Forget only this machine.")
@click.option("--all", "everything", is_flag=True, help="Forget every map.")
def _reset(service: Connection, key: str | None, everything: bool) -> None:
    """Start one machine, or every map, again. What is replaced is saved first."""
    if (key is not None) == everything:
        raise click.UsageError("give either --key MACHINE or --all")
    service.apply("reset", key=key)


@_subcommand("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replaced", metavar="ID", help="Export what that reset or import replaced.")
def _export(service: Connection, file: Path, replaced: str | None) -> None:
    """Write the service's maps to FILE, as a checkpoint."""
    check_paths(service.files, {"FILE": file})
    if replaced:
        checkpoint = asyncio.run(export_replaced(service.cluster, service.settings, replaced))
    else:
        if not all(service.ask(_new_command("checkpoint"), min(BRIEF_WAIT_S, service.settings.wait_seconds))):
            click.echo("Not every shard answered, so this is the last checkpoint that was stored.", err=True)
        checkpoint = asyncio.run(export_checkpoint(service.cluster, service.settings))
    write_checkpoint(file, checkpoint)
    click.echo(f"Exported {len(checkpoint.maps):,} map(s) to {file}.", err=descriptor_of(file) == 1)


@_subcommand("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def _import(service: Connection, file: Path) -> None:
    """Replace maps with those in FILE, which is also how to roll back. What is replaced is saved first."""
    try:
        checkpoint = read_checkpoint(file)
    except CheckpointError as error:
        raise CheckpointError(f"cannot use the checkpoint {file}: {error}") from None
    service.apply("import", checkpoint)
