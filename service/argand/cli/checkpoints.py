"""Opens and saves the file of the `--checkpoint` option."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from argand.engine.engine import Engine
from argand.engine.settings import EngineSettings
from argand.engine.state.compatibility import check_settings
from argand.engine.state.snapshot import CheckpointError, Snapshot
from argand.model.settings import ModelSettings
from argand.storage import read_checkpoint, write_checkpoint


def open_checkpoint(
    path: Path | None, model: ModelSettings, settings: EngineSettings, must_exist: bool
) -> Snapshot | None:
    """Read the file, if there is one, and check that it suits the settings."""
    if path is None and settings.frozen:
        raise click.UsageError("--frozen needs a --checkpoint")
    if path is None or not (must_exist or path.exists()):
        return None
    try:
        checkpoint = read_checkpoint(path)
        check_settings(checkpoint.settings, model, settings)
    except (CheckpointError, OSError) as error:
        raise click.ClickException(f"cannot use the checkpoint {path}: {error}") from None
    return checkpoint


@contextmanager
def checkpointed(engine: Engine, path: Path | None, is_dry_run: bool = False) -> Iterator[None]:
    """Restore the engine from the file, and save it at the end of the input or on a stop signal.

    After a failure the file stays as it was, so that the same input can be run again.
    """
    settings = engine.view.settings
    is_read_only = settings.frozen or is_dry_run
    if checkpoint := open_checkpoint(path, engine.view.model, settings, must_exist=is_read_only):
        engine.restore(checkpoint)
    if path is None or is_read_only:
        yield
        return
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
        write_checkpoint(path, engine.snapshot())
    except OSError as error:
        raise click.ClickException(f"cannot write the checkpoint {path}: {error.strerror}") from None
    click.echo(f"Saved the checkpoint {path}.", err=True)
