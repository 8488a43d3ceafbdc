"""This module writes every file that the commands and the library produce, and reads checkpoints."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot

Write = Callable[[bytes], None]


def read_checkpoint(path: Path) -> Snapshot:
    return unseal(path.read_bytes(), Snapshot)


def write_checkpoint(path: Path, checkpoint: Snapshot) -> None:
    """Write a checkpoint. A new one can be read only by its owner, since it holds a plant's history."""
    with writing(path, new_mode=0o600) as write:
        write(seal(checkpoint))


def write_file(path: Path, content: bytes) -> None:
    with writing(path) as write:
        write(content)


@contextmanager
def writing(path: Path, in_place: bool = False, new_mode: int = 0o666) -> Iterator[Write]:
    """Yield a function that writes to `path`. The file is replaced atomically, and only if the block succeeds.

    A device or a pipe cannot be replaced, so it gets each write at once. So does a file that is written `in_place`.
    """

    def write(content: bytes) -> None:
        with _naming(path):
            rest = memoryview(content)
            while rest:
                rest = rest[os.write(descriptor, rest) :]

    with ExitStack() as stack:
        with _naming(path):
            if (inherited := descriptor_of(path)) is not None:
                descriptor = inherited  # Opening it again would truncate a file that the shell appends to.
            elif in_place or is_stream(path):
                descriptor = stack.enter_context(path.open("wb")).fileno()
            else:
                descriptor = stack.enter_context(_replacement(Path(os.path.realpath(path)), new_mode))
        yield write
        with _naming(path):
            stack.close()


def descriptor_of(path: Path) -> int | None:
    """Return the number of the open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    while path.exists():
        if path.parent.resolve() == Path("/dev/fd").resolve() and path.name.isdecimal():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """Say whether the path is a device, a pipe or an open descriptor."""
    return descriptor_of(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


@contextmanager
def _replacement(path: Path, new_mode: int) -> Iterator[int]:
    """Yield the descriptor of a new file, which then takes the place, owner and permissions of the old one."""
    try:
        with path.open("r+b") as file:  # A rename alone would also replace a file that is read-only.
            old = os.fstat(file.fileno())
    except FileNotFoundError:
        old = None
    temporary = path.with_name(f".argand-{secrets.token_hex(8)}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else new_mode)
    try:
        if old:
            with suppress(OSError):  # Only root may give a file away, but any member may set its group.
                os.fchown(descriptor, -1, old.st_gid)
                os.fchown(descriptor, old.st_uid, -1)
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
        yield descriptor
        os.fsync(descriptor)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
        os.close(descriptor)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Make an `OSError` name `path`, in the place of a temporary file or of no file at all."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
