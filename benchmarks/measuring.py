"""This module holds what the benchmarks share. Process figures come from /proc, so they need Linux."""

import os
import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tests.support import blobs


def load_features(path: Path | None) -> np.ndarray:
    """Return the columns of a CSV file other than `label`, or 16 simulated features."""
    if path is None:
        return blobs(50_000, features=16)
    table = np.genfromtxt(path, delimiter=",", names=True)
    return np.column_stack([table[name] for name in table.dtype.names if name != "label"])


def children_of(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a process and its living children, such as a replica's page."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children_of(pid)))


def peak_megabytes(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def spread(figures: Sequence[float], digits: int = 0) -> str:
    """Format the median, followed by the range."""
    return f"{statistics.median(figures):,.{digits}f} ({min(figures):,.{digits}f} to {max(figures):,.{digits}f})"
