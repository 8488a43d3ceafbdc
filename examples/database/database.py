"""Stores results, changes of mode and alerts in DuckDB, each exactly once, and answers queries meanwhile.

python examples/database/database.py load FILE BROKERS OUTPUT_TOPIC
python examples/database/database.py query FILE "FROM run_hours"
"""

import asyncio
import sys
import time
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

SCHEMA, INSERT = (Path(__file__).with_name(name).read_text() for name in ("schema.sql", "insert.sql"))
BATCH_S, BATCH_BYTES = 2.0, 32 << 20


def connect(file: str, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    """A writer needs the file to itself, so everyone opens it briefly and waits their turn."""
    while True:
        try:
            return duckdb.connect(file, read_only)
        except duckdb.IOException as error:
            if "Conflicting lock" not in str(error):
                raise
            time.sleep(0.05)


def store(file: str, topic: str, records: list[ConsumerRecord]) -> dict[TopicPartition, int]:
    """Insert those that are new, with their offsets in the same transaction. Return each partition's next offset."""
    fields = ("topic", "partition", "offset", "timestamp", "value")
    columns = {field: [getattr(record, field) for record in records] for field in fields}
    batch = pa.table(columns | {"suffix": [record.topic.removeprefix(topic) for record in records]})
    with connect(file) as database:
        database.register("batch", batch).execute(INSERT)
        offsets = database.execute("FROM offsets").fetchall()
    return {TopicPartition(topic, partition): offset for topic, partition, offset in offsets}


async def gather(consumer: AIOKafkaConsumer) -> list[ConsumerRecord]:
    records, size, deadline_s = [], 0, time.monotonic() + BATCH_S
    while not records or (size < BATCH_BYTES and time.monotonic() < deadline_s):
        for part in (await consumer.getmany(timeout_ms=200)).values():
            records += part
            size += sum(record.serialized_value_size for record in part)
    return records


async def load(file: str, brokers: str, topic: str) -> None:
    with connect(file) as database:
        database.execute(SCHEMA)
    async with AIOKafkaConsumer(
        topic,
        f"{topic}.modes",
        f"{topic}.alerts",
        bootstrap_servers=brokers,
        isolation_level="read_committed",
        auto_offset_reset="earliest",
    ) as consumer:
        while True:
            offsets = await asyncio.to_thread(store, file, topic, await gather(consumer))
            for partition in consumer.assignment() & offsets.keys():
                if await consumer.position(partition) < offsets[partition]:  # an earlier run got further
                    if (await consumer.end_offsets([partition]))[partition] < offsets[partition]:
                        sys.exit(f"{partition.topic} ends before what {file} holds. Is it a new topic? Use a new file.")
                    consumer.seek(partition, offsets[partition])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["load", file, brokers, topic]:
            with suppress(KeyboardInterrupt):
                asyncio.run(load(file, brokers, topic))
        case ["query", file, sql]:
            with connect(file, read_only=True) as database:
                database.sql(sql).show(max_rows=10_000)
        case _:
            sys.exit(__doc__)
