"""These faults run alone: a long outage, and two that delete input. The ledger says what those may lose."""

import re
import time
from pathlib import Path

from confluent_kafka import OFFSET_END, TopicPartition

from argand.kafka.client.partitioning import partition_for
from benchmarks.campaign.feeder import PARTITIONS
from benchmarks.campaign.fleet import until
from benchmarks.campaign.ledger import Owed, key_of
from benchmarks.campaign.rig import Rig

BATCH = 3000
NO_CHECKPOINTS = "--checkpoint-seconds=86400"


def outage(rig: Rig, seconds: float) -> list[list[int]]:
    """Return each replica's megabytes before the broker is killed, then at four even steps while it is away."""
    fleet = rig.fleet
    samples = [[_megabytes(replica.process.pid) for replica in fleet.running]]
    rig.broker.kill()
    until(lambda: all(replica.get("/readyz") is None for replica in fleet.running), "readiness to fail")
    for _ in range(4):
        time.sleep(seconds / 4)
        for replica in fleet.running:
            assert (replica.get("/healthz"), replica.get("/readyz")) == ("ok\n", None)
        samples.append([_megabytes(replica.process.pid) for replica in fleet.running])
    rig.broker.start()
    fleet.await_service()
    return samples


def expire_input(rig: Rig) -> None:
    """With the service down, delete input that it has not read, and input that it would replay.

    It begins with no replica running, and leaves one.
    """
    pipeline, fleet = rig.pipeline, rig.fleet
    replica = fleet.start(NO_CHECKPOINTS).wait_ready()
    _send_home(rig, Owed.FRAGILE_RESULT)
    fleet.await_drained()
    fleet.kill(replica)
    _send_home(rig, Owed.NOTHING)
    everything = [TopicPartition(pipeline.input, number, OFFSET_END) for number in pipeline.partitions(pipeline.input)]
    for deletion in pipeline.admin.delete_records(everything).values():
        deletion.result()
    replica = fleet.start(NO_CHECKPOINTS).wait_ready()
    assert (expired := replica.metric("argand_expired_offsets_total")) == BATCH, f"{expired} of {BATCH} were counted"


def recreate_input(rig: Rig) -> None:
    """Delete and recreate the input under a running replica, which must read the new topic from its start."""
    pipeline, fleet = rig.pipeline, rig.fleet
    _send_home(rig, Owed.FRAGILE_RESULT)
    fleet.await_drained()
    pipeline.admin.delete_topics([pipeline.input])[pipeline.input].result()
    until(lambda: pipeline.create(partitions=PARTITIONS) is None, "the new topic")
    _send_home(rig, Owed.RESULT)
    fleet.await_drained()


def _send_home(rig: Rig, owed: Owed) -> None:
    """Send readings straight to each key's shard, because the inbox would keep a copy of anything forwarded."""
    producer = rig.feeder.producer()
    rig.feeder.send(producer, BATCH, owed, lambda number: partition_for(key_of(number), PARTITIONS))
    rig.feeder.flush(producer)
    producer.close()


def _megabytes(pid: int) -> int:
    return round(int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6)
