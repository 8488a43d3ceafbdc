"""This module times the command line, in the working tree or in the last release."""

import os
import resource
import subprocess
import time
from pathlib import Path

from benchmarks.peer_environments import CACHE
from tests.support import ARGAND

ROOT = Path(__file__).parents[1]
RELEASE, RELEASE_COMMIT = "0.2.0", "e39951e"


def released_code() -> Path:
    """The release comes out of git, and runs on the libraries that are installed."""
    folder = CACHE / f"release-{RELEASE_COMMIT}"
    if not (folder / "service").exists():
        archive = subprocess.check_output(["git", "archive", RELEASE_COMMIT, "service"], cwd=ROOT)
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def seconds(arguments: list, code: Path = ROOT, **variables: str) -> tuple[float, float]:
    """Return the CPU time and the wall time of one run of `argand`."""
    environment = os.environ | {"PYTHONPATH": str(code / "service")} | variables
    cpu_s, wall_s = _children_cpu_s(), time.perf_counter()
    subprocess.run(
        [*ARGAND, *arguments], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment
    )
    return _children_cpu_s() - cpu_s, time.perf_counter() - wall_s


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
