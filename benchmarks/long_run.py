"""Time a start when the state topic holds the commit markers of a long run.

python -m benchmarks.long_run [HOURS]

Waiting for the markers would take as long as the run, so they are written into the stopped broker's log.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measuring import spread
from tests.kafka.broker import LocalKafka
from tests.kafka.harness import Pipeline, as_messages
from tests.support import blobs

COMMITS_AN_HOUR, RUNS = 100 * 3600, 3
MARKER_BYTES, CONTROL_BATCH = 78, 0x20
MESSAGES = as_messages(blobs(1000))


def add_markers(partition_folder: Path, count: int) -> None:
    """Repeat the log's last marker in a new segment, two offsets apart, as compaction leaves them."""
    marker = max(partition_folder.glob("*.log")).read_bytes()[-MARKER_BYTES:]
    assert marker[22] & CONTROL_BATCH
    first = int.from_bytes(marker[:8]) + 1
    batches = np.empty(count, [("offset", ">i8"), ("rest", f"V{MARKER_BYTES - 8}")])
    batches["offset"], batches["rest"] = first + 2 * np.arange(count), marker[8:]  # the checksum omits the offset
    batches.tofile(partition_folder / f"{first:020}.log")


def time_a_start(pipeline: Pipeline) -> float:
    """Return the seconds from starting the process to its first result. One of its two maps gets no more readings."""
    pipeline.produce(MESSAGES, ["busy"] * len(MESSAGES))
    started_s, replica = time.monotonic(), pipeline.serve("--map-per=key")
    replica.wait_mapped(1)
    elapsed_s = time.monotonic() - started_s
    replica.wait_mapped(len(MESSAGES))
    assert replica.stop() == 0
    return elapsed_s


def main() -> None:
    count = int(COMMITS_AN_HOUR * float(sys.argv[1] if sys.argv[1:] else 24))
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder, "kafka"), {"log.cleaner.backoff.ms": 10**9}) as broker,
        Pipeline(broker.address, Path(folder), prints_logs=False) as pipeline,
    ):
        pipeline.create()
        pipeline.produce(MESSAGES, ["idle"] * len(MESSAGES))
        time_a_start(pipeline)
        print(f"seconds with no markers: {spread([time_a_start(pipeline) for _ in range(RUNS)], 1)}")
        broker.stop()
        add_markers(broker.data / "log" / f"{pipeline.state}-0", count)
        broker.start()
        print(f"with {count:,} markers since the last checkpoint: {time_a_start(pipeline):.1f}")
        print(f"with the same before it: {spread([time_a_start(pipeline) for _ in range(RUNS)], 1)}")


if __name__ == "__main__":
    main()
