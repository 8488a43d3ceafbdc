"""What tests in several folders share."""

import csv
import json
import subprocess
import sys
from array import array
from dataclasses import dataclass
from functools import cache

import numpy as np

from argand.readings.mapping import FieldMapping
from argand.readings.reading import Layout, Line, Reading, Rejected
from argand.readings.settings import ReadingSettings
from tests.fork_server import COMMANDS, TIMEOUT_S, ForkServer

ARGAND = [sys.executable, "-m", "argand"]
MAPPING = FieldMapping(ReadingSettings())


@dataclass
class FakeRecord:
    value: bytes | None
    key: bytes | None = None
    partition: int = 0
    offset: int = 0
    timestamp: int = 1_772_438_400_000
    headers: tuple = ()


_fork_server = cache(ForkServer)


def run_argand(*arguments, check=False, **options):
    """Run a command to its end. With any option of `subprocess.run`, it starts in a new interpreter, not in a fork."""
    words = list(map(str, arguments))
    if options or words[0] not in COMMANDS or sys.platform != "linux":
        done = subprocess.run([*ARGAND, *words], capture_output=True, text=True, timeout=TIMEOUT_S, **options)
    else:
        done = _fork_server(words[0]).run(words)
    if check:
        done.check_returncode()
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def blobs(count, features=4, seed=0):
    """Rows from three well-separated clouds, in random order."""
    random = np.random.default_rng(seed)
    centres = random.normal(0, 10, (3, features))
    return (centres[random.integers(3, size=count)] + random.normal(size=(count, features))).round(4)


def reading_in(message, line=1):
    (entry,) = MAPPING.entries(message, Line(line))
    if isinstance(entry, Rejected):
        raise entry
    return entry


def reading(features, line=1, **fields):
    return reading_in({"features": features, **fields}, line)


def readings_of(rows, key=None):
    layout = Layout.shared(rows.shape[1], None, False)
    return [Reading(layout, array("d", row), None, key, None, Line(n)) for n, row in enumerate(rows.tolist())]


def closed_incidents(view):
    """Those that an engine remembers, with the newest first."""
    closed = [record.alert for record in view.incident_records().values() if record.alert.event == "closed"]
    return sorted(closed, key=lambda alert: alert.ts or 0, reverse=True)


def write_csv(path, rows):
    header = ",".join(f"s{column}" for column in range(rows.shape[1]))
    path.write_text("\n".join([header, *(",".join(map(repr, row)) for row in rows.tolist())]) + "\n")
    return path


def without_origin(results):
    """Results without the fields that differ between a file and a topic."""
    return [{name: value for name, value in result.items() if name not in ("source", "ts")} for result in results]


def drifting(blocks, block_rows, features):
    """Blocks of rows from four clouds, each on a random walk that ends far from where it began."""
    random = np.random.default_rng(0)
    centres = random.normal(0, 8, (4, features))
    for _ in range(blocks):
        path = np.linspace(centres, centres := centres + random.normal(0, 0.5, centres.shape), block_rows)
        yield path[np.arange(block_rows), random.integers(4, size=block_rows)] + random.normal(size=path[:, 0].shape)


def faulty_history(path, key="p1", has_times=True):
    """Two pumps, a reading a minute. One alarm comes 100 minutes before a known failure, and one has none."""
    random, lines = np.random.default_rng(0), [["ts", "asset", "vib", "temp", "failure"]]
    for n in range(4000):
        for asset in (key, "p2"):
            vib, temp = random.normal([2, 60], 0.1)
            vib += 3 * (asset == key and 1900 <= n < 2050)
            temp += 3 * (asset == "p2" and 2500 <= n < 2550)
            failure = "worn" if asset == key and 2000 <= n < 2050 else "leak" if (asset, n) == ("p2", 3500) else ""
            lines.append([1_772_438_400 + 60 * n, asset, f"{vib:.3f}", f"{temp:.3f}", failure])
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(line[not has_times :] for line in lines)
    return path
