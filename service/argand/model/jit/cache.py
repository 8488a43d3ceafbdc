"""This module keeps compiled loops on disk, under a digest of all the source in the packages that have kernels.

Numba's own cache looks only at the file of the loop. It would go on running the old code of every kernel that the
loop calls, after an edit or an upgrade.
"""

import hashlib
import logging
import os
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    IndexDataCacheFile,
    NullCache,
    UserProvidedCacheLocator,
)

log = logging.getLogger(__name__)


def _digest_of(*folders: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for folder in folders for path in folder.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


# The digest is taken on import, so it describes the code in memory even if the files are replaced before the compile.
SOURCE_DIGEST = _digest_of(*(Path(__file__).parents[2] / package for package in ("model", "machines")))


class FilledCacheLocator(UserProvidedCacheLocator):  # type: ignore[misc]
    """Accept a read-only NUMBA_CACHE_DIR if it has this code already. Numba would pass over such a folder."""

    def ensure_cache_path(self) -> None:
        if not any(Path(self.get_cache_path()).glob(f"*.{SOURCE_DIGEST}.nbi")):
            super().ensure_cache_path()


class SourceCacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (FilledCacheLocator, *CompileResultCacheImpl._locator_classes[1:])


class SourceCache(FunctionCache):  # type: ignore[misc]
    """A Numba function cache whose entries hold only for the present SOURCE_DIGEST. Saving removes older ones."""

    _impl_class = SourceCacheImpl

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._loop_name = self._impl.filename_base.partition("-")[0]
        # The digest is in the files' names, since Numba writes a new index before the code that it points to.
        name = f"{self._impl.filename_base}.{SOURCE_DIGEST}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, SOURCE_DIGEST)

    def needs_filling(self, signature: Any, codegen: Any) -> bool:
        """Say whether the cache lacks this loop for this processor, and can be written to."""
        return self._index_key(signature, codegen) not in self._cache_file._load_index() and os.access(
            self.cache_path, os.W_OK
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            for path in Path(self.cache_path).glob(f"{self._loop_name}-*.nb[ci]"):
                if SOURCE_DIGEST not in path.name:
                    path.unlink(missing_ok=True)
            super().save_overload(sig, data)
        except OSError:
            _warn_once()


def cache_for(function: Any) -> Any:
    try:
        return SourceCache(function)
    except RuntimeError:  # Numba found no folder that it can write to
        _warn_once()
        return NullCache()


@cache
def _warn_once() -> None:
    log.warning(
        "The compiled model cannot be cached, so each start compiles it. Set NUMBA_CACHE_DIR to a writable folder."
    )
