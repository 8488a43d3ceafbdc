"""Measure the service's memory and writes under backlogs of large records, or with a large fleet.

python -m benchmarks.strain batches|junk|fleet [--machines N] [--quota-mb N]

`batches` drains 1,000 zstd messages of 1,000 Telegraf metrics each, and `junk` drains 1,000 records of 1 MB. `fleet`
checkpoints machines of 100 sensors, through a broker's quota if one is given.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.kafka import harness
from tests.kafka.broker import LOCAL_KAFKA, LocalKafka
from tests.kafka.harness import Pipeline, Replica, wait_for
from tests.kafka.test_ctl import ctl
from tests.support import blobs

RECORDS, METRICS, FEATURES, TURNS = 1000, 1000, 100, 50
CHECKPOINTS = "argand_checkpoint_duration_seconds_count"
QUOTA = """
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.common.quota.*;

public class Quota {
    public static void main(String[] given) throws Exception {
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", given[0]))) {
            var everyone = new ClientQuotaEntity(Collections.singletonMap("client-id", null));
            var rate = new ClientQuotaAlteration.Op("producer_byte_rate", Double.valueOf(given[1]));
            admin.alterClientQuotas(List.of(new ClientQuotaAlteration(everyone, List.of(rate)))).all().get();
        }
    }
}
"""


def megabytes(replica: Replica, field: str = "VmHWM") -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{replica.process.pid}/status").read_text())[1]) // 1000


def drain(pipeline: Pipeline, value: bytes, outcome: str, count: int) -> None:
    """Clear a backlog beside a standby, which takes over if the active replica misses its heartbeats."""
    pipeline.produce([value] * RECORDS, **{"compression.type": "zstd"})
    replicas, began_s = [pipeline.serve(), pipeline.serve()], time.monotonic()
    wait_for(lambda: sum(replica.count(outcome) for replica in replicas) >= count, "the backlog")
    failures = sum(replica.log.read_text().count("after a failure") for replica in replicas)
    print(f"{count:,} {outcome} in {time.monotonic() - began_s:.0f} s, with {failures} failures")
    print(f"peak MB: {[megabytes(replica) for replica in replicas]}")


def telegraf_batch() -> bytes:
    metrics = [
        {"name": "pump", "tags": {"asset": f"p{n % 50}"}, "fields": dict(zip("abcd", row, strict=True))}
        for n, row in enumerate(blobs(METRICS).tolist())
    ]
    return json.dumps({"metrics": metrics}).encode()


def fleet(pipeline: Pipeline, machines: int, quota_mb: float) -> None:
    def written() -> float:
        return sum(path.stat().st_size for path in pipeline.folder.glob(f"kafka/log/{pipeline.state}-0/*.log")) / 1e6

    def send(count: int, first: int = 0) -> None:
        numbers = range(first, first + count)
        pipeline.produce([rows[n % len(rows)] for n in numbers], [f"m{n % machines}" for n in numbers])

    def report(what: str, before: float) -> None:
        took_s = time.monotonic() - began_s
        print(
            f"{what}: {written() - before:.1f} MB written in {took_s:.0f} s; peak {megabytes(replica)} MB", flush=True
        )

    rows = [json.dumps(row).encode() for row in blobs(10_007, features=FEATURES).tolist()]
    for turn in range(TURNS):
        send(machines, turn * machines)
    if quota_mb:
        jars = subprocess.check_output([sys.executable, LOCAL_KAFKA, "--fetch-only"], text=True).strip()
        (source := pipeline.folder / "Quota.java").write_text(QUOTA)
        command = ["java", "-cp", f"{jars}/*", source, pipeline.address, str(quota_mb * 1e6)]
        subprocess.run(command, check=True, capture_output=True)
    replica, began_s = pipeline.serve("--checkpoint-seconds=5"), time.monotonic()
    wait_for(lambda: replica.count() >= TURNS * machines, "the fleet's readings")
    ctl(pipeline, "resume", "--wait-seconds=3600")  # which takes a checkpoint
    report(f"{machines:,} machines, {TURNS} readings each", 0)
    replica.stop()

    replica, began_s, before = pipeline.serve("--checkpoint-seconds=5"), time.monotonic(), written()
    replica.wait_ready()
    report("a restart", before)
    print(f"then {megabytes(replica, 'VmRSS')} MB in use")
    began_s, before, checkpoints = time.monotonic(), written(), replica.metric(CHECKPOINTS)
    for second in range(30):
        send(10, 10 * second)
        time.sleep(max(began_s + second + 1 - time.monotonic(), 0))
    report(f"10 readings a second, {replica.metric(CHECKPOINTS) - checkpoints:.0f} checkpoints", before)
    ctl(pipeline, "resume", "--wait-seconds=3600")
    began_s, before = time.monotonic(), written()
    ctl(pipeline, "reset", "--key=m7")
    report("the reset of one machine", before)
    print(f"failures: {sum(each.log.read_text().count('after a failure') for each in pipeline.replicas)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["batches", "junk", "fleet"])
    parser.add_argument("--machines", type=int, default=10_000)
    parser.add_argument("--quota-mb", type=float, default=0, help="MB a second that each client may write")
    options, harness.PATIENCE_S = parser.parse_args(), 3600
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder, "kafka"), {"log.cleaner.backoff.ms": 3_600_000}) as broker,  # so sizes tell writes
        Pipeline(broker.address, Path(folder), prints_logs=False) as pipeline,
    ):
        pipeline.create()
        if options.case == "batches":
            drain(pipeline, telegraf_batch(), "mapped", RECORDS * METRICS)
        elif options.case == "junk":
            drain(pipeline, os.urandom(500).hex().encode() * 1000, "rejected", RECORDS)
        else:
            fleet(pipeline, options.machines, options.quota_mb)


if __name__ == "__main__":
    main()
