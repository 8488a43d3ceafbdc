"""The `--checkpoint` option."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from argand.engine.checkpoint import Checkpoint, CheckpointError, check_settings
from argand.engine.engine import Engine
from argand.storage import read_checkpoint, write_checkpoint


def open_checkpoint(path: Path | None, engine: Engine, must_exist: bool) -> Checkpoint | None:
    """Read the file, if there is one, and check that it suits the engine."""
    if path is None and engine.settings.frozen:
        raise click.UsageError("--frozen needs a --checkpoint")
    if path is None or not (must_exist or path.exists()):
        return None
    try:
        checkpoint = read_checkpoint(path)
        check_settings(checkpoint.settings, engine.identity)
    except (CheckpointError, OSError) as error:
        raise click.ClickException(f"cannot use the checkpoint {path}: {error}") from None
    return checkpoint


@contextmanager
def checkpointed(engine: Engine, path: Path | None) -> Iterator[None]:
    """Save at the end of the input or on a stop signal. After a failure the file stays as it was, for a rerun."""
    if checkpoint := open_checkpoint(path, engine, must_exist=engine.settings.frozen):
        engine.restore(checkpoint)
    if path is None or engine.settings.frozen:
        yield
        return
    if not os.access(path.parent, os.W_OK):
        raise click.ClickException(f"cannot use the checkpoint {path}: its folder is missing or cannot be written")
    try:
        yield
    except KeyboardInterrupt:
        _save(engine, path)
        raise
    except Exception:
        click.echo(f"The checkpoint {path} is left as it was.", err=True)
        raise
    _save(engine, path)


def _save(engine: Engine, path: Path) -> None:
    try:
        write_checkpoint(path, engine.save())
    except OSError as error:
        raise click.ClickException(f"cannot write the checkpoint {path}: {error}") from None
    click.echo(f"Saved the checkpoint {path}.", err=True)
