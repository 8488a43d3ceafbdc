"""This module checks, before a command writes anything, that it can do so without destroying one of its own files."""

import os
import stat
from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import click

from argand.storage import descriptor_of, is_stream


def check_paths(reads: Mapping[str, Path | BinaryIO | None], writes: Mapping[str, Path | None]) -> None:
    """Refuse an output that cannot be written, or that is the same file as an input or another output.

    The keys are the names that the error message gives the files. Standard output and standard error count as outputs.
    """
    used = {
        _identity(file if isinstance(file, Path) else file.fileno()): f"reads as {name}"
        for name, file in reads.items()
        if file
    }
    descriptors, paths = {"standard output": 1, "standard error": 2}, {}
    for name, path in writes.items():
        try:
            if path and (descriptor := descriptor_of(path)) is not None:
                descriptors[name] = descriptor
            elif path:
                _check_writable(name, path)
                paths[name] = path
        except OSError as error:
            raise click.UsageError(f"{name}: cannot write {path}: {error.strerror}") from None

    def claim(name: str, output: Path | int) -> dict[Hashable, str]:
        """Refuse an output that is in use already, or else return its entry for `used`."""
        if (identity := _identity(output)) and identity in used:
            what = output if isinstance(output, Path) else "the file"
            raise click.UsageError(f"{name} would overwrite {what}, which this command {used[identity]}")
        return {identity: f"writes as {name}"}

    # Descriptors may share a file with each other, as they do after `2>&1`.
    for claimed in [claim(name, descriptor) for name, descriptor in descriptors.items()]:
        used = claimed | used
    for name, path in paths.items():
        used |= claim(name, path)


def _check_writable(name: str, path: Path) -> None:
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise click.UsageError(f"{name}: {path} is {'a folder' if path.is_dir() else 'read-only'}")
    folder = Path(os.path.realpath(path)).parent
    if not is_stream(path) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise click.UsageError(f"{name}: {path} is not in a folder that can be written")


def _identity(file: Path | int) -> Hashable:
    """Return a value that is equal for all names of one file, or None for a device or a pipe, which can be shared."""
    with suppress(OSError):
        status = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
    return os.path.realpath(file) if isinstance(file, Path) else None
