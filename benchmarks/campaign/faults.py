"""These faults must lose nothing. Each returns whether it was seen to land, and only then is it counted."""

import json
import signal
import subprocess
import time
from contextlib import closing, suppress
from random import Random

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewPartitions

from argand.kafka.runtime.topics import COMMAND_KEY
from benchmarks.campaign.fleet import CALL_S, until
from benchmarks.campaign.ledger import KEYS, Owed
from benchmarks.campaign.rig import Rig, end_transaction

EAGER_CLEANING = {"segment.ms": 500, "min.cleanable.dirty.ratio": 0.01, "delete.retention.ms": 100}
PAUSE_S = 5, 8
TINY_BYTES, DEFAULT_BYTES = 128, 1_048_588  # a transaction's marker fits in the first, and no result does


def kill(rig: Rig, chance: Random) -> bool:
    with rig.fleet.victim(chance) as replica:
        rig.fleet.kill(replica)
    rig.fleet.start()
    return True


def sigterm(rig: Rig, chance: Random) -> bool:
    with rig.fleet.victim(chance) as replica:
        rig.fleet.stop(replica)
    rig.fleet.start()
    return True


def pause(rig: Rig, chance: Random) -> bool:
    """The replica wakes after its shards have gone to others, and believes that it still has them."""
    with rig.fleet.victim(chance) as replica:
        replica.process.send_signal(signal.SIGSTOP)
        until(rig.fleet.serves_every_shard, "the paused replica's shards to move")
        replica.process.send_signal(signal.SIGCONT)
    return True


def rebalance_during_restore(rig: Rig, chance: Random) -> bool:
    """An open transaction on the state topic holds every restore up, while a replica leaves and another joins."""
    fleet, holder = rig.fleet, rig.transactional_producer()
    with fleet.victim(chance) as replica:
        holder.begin_transaction()
        for shard in range(fleet.shards):
            holder.produce(rig.pipeline.state, b"never committed", b"head#0", shard)
        rig.feeder.flush(holder)
        fleet.stop(replica)
    survivors = until(fleet.members, "the shards to be given out")
    fleet.start()
    until(lambda: fleet.members() - survivors, "a new member")
    was_restoring = not fleet.serves_every_shard()
    end_transaction(holder, commit=False)
    return was_restoring


def restart_leader(rig: Rig, chance: Random) -> bool:
    node = rig.leader(chance)
    with suppress(subprocess.TimeoutExpired):  # it has then been killed
        node.stop()
    node.start()
    return True


def kill_leader(rig: Rig, chance: Random) -> bool:
    node = rig.leader(chance)
    node.kill()
    node.start()
    return True


def pause_leader(rig: Rig, chance: Random) -> bool:
    """Pause a leader for longer than its session. It keeps its connections, and wakes believing that it leads."""
    node = rig.leader(chance)
    node.send_signal(signal.SIGSTOP)
    time.sleep(chance.uniform(*PAUSE_S))
    node.send_signal(signal.SIGCONT)
    return True


def command(rig: Rig, chance: Random) -> bool:
    """Send an operator's command in the midst of the other faults. None changes what a map learns."""
    key, pipeline = chance.choice(KEYS), rig.pipeline
    order = chance.choice(
        [
            {"action": "accept", "key": key},
            {"action": "mute", "key": key, "duration_ms": 2000},
            {"action": "name", "key": key, "cluster": 1, "name": "first"},
            {"action": "checkpoint"},
        ]
    )
    producer = rig.feeder.producer()
    producer.produce(pipeline.control, json.dumps(order | {"id": f"{chance.getrandbits(48):x}"}), COMMAND_KEY, 0)
    rig.feeder.flush(producer)
    return True


def refuse_sends(rig: Rig, chance: Random) -> bool:
    """One topic refuses its part of a transaction, and the others accept theirs."""
    topic = chance.choice([rig.pipeline.output, rig.pipeline.output, rig.pipeline.rejected, rig.pipeline.state])
    rig.configure(topic, {"max.message.bytes": TINY_BYTES})
    before = rig.fleet.times_logged("MessageSizeTooLarge")
    until(lambda: rig.fleet.times_logged("MessageSizeTooLarge") > before, "a refused send")
    rig.configure(topic, {"max.message.bytes": DEFAULT_BYTES})
    return True


def lift_limits(rig: Rig) -> None:
    """Lift the size limits again, because a request for a tiny one that timed out can still land later."""
    for topic in (rig.pipeline.output, rig.pipeline.rejected, rig.pipeline.state):
        rig.configure(topic, {"max.message.bytes": DEFAULT_BYTES})


def add_partition(rig: Rig, _: Random) -> bool:
    pipeline = rig.pipeline
    wanted = len(until(lambda: pipeline.partitions(pipeline.input), "the input's partitions")) + 1

    def grow() -> bool:
        admin = rig.fleet.admin()
        try:
            admin.create_partitions([NewPartitions(pipeline.input, wanted)])[pipeline.input].result(CALL_S)
        except KafkaException as error:
            if error.args[0].code() != KafkaError.INVALID_PARTITIONS:  # which says that an earlier try worked
                raise
        return True

    return until(grow, "another partition")


def abort_input(rig: Rig, chance: Random) -> bool:
    """The committed transactions on each side come from the same producer, and must be kept."""
    producer = rig.transactional_producer()
    for owed in (Owed.RESULT, Owed.NOTHING, Owed.RESULT):
        producer.begin_transaction()
        rig.feeder.send(producer, chance.randrange(100, 1000), owed)
        rig.feeder.flush(producer)
        end_transaction(producer, commit=owed is Owed.RESULT)
    return True


def restore_after_compaction(rig: Rig, chance: Random) -> bool:
    """Kill a replica once the cleaner has removed a checkpoint from every partition of the state topic."""
    before = until(lambda: _oldest_checkpoints(rig), "a checkpoint of each shard")
    rig.configure(rig.pipeline.state, EAGER_CLEANING)

    def is_compacted() -> bool:
        now = _oldest_checkpoints(rig)
        return bool(now) and all(now[shard] > offset for shard, offset in before.items())

    until(is_compacted, "compaction")
    return kill(rig, chance)


def _oldest_checkpoints(rig: Rig) -> dict[int, int] | None:
    oldest: dict[int, int] = {}
    with closing(rig.pipeline.records(rig.pipeline.state)) as records:
        for record in records:
            if record.key() == b"head#0":
                oldest.setdefault(record.partition(), record.offset())
            if len(oldest) == rig.fleet.shards:
                return oldest
    return None
