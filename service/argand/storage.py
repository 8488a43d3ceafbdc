"""Snapshot files, for the commands and the library."""

import os
import tempfile
from pathlib import Path

from argand.engine.state.codec import seal, unseal
from argand.engine.state.snapshot import Snapshot


def read_checkpoint(path: Path) -> Snapshot:
    return unseal(path.read_bytes(), Snapshot)


def write_checkpoint(path: Path, checkpoint: Snapshot) -> None:
    """After a crash the path holds the old checkpoint or the new, never a part."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as temporary:
        try:
            temporary.write(seal(checkpoint))
            temporary.flush()
            os.fsync(temporary.fileno())
            Path(temporary.name).replace(path)
        finally:
            Path(temporary.name).unlink(missing_ok=True)
