"""Run a transactional aiokafka loop with no model. It decodes each reading, and encodes a result like Argand's.

python -m benchmarks.bare_loop BROKERS GROUP INPUT OUTPUT COMMIT_SECONDS COMMIT_RECORDS
"""

import asyncio
import sys
import time

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from msgspec import Struct, json

BATCH_BYTES, FETCH_BYTES = 512 * 1024, 4 * 1024 * 1024
POLL_RECORDS = 1000
PATIENCE_S = 60


class Reading(Struct, gc=False):
    features: list[float]
    id: str | int | None = None


class Source(Struct, gc=False):
    partition: int
    offset: int


class Result(Struct, gc=False):
    id: str | int | None
    key: str
    ts: int
    re: float
    im: float
    error: float
    cluster: int
    novelty: float
    status: str
    map: str
    source: Source


decode, encode = json.Decoder(Reading).decode, json.Encoder().encode


async def send_results(producer: AIOKafkaProducer, topic: str, records: list) -> None:
    batch, now_ms = producer.create_batch(), int(time.time() * 1000)
    for record in records:
        reading, key, source = decode(record.value), record.key, Source(record.partition, record.offset)
        x = reading.features
        value = encode(
            Result(
                reading.id,
                key.decode(),
                record.timestamp,
                x[0],
                x[1],
                0.012345,
                1,
                0.1234,
                "ok",
                "0123456789ab",
                source,
            )
        )
        if batch.append(timestamp=now_ms, key=key, value=value) is None:
            await producer.send_batch(batch, topic, partition=0)
            batch = producer.create_batch()
            batch.append(timestamp=now_ms, key=key, value=value)
    await producer.send_batch(batch, topic, partition=0)


async def run(brokers: str, group: str, input_topic: str, output_topic: str, commit_s: float, limit: int) -> None:
    partition = TopicPartition(input_topic, 0)
    async with (
        AIOKafkaConsumer(
            bootstrap_servers=brokers,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            max_partition_fetch_bytes=FETCH_BYTES,
        ) as consumer,
        AIOKafkaProducer(
            bootstrap_servers=brokers, transactional_id=group, max_batch_size=BATCH_BYTES, retry_backoff_ms=20
        ) as producer,
    ):
        consumer.assign([partition])
        end_s = time.monotonic() + PATIENCE_S
        while time.monotonic() < end_s:
            async with producer.transaction():
                deadline_s, count = time.monotonic() + commit_s, 0
                while count < limit and (left_s := deadline_s - time.monotonic()) > 0:
                    fetched = await consumer.getmany(timeout_ms=left_s * 1000, max_records=POLL_RECORDS)
                    await asyncio.sleep(0)  # lets the next fetch and the last send go on
                    if fetched:
                        await send_results(producer, output_topic, fetched[partition])
                        count += len(fetched[partition])
                await producer.send_offsets_to_transaction({partition: await consumer.position(partition)}, group)


if __name__ == "__main__":
    asyncio.run(run(*sys.argv[1:5], float(sys.argv[5]), int(sys.argv[6])))
